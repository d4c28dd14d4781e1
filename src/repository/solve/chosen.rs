//! The packages chosen so far, indexed so that no question about them looks at the others.

use std::collections::HashMap;

use super::graph::{Graph, Id};
use crate::apt::{Dependency, Relation};

/// Packages leave it in the reverse of the order in which they came.
#[derive(Default)]
pub struct Chosen {
    /// Each package's place in the order of choosing, from 1.
    levels: HashMap<Id, usize>,
    /// The chosen version of each package, by the node of its best version.
    versions: HashMap<Id, Id>,
    /// The packages that have or provide a name.
    providers: HashMap<String, Vec<Id>>,
    /// The packages that have a conflict with a name, each with that conflict's number.
    objectors: HashMap<String, Vec<(Id, usize)>>,
}

impl Chosen {
    /// Adds a node whose relations the graph has read.
    pub fn push(&mut self, graph: &Graph, id: Id) {
        let node = &graph[id];
        self.levels.insert(id, self.levels.len() + 1);
        self.versions.insert(node.best, id);
        for (name, _) in node.identities() {
            graph.spend(1);
            self.providers.entry(name.into()).or_default().push(id);
        }
        for (number, conflict) in node.conflicts.iter().enumerate() {
            graph.spend(1);
            let objectors = self.objectors.entry(conflict.name.clone()).or_default();
            objectors.push((id, number));
        }
    }

    /// Removes the latest node, which is `id`.
    pub fn pop(&mut self, graph: &Graph, id: Id) {
        let node = &graph[id];
        self.levels.remove(&id);
        self.versions.remove(&node.best);
        for (name, _) in node.identities() {
            self.providers.get_mut(name).and_then(Vec::pop);
        }
        for conflict in &node.conflicts {
            self.objectors.get_mut(&conflict.name).and_then(Vec::pop);
        }
    }

    pub fn contains(&self, id: Id) -> bool {
        self.levels.contains_key(&id)
    }

    pub fn level(&self, id: Id) -> usize {
        self.levels[&id]
    }

    /// In the order of choosing.
    pub fn ids(&self) -> Vec<Id> {
        let mut ids: Vec<Id> = self.levels.keys().copied().collect();
        ids.sort_by_cached_key(|id| self.level(*id));
        ids
    }

    /// The chosen version of the package that `id` is a version of.
    pub fn version_of(&self, graph: &Graph, id: Id) -> Option<Id> {
        self.versions.get(&graph[id].best).copied()
    }

    fn meeting_relation(&self, graph: &Graph, relation: &Relation) -> impl Iterator<Item = Id> {
        let providers = self.providers.get(&relation.name).into_iter().flatten();
        providers.copied().filter(move |id| {
            graph.spend(1);
            graph[*id].meets(relation)
        })
    }

    /// The packages that meet a package's dependency, some perhaps twice.
    pub fn meeting(&self, graph: &Graph, dependency: &Dependency) -> impl Iterator<Item = Id> {
        (dependency.alternatives.iter())
            .filter(|relation| graph.can_be_met(relation))
            .flat_map(|relation| self.meeting_relation(graph, relation))
    }

    /// The packages that `id` conflicts with, or that conflict with it.
    pub fn conflicting(&self, graph: &Graph, id: Id) -> impl Iterator<Item = Id> {
        let node = &graph[id];
        graph.spend(node.conflicts.len());
        let conflicts = node.conflicts.iter();
        let targets = conflicts.flat_map(|conflict| self.meeting_relation(graph, conflict));
        let objectors = node.identities().flat_map(|(name, _)| {
            graph.spend(1);
            self.objectors.get(name).into_iter().flatten()
        });
        let objectors = objectors.filter(|(other, number)| {
            graph.spend(1);
            node.meets(&graph[*other].conflicts[*number])
        });
        targets.chain(objectors.map(|(other, _)| *other))
    }
}
