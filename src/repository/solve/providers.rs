//! The packages that have or provide one name, arranged so that a version is found quickly.

use super::graph::{Graph, Id};
use crate::apt::relation::Operator;
use crate::apt::{Relation, Version};

pub struct Providers {
    /// In the order of preference.
    pub ids: Vec<Id>,
    /// Each version of the name with its supplier's place in `ids`, the lowest version first.
    by_version: Vec<(Version, usize)>,
}

impl Providers {
    /// Drops those of `ids` that turn out not to supply `name`.
    pub fn new(graph: &Graph, name: &str, mut ids: Vec<Id>) -> Self {
        ids.retain(|id| graph[*id].versions_as(name).next().is_some());
        let mut by_version = Vec::new();
        for (place, id) in ids.iter().enumerate() {
            let versions = graph[*id].versions_as(name).flatten();
            by_version.extend(versions.map(|version| (version.clone(), place)));
        }
        by_version.sort();
        Self { ids, by_version }
    }

    /// The packages that meet a relation on this name, in the order of preference.
    pub fn meeting(&self, relation: &Relation) -> Vec<Id> {
        let Some(constraint) = &relation.constraint else {
            return self.ids.clone();
        };
        let all = &self.by_version;
        let start = all.partition_point(|(version, _)| *version < constraint.version);
        let end = all.partition_point(|(version, _)| *version <= constraint.version);
        let allowed = match constraint.operator {
            Operator::Less => &all[..start],
            Operator::AtMost => &all[..end],
            Operator::Equal => &all[start..end],
            Operator::AtLeast => &all[start..],
            Operator::Greater => &all[end..],
        };
        let mut places: Vec<usize> = allowed.iter().map(|(_, place)| *place).collect();
        places.sort_unstable();
        places.into_iter().map(|place| self.ids[place]).collect()
    }
}
