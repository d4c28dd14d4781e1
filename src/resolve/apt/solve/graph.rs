//! The packages that the search has reached, and what can meet each of their dependencies.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;

use anyhow::{Context, Result};
use glob::Pattern;

use super::{Package, Request};
use crate::apt::stanza::Provides;
use crate::apt::{Dependency, Relation, Version};
use crate::report::with_hint;
use crate::resolve::apt::Catalog;
use crate::resolve::apt::catalog::Offer;

/// A node's place in its [`Graph`].
pub type Id = usize;

pub enum Origin<'a> {
    Listed(Offer),
    /// One of [`Request::extra`].
    Delisted(&'a Package),
}

/// One version of one package.
pub struct Node<'a> {
    pub name: String,
    pub version: Version,
    pub origin: Origin<'a>,
    /// The version of this package that apt would take.
    pub best: Id,
    pub pinned: bool,
    provides: Provides,
    /// Filled, with `conflicts`, when the node is first tried.
    needs: Option<Rc<[Need]>>,
    conflicts: Vec<Relation>,
}

/// A dependency, and the nodes that would meet it in the order of preference.
pub struct Need {
    pub dependency: Dependency,
    pub candidates: Vec<Id>,
}

/// Grows as the search asks about nodes.
pub struct Graph<'a> {
    pub catalog: &'a Catalog,
    pub request: &'a Request,
    exclude: Vec<Pattern>,
    roots: Rc<[Need]>,
    nodes: Vec<Node<'a>>,
    versions: HashMap<String, Vec<Id>>,
    suppliers: HashMap<String, Vec<Id>>,
    /// The tried nodes that have or provide a name.
    tried_as: HashMap<String, Vec<Id>>,
    /// The tried nodes that have a conflict with a name.
    tried_against: HashMap<String, Vec<Id>>,
}

