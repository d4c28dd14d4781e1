//! The packages that the search has reached, and what can meet each of their dependencies.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result};
use glob::Pattern;

use super::providers::Providers;
use super::{Package, Request};
use crate::apt::stanza::Provides;
use crate::apt::{Dependency, Relation, Version};
use crate::limits::SOLVER_STEPS;
use crate::report::with_hint;
use crate::repository::AptCatalog;
use crate::repository::catalog::Offer;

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
    /// The version of this package that is pinned, if it can still be had.
    pub pin: Option<Id>,
    /// Sorted by name.
    provides: Provides,
    /// Filled, with `conflicts`, when the node is first tried.
    needs: Option<Rc<[Need]>>,
    pub conflicts: Vec<Relation>,
}

/// A dependency, and the nodes that would meet it in the order of preference.
pub struct Need {
    pub dependency: Dependency,
    pub candidates: Rc<[Id]>,
}

/// Grows as the search asks about nodes.
pub struct Graph<'a> {
    pub catalog: &'a AptCatalog,
    pub request: &'a Request,
    excluded_names: HashSet<&'a str>,
    excluded_globs: Vec<Pattern>,
    /// [`Request::extra`], by name.
    stand_ins: HashMap<&'a str, &'a Package>,
    roots: Rc<[Need]>,
    nodes: Vec<Node<'a>>,
    versions: HashMap<String, Range<Id>>,
    providers: HashMap<String, Rc<Providers>>,
    /// By the text of a dependency, which many packages may share.
    candidates: HashMap<String, Option<Rc<[Id]>>>,
    /// The work done for this request so far, over all of its searches.
    steps: Cell<u64>,
    max_steps: u64,
}

