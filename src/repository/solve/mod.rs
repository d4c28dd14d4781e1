//! Choosing one version of each package.

mod chosen;
mod explain;
mod graph;
mod moves;
mod providers;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Context, Result};

use self::chosen::Chosen;
use self::graph::{Graph, Id, Need, Origin};
use self::search::{Outcome, Released, search};
use super::AptCatalog;
use crate::apt::release::Checksum;
use crate::apt::{Dependency, Relation, Version};

/// Each search may release a single pin, so finding the fewest to release takes quadratic time.
/// After this many steps of that, which no lock of ordinary size needs, all are released at once.
const STEPS_FOR_HOLDING_PINS: u64 = 1_000_000;

/// What to solve, for one arch.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub arch: String,
    /// Roots that are limited to other arches, as in `x [arm64]`, are skipped. Their order has no effect.
    pub roots: Vec<Dependency>,
    /// Names or globs of packages to leave out. A dependency on one falls to its other
    /// alternatives, and if it has none is left to the host. Excluding a root is an error.
    pub exclude: Vec<String>,
    /// The only listed versions that may be taken of these packages.
    pub only_versions: BTreeMap<String, Vec<Version>>,
    /// Versions to keep wherever they still fit. A pin never brings a package in.
    pub pins: BTreeMap<String, Version>,
    /// Earlier results, which stand in for pins that no index lists any more. One is kept only
    /// while all of its `depends` keep their pins, and comes back with its own source, URLs and hash.
    pub extra: Vec<Package>,
}

/// One chosen package.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Package {
    pub name: String,
    pub version: Version,
    /// The package's source's place in the list that was loaded.
    pub source: usize,
    /// One for each mirror.
    pub urls: Vec<String>,
    pub checksum: Checksum,
    pub size: Option<u64>,
    /// The package is what meets one of the request's roots.
    pub root: bool,
    /// The chosen packages that meet its `Depends` and `Pre-Depends`, sorted, without itself.
    pub depends: Vec<String>,
    /// The package's dependencies that ask for certain versions of one chosen package.
    pub requires: Vec<Relation>,
    /// False for one of [`Request::extra`].
    pub is_listed: bool,
    /// The relation that moved it off its pin, or that brought it in if it has no pin.
    pub cause: Option<String>,
}

pub(super) fn solve(catalog: &AptCatalog, request: &Request) -> Result<Vec<Package>> {
    let mut graph = Graph::new(catalog, request)?;
    // Pins are held firm at first. Those that are in the way become mere preferences.
    let mut released = Released::Only(HashSet::new());
    loop {
        let in_the_way = match search(&mut graph, &released)? {
            Outcome::Solved { chosen, mut barred } => {
                // A pinned package that was dropped so that it need not move has not kept its pin.
                barred.retain(|id| chosen.version_of(&graph, *id).is_none());
                if barred.is_empty() {
                    return packages(&mut graph, &chosen);
                }
                barred
            }
            Outcome::Impossible(proof) => match proof.pins() {
                pins if pins.is_empty() => return Err(explain::explain(&mut graph, &proof)?),
                pins => pins,
            },
        };
        match &mut released {
            Released::Only(pins) if graph.steps() < STEPS_FOR_HOLDING_PINS => {
                pins.extend(in_the_way.into_iter().filter_map(|id| graph[id].pin));
            }
            _ => released = Released::All,
        }
    }
}

fn packages(graph: &mut Graph, chosen: &Chosen) -> Result<Vec<Package>> {
    let request = graph.request;
    let roots = graph.roots();
    let roots: BTreeSet<&Id> = (roots.iter())
        .filter_map(|need| need.candidates.iter().find(|id| chosen.contains(**id)))
        .collect();
    let asked_by_version: HashSet<&str> = (request.roots.iter())
        .flat_map(|root| &root.alternatives)
        .filter_map(|relation| relation.constraint.is_some().then_some(&*relation.name))
        .collect();
    let mut causes = moves::causes(graph, chosen)?;
    let mut packages = Vec::new();
    for id in chosen.ids() {
        let needs = graph.needs(id)?;
        let depends: BTreeSet<&String> = (needs.iter())
            .flat_map(|need| chosen.meeting(graph, &need.dependency))
            .filter(|other| *other != id)
            .map(|other| &graph[other].name)
            .collect();
        let mut package = Package {
            root: roots.contains(&id),
            depends: depends.into_iter().cloned().collect(),
            cause: causes.remove(&id),
            ..located(graph, id)?
        };
        if package.is_listed {
            let bounds = needs.iter().filter_map(|need| bound(graph, chosen, need));
            package.requires = bounds.collect();
        }
        if !asked_by_version.contains(&*package.name) {
            warn_if_outranked(graph, id);
        }
        graph.check_limit()?;
        packages.push(package);
    }
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(packages)
}

/// The dependency as a bound on a chosen package's version, if nothing else may meet it.
fn bound(graph: &Graph, chosen: &Chosen, need: &Need) -> Option<Relation> {
    let [relation] = &need.dependency.alternatives[..] else {
        return None;
    };
    let constraint = Some(relation.constraint.clone()?);
    let is_real = |id: Id| graph[id].name == relation.name && relation.allows(&graph[id].version);
    (chosen.meeting(graph, &need.dependency).all(is_real)).then(|| Relation {
        constraint,
        ..Relation::any(&relation.name)
    })
}

/// The package with its place and hash, and as yet nothing that depends on the solution.
fn located(graph: &Graph, id: Id) -> Result<Package> {
    let offer = match &graph[id].origin {
        Origin::Listed(offer) => offer,
        Origin::Delisted(package) => return Ok((*package).clone()),
    };
    let context = || graph.catalog.cannot_use(offer);
    let path = offer.stanza.url_path().with_context(context)?;
    for flaw in offer.stanza.flaws() {
        let source = graph.catalog.source(offer.source);
        crate::report::warn_once(format!("{} from {source}: {flaw}", graph[id]));
    }
    Ok(Package {
        name: graph[id].name.clone(),
        version: offer.version.clone(),
        source: offer.source,
        urls: graph.catalog.source(offer.source).urls_of(&path),
        checksum: offer.stanza.checksum().with_context(context)?,
        size: offer.stanza.size().with_context(context)?,
        root: false,
        depends: Vec::new(),
        requires: Vec::new(),
        is_listed: true,
        cause: None,
    })
}

/// Priorities exist to keep two publishers' packages from mixing, so overriding one is news.
fn warn_if_outranked(graph: &Graph, id: Id) {
    let node = &graph[id];
    if let (Origin::Listed(offer), Origin::Listed(best)) = (&node.origin, &graph[node.best].origin)
        && offer.priority < best.priority
        && !node.pinned
    {
        let (name, source) = (&node.name, graph.catalog.source(offer.source));
        crate::report::warn_once(format!(
            "took `{name}` {} from {source}, a source of lower priority; \
             ask for `{name} (= {})` to see why that version does not fit",
            offer.version, best.version
        ));
    }
}