impl Node<'_> {
    /// Its own name and each that it provides, with the version that goes with it.
    pub fn identities(&self) -> impl Iterator<Item = (&str, Option<&Version>)> {
        let provided = self.provides.iter();
        let provided = provided.map(|(name, version)| (name.as_str(), version.as_ref()));
        [(self.name.as_str(), Some(&self.version))]
            .into_iter()
            .chain(provided)
    }

    /// A `Provides` with no version meets only a relation with no version.
    fn meets(&self, relation: &Relation) -> bool {
        self.identities().any(|(name, version)| {
            name == relation.name
                && version.map_or(relation.constraint.is_none(), |v| relation.allows(v))
        })
    }

    /// The entry of its `Conflicts` or `Breaks` that rules out `other`.
    pub fn conflict_with(&self, other: &Node) -> Option<&Relation> {
        self.conflicts.iter().find(|relation| other.meets(relation))
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` {}", self.name, self.version)
    }
}

impl<'a> std::ops::Index<Id> for Graph<'a> {
    type Output = Node<'a>;

    fn index(&self, id: Id) -> &Node<'a> {
        &self.nodes[id]
    }
}

impl<'a> Graph<'a> {
    pub fn new(catalog: &'a Catalog, request: &'a Request) -> Result<Self> {
        let pattern = |text: &String| {
            Pattern::new(text).with_context(|| format!("`{text}` in `exclude` is not a glob"))
        };
        let mut graph = Self {
            catalog,
            request,
            exclude: request.exclude.iter().map(pattern).collect::<Result<_>>()?,
            roots: Rc::new([]),
            nodes: Vec::new(),
            versions: HashMap::new(),
            suppliers: HashMap::new(),
            tried_as: HashMap::new(),
            tried_against: HashMap::new(),
        };
        let roots = (request.roots.iter()).filter_map(|root| root.for_arch(&request.arch));
        let mut roots = roots.map(|r| graph.root(r)).collect::<Result<Vec<_>>>()?;
        // Roots that leave no choice of package go first, as they may settle the others.
        roots.sort_by_cached_key(|need| {
            let mut packages = need.candidates.iter().map(|id| graph[*id].best);
            let first = packages.next();
            let has_choice = packages.any(|other| Some(other) != first);
            (has_choice, need.dependency.to_string())
        });
        graph.roots = roots.into();
        Ok(graph)
    }

    pub fn roots(&self) -> Rc<[Need]> {
        self.roots.clone()
    }

    fn root(&mut self, dependency: Dependency) -> Result<Need> {
        self.need(&dependency, true)?.ok_or_else(|| {
            with_hint(
                format!("`{dependency}` is both asked for and excluded"),
                "narrow `exclude`, or stop asking for the package",
            )
        })
    }

    fn is_excluded(&self, name: &str) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches(name))
    }

    /// `None` if only excluded packages would meet it.
    fn need(&mut self, dependency: &Dependency, is_root: bool) -> Result<Option<Need>> {
        let mut candidates = Vec::new();
        let mut excluded = false;
        for relation in &dependency.alternatives {
            if self.is_excluded(&relation.name) {
                excluded = true;
            } else if relation.is_native(&self.request.arch) {
                // Someone who names a real package wants that one, not another that provides it.
                let real = self.versions(&relation.name)?;
                let pool = if is_root && !real.is_empty() {
                    real
                } else {
                    self.suppliers(&relation.name)?
                };
                candidates.extend(pool.into_iter().filter(|id| self[*id].meets(relation)));
            }
        }
        excluded |= (candidates.iter()).any(|id| self.is_excluded(&self[*id].name));
        let mut seen = HashSet::new();
        candidates.retain(|id| seen.insert(*id) && !self.is_excluded(&self[*id].name));
        // Apt takes a later alternative sooner than a lesser version of an earlier one.
        candidates.sort_by_key(|&id| (!self[id].pinned, !self[id].pinned && self[id].best != id));
        Ok((!excluded || !candidates.is_empty()).then(|| Need {
            dependency: dependency.clone(),
            candidates,
        }))
    }

    /// The nodes of a real package, best first.
    fn versions(&mut self, name: &str) -> Result<Vec<Id>> {
        if let Some(known) = self.versions.get(name) {
            return Ok(known.clone());
        }
        let offers = self.catalog.offers(&self.request.arch, name)?;
        let delisted = self.delisted(name, &offers);
        let listed = offers.into_iter().map(|mut offer| {
            let provides = std::mem::take(&mut offer.provides);
            (offer.version.clone(), provides, Origin::Listed(offer))
        });
        let best = self.nodes.len();
        for (version, provides, origin) in listed.chain(delisted) {
            self.nodes.push(Node {
                name: name.to_owned(),
                pinned: self.request.pins.get(name) == Some(&version),
                version,
                origin,
                best,
                provides,
                needs: None,
                conflicts: Vec::new(),
            });
        }
        let ids: Vec<Id> = (best..self.nodes.len()).collect();
        self.versions.insert(name.to_owned(), ids.clone());
        Ok(ids)
    }

    /// The stand-in for a pin that is not among `offers`. A lock does not record `Provides`, so
    /// it borrows those of the best version that is listed.
    fn delisted(&self, name: &str, offers: &[Offer]) -> Option<(Version, Provides, Origin<'a>)> {
        let Request { pins, extra, .. } = self.request;
        let pin = pins.get(name)?;
        if offers.iter().any(|offer| offer.version == *pin) {
            return None;
        }
        let package = (extra.iter()).find(|p| p.name == name && p.version == *pin)?;
        let is_settled = |name: &String| pins.contains_key(name) || self.is_excluded(name);
        if !package.depends.iter().all(is_settled) {
            return None;
        }
        let mut provides = offers.first().map_or(Vec::new(), |o| o.provides.clone());
        for (_, version) in &mut provides {
            if version.as_ref() == Some(&offers[0].version) {
                *version = Some(pin.clone());
            }
        }
        Some((pin.clone(), provides, Origin::Delisted(package)))
    }

    /// The versions of `name`, then those of the packages that may provide it, in apt's order.
    pub fn suppliers(&mut self, name: &str) -> Result<Vec<Id>> {
        if let Some(known) = self.suppliers.get(name) {
            return Ok(known.clone());
        }
        let mut providers = Vec::new();
        for provider in self.catalog.providers(&self.request.arch, name)? {
            if provider != name {
                providers.extend(self.versions(&provider)?);
            }
        }
        // Apt breaks a tie by the place in its cache, which the place in the index comes close to.
        providers.sort_by_cached_key(|id| match &self[self[*id].best].origin {
            Origin::Listed(o) => Some((
                Reverse(o.priority),
                o.stanza.rank(),
                Reverse(o.stanza.number),
            )),
            Origin::Delisted(_) => None,
        });
        let ids = [self.versions(name)?, providers].concat();
        self.suppliers.insert(name.to_owned(), ids.clone());
        Ok(ids)
    }

    /// The node's dependencies, in the order of its stanza.
    pub fn needs(&mut self, id: Id) -> Result<Rc<[Need]>> {
        if let Some(needs) = &self[id].needs {
            return Ok(needs.clone());
        }
        let (depends, conflicts) = self.relations(id)?;
        let needs = (depends.iter()).filter_map(|entry| self.need(entry, false).transpose());
        let needs: Rc<[Need]> = needs.collect::<Result<_>>()?;
        let node = &mut self.nodes[id];
        for (name, _) in node.identities() {
            self.tried_as.entry(name.to_owned()).or_default().push(id);
        }
        for Relation { name, .. } in &conflicts {
            self.tried_against.entry(name.clone()).or_default().push(id);
        }
        node.conflicts = conflicts;
        Ok(node.needs.insert(needs).clone())
    }

    /// What the node depends on, and what it conflicts with.
    fn relations(&self, id: Id) -> Result<(Vec<Dependency>, Vec<Relation>)> {
        let Request { arch, pins, .. } = self.request;
        match &self[id].origin {
            Origin::Listed(offer) => {
                let context = || self.catalog.cannot_use(offer);
                let mut conflicts = offer.stanza.conflicts(arch).with_context(context)?;
                conflicts.retain(|relation| relation.is_native(arch));
                Ok((offer.stanza.depends(arch).with_context(context)?, conflicts))
            }
            // Its real relations are lost, but they are known to hold for these versions.
            Origin::Delisted(package) => {
                let exact = |name| Some(Relation::exactly(name, pins.get(name)?.clone()).into());
                let depends = package.depends.iter().filter_map(exact);
                Ok((depends.collect(), Vec::new()))
            }
        }
    }

    /// The tried nodes that pass `filter` and cannot be installed beside this tried one.
    pub fn rivals(&self, id: Id, filter: impl Fn(Id) -> bool) -> impl Iterator<Item = Id> {
        let node = &self[id];
        let names = node.conflicts.iter().map(|relation| &relation.name);
        let targets = (names.chain([&node.name])).filter_map(|name| self.tried_as.get(name));
        let objectors = (node.identities()).filter_map(|(name, _)| self.tried_against.get(name));
        let near = targets.chain(objectors).flatten().copied();
        near.filter(move |&other| {
            let rival = &self[other];
            other != id
                && filter(other)
                && (rival.best == node.best
                    || node.conflict_with(rival).is_some()
                    || rival.conflict_with(node).is_some())
        })
    }
}