impl Node<'_> {
    /// The package's own name and each that it provides, with the version that goes with it.
    pub fn identities(&self) -> impl Iterator<Item = (&str, Option<&Version>)> {
        let provided = self.provides.iter();
        let provided = provided.map(|(name, version)| (name.as_str(), version.as_ref()));
        [(self.name.as_str(), Some(&self.version))]
            .into_iter()
            .chain(provided)
    }

    /// The versions at which it has or provides `name`.
    pub fn versions_as(&self, name: &str) -> impl Iterator<Item = Option<&Version>> {
        let first = (self.provides).partition_point(|(provided, _)| provided.as_str() < name);
        let provided = self.provides[first..].iter();
        let provided = provided.take_while(move |(provided, _)| provided == name);
        let own = (self.name == name).then_some(Some(&self.version));
        own.into_iter()
            .chain(provided.map(|(_, version)| version.as_ref()))
    }

    /// A `Provides` with no version meets only a relation with no version.
    pub fn meets(&self, relation: &Relation) -> bool {
        (self.versions_as(&relation.name))
            .any(|given| given.map_or(relation.constraint.is_none(), |at| relation.allows(at)))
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
    pub fn new(catalog: &'a AptCatalog, request: &'a Request) -> Result<Self> {
        let is_glob = |text: &&str| text.contains(['*', '?', '[']);
        let exclude = request.exclude.iter().map(String::as_str);
        let (globs, names): (Vec<&str>, Vec<&str>) = exclude.partition(is_glob);
        let stand_ins = request.extra.iter();
        let pattern = |text: &str| {
            Pattern::new(text).with_context(|| format!("`{text}` in `exclude` is not a glob"))
        };
        let mut graph = Self {
            catalog,
            request,
            excluded_names: names.into_iter().collect(),
            excluded_globs: globs.into_iter().map(pattern).collect::<Result<_>>()?,
            stand_ins: stand_ins.map(|package| (&*package.name, package)).collect(),
            roots: Rc::new([]),
            nodes: Vec::new(),
            versions: HashMap::new(),
            providers: HashMap::new(),
            candidates: HashMap::new(),
            steps: Cell::new(0),
            max_steps: SOLVER_STEPS.get()?,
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

    /// Counts work against the limit.
    pub fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps as u64);
    }

    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    pub fn check_limit(&self) -> Result<()> {
        if self.steps() <= self.max_steps {
            return Ok(());
        }
        let context = "the search for a consistent set of packages is too long";
        Err(SOLVER_STEPS.exceeded(self.max_steps)).context(context)
    }

    fn root(&mut self, dependency: Dependency) -> Result<Need> {
        let candidates = self.find_candidates(&dependency, true)?.ok_or_else(|| {
            with_hint(
                format!("`{dependency}` is both asked for and excluded"),
                "narrow `exclude`, or stop asking for the package",
            )
        })?;
        Ok(Need {
            dependency,
            candidates,
        })
    }

    fn is_excluded(&self, name: &str) -> bool {
        self.spend(self.excluded_globs.len());
        self.excluded_names.contains(name)
            || self.excluded_globs.iter().any(|glob| glob.matches(name))
    }

    /// Whether the relation is for this arch, and for a name that is not excluded.
    pub fn can_be_met(&self, relation: &Relation) -> bool {
        relation.is_native(&self.request.arch) && !self.is_excluded(&relation.name)
    }

    /// A package's dependency; `None` if only excluded packages would meet it.
    fn need(&mut self, dependency: Dependency) -> Result<Option<Need>> {
        let text = dependency.to_string();
        if !self.candidates.contains_key(&text) {
            let found = self.find_candidates(&dependency, false)?;
            self.candidates.insert(text.clone(), found);
        }
        Ok(self.candidates[&text].clone().map(|candidates| Need {
            dependency,
            candidates,
        }))
    }

    fn find_candidates(
        &mut self,
        dependency: &Dependency,
        is_root: bool,
    ) -> Result<Option<Rc<[Id]>>> {
        let mut candidates = Vec::new();
        let mut excluded = false;
        for relation in &dependency.alternatives {
            if self.is_excluded(&relation.name) {
                excluded = true;
            } else if relation.is_native(&self.request.arch) {
                // Someone who names a real package wants that one, not another that provides it.
                let real = self.versions(&relation.name)?;
                if is_root && !real.is_empty() {
                    self.spend(real.len());
                    candidates.extend(real.filter(|id| self[*id].meets(relation)));
                } else {
                    candidates.extend(self.providers(&relation.name)?.meeting(relation));
                }
            }
        }
        self.spend(dependency.alternatives.len() + candidates.len());
        self.check_limit()?;
        excluded |= (candidates.iter()).any(|id| self.is_excluded(&self[*id].name));
        let mut seen = HashSet::new();
        candidates.retain(|id| seen.insert(*id) && !self.is_excluded(&self[*id].name));
        // Apt takes a later alternative sooner than a lesser version of an earlier one.
        candidates.sort_by_key(|&id| (!self[id].pinned, !self[id].pinned && self[id].best != id));
        Ok((!excluded || !candidates.is_empty()).then(|| candidates.into()))
    }

    /// The nodes of a real package, best first.
    fn versions(&mut self, name: &str) -> Result<Range<Id>> {
        if let Some(known) = self.versions.get(name) {
            return Ok(known.clone());
        }
        let mut offers = self.catalog.offers(&self.request.arch, name)?;
        let delisted = self.delisted(name, &offers);
        if let Some(allowed) = self.request.only_versions.get(name) {
            offers.retain(|offer| allowed.contains(&offer.version));
        }
        let listed = offers.into_iter().map(|mut offer| {
            let provides = std::mem::take(&mut offer.provides);
            (offer.version.clone(), provides, Origin::Listed(offer))
        });
        let best = self.nodes.len();
        for (version, mut provides, origin) in listed.chain(delisted) {
            self.spend(1 + provides.len());
            provides.sort_by(|a, b| a.0.cmp(&b.0));
            self.nodes.push(Node {
                name: name.to_owned(),
                pinned: self.request.pins.get(name) == Some(&version),
                version,
                origin,
                best,
                pin: None,
                provides,
                needs: None,
                conflicts: Vec::new(),
            });
        }
        let ids = best..self.nodes.len();
        let pin = ids.clone().find(|id| self[*id].pinned);
        for node in &mut self.nodes[best..] {
            node.pin = pin;
        }
        self.versions.insert(name.to_owned(), ids.clone());
        Ok(ids)
    }

    /// The stand-in for a pin that is not among `offers`. A lock does not record `Provides`, so
    /// it borrows those of the best version that is listed.
    fn delisted(&self, name: &str, offers: &[Offer]) -> Option<(Version, Provides, Origin<'a>)> {
        let pins = &self.request.pins;
        let pin = pins.get(name)?;
        if offers.iter().any(|offer| offer.version == *pin) {
            return None;
        }
        let package = *(self.stand_ins.get(name)).filter(|package| package.version == *pin)?;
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
    pub fn providers(&mut self, name: &str) -> Result<Rc<Providers>> {
        if let Some(known) = self.providers.get(name) {
            return Ok(known.clone());
        }
        let mut providers = Vec::new();
        for provider in self.catalog.providers(&self.request.arch, name) {
            if provider != name {
                providers.extend(self.versions(provider)?);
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
        let ids: Vec<Id> = self.versions(name)?.chain(providers).collect();
        self.spend(ids.len());
        let providers = Rc::new(Providers::new(self, name, ids));
        self.providers.insert(name.to_owned(), providers.clone());
        Ok(providers)
    }

    /// The node's dependencies, in the order of its stanza.
    pub fn needs(&mut self, id: Id) -> Result<Rc<[Need]>> {
        if let Some(needs) = &self[id].needs {
            return Ok(needs.clone());
        }
        let (depends, conflicts) = self.relations(id)?;
        self.spend(depends.len() + conflicts.len());
        let needs = (depends.into_iter()).filter_map(|entry| self.need(entry).transpose());
        let needs: Rc<[Need]> = needs.collect::<Result<_>>()?;
        let node = &mut self.nodes[id];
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
            // A delisted package's real relations are lost, but they are known to hold for these versions.
            Origin::Delisted(package) => {
                let exact = |name| Some(Relation::exactly(name, pins.get(name)?.clone()).into());
                let depends = package.depends.iter().filter_map(exact);
                Ok((depends.collect(), Vec::new()))
            }
        }
    }
}
