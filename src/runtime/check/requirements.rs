//! What the host must have, and whether that is more than the ceilings allow.

use std::collections::{BTreeMap, BTreeSet};

use super::options::Options;
use super::verdict::{Finding, HostNeeds};
use crate::model::ceiling::Version;
use crate::runtime::host::{Age, Series};

/// A version that a file needs of the host.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Requirement {
    pub age: Age,
    /// The finding if the host may be older, less the end of its message.
    pub finding: Finding,
}

impl HostNeeds {
    pub fn raise(&mut self, age: &Age) {
        let newest = match age.series {
            Series::Glibc => &mut self.glibc,
            Series::Glibcxx => &mut self.glibcxx,
            Series::Cxxabi => &mut self.cxxabi,
            Series::Libgcc => &mut self.libgcc,
        };
        *newest = newest.take().max(Some(age.number.clone()));
    }

    /// The version of libgcc, unless every host with the needed libstdc++ has it anyway.
    pub fn notable_libgcc(&self) -> Option<&Version> {
        let implied = self.glibcxx.clone().max(Some(Version::new(&[3, 4, 21])));
        self.libgcc.as_ref().filter(|number| {
            let age = Age {
                series: Series::Libgcc,
                number: (*number).clone(),
            };
            Some(age.lowest_ceiling()) > implied
        })
    }
}

impl Requirement {
    /// Completes the finding, if the version is above its ceiling.
    pub fn exceeding(mut self, options: &Options) -> Option<Self> {
        let (ceiling, prefix) = match self.age.series {
            Series::Glibc => (options.max_glibc.as_ref()?, "glibc "),
            _ => (options.max_glibcxx.as_ref()?, "GLIBCXX_"),
        };
        self.finding.message += &format!(", above the ceiling of {prefix}{ceiling}");
        (self.age.lowest_ceiling() > *ceiling).then_some(self)
    }
}

/// One finding for each series, since all its files have one cause and one remedy. It is the
/// finding of the first file that needs the newest version, and it lists all of the files.
pub(super) fn merge(exceeding: Vec<Requirement>) -> Vec<(Age, Finding)> {
    let mut by_series: BTreeMap<Series, Vec<Requirement>> = BTreeMap::new();
    for requirement in exceeding {
        by_series
            .entry(requirement.age.series)
            .or_default()
            .push(requirement);
    }
    let merge = |all: Vec<Requirement>| {
        let files: BTreeSet<String> = all.iter().map(|one| one.finding.file.clone()).collect();
        let newest = all
            .into_iter()
            .min_by(|a, b| (&b.age, &a.finding).cmp(&(&a.age, &b.finding)))?;
        Some((
            newest.age,
            Finding {
                files: files.into_iter().collect(),
                ..newest.finding
            },
        ))
    };
    by_series.into_values().filter_map(merge).collect()
}
