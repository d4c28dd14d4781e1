//! Choosing one version of each package.

mod explain;
mod graph;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use self::graph::{Graph, Id, Origin};
use self::search::{Outcome, search};
use super::Catalog;
use crate::apt::{Dependency, Version};

/// What to solve, for one arch.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub arch: String,
    /// Those limited to other arches, as in `x [arm64]`, are skipped. Their order has no effect.
    pub roots: Vec<Dependency>,
    /// Names or globs of packages to leave out. A dependency on one falls to its other
    /// alternatives, and if it has none is left to the host. Excluding a root is an error.
    pub exclude: Vec<String>,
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
    /// Its source's place in the list that was loaded.
    pub source: usize,
    /// One for each mirror.
    pub urls: Vec<String>,
    pub sha256: String,
    pub size: Option<u64>,
    /// It is what meets one of the request's roots.
    pub root: bool,
    /// The chosen packages that meet its `Depends` and `Pre-Depends`, sorted, without itself.
    pub depends: Vec<String>,
}

pub(super) fn solve(catalog: &Catalog, request: &Request) -> Result<Vec<Package>> {
    let mut graph = Graph::new(catalog, request)?;
    // Pins are held firm at first. Those that are in the way become mere preferences.
    let mut held: BTreeSet<&str> = request.pins.keys().map(String::as_str).collect();
    loop {
        let in_the_way = match search(&mut graph, &held)? {
            Outcome::Solved { chosen, mut barred } => {
                // A pinned package that was dropped so that it need not move has not kept its pin.
                let kept: BTreeSet<Id> = chosen.iter().map(|id| graph[*id].best).collect();
                barred.retain(|id| !kept.contains(&graph[*id].best));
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
        for id in in_the_way {
            held.remove(graph[id].name.as_str());
        }
    }
}

fn packages(graph: &mut Graph, chosen: &BTreeSet<Id>) -> Result<Vec<Package>> {
    let roots = graph.roots();
    let roots: BTreeSet<&Id> = (roots.iter())
        .filter_map(|need| need.candidates.iter().find(|id| chosen.contains(id)))
        .collect();
    let mut packages = Vec::new();
    for &id in chosen {
        let needs = graph.needs(id)?;
        let depends: BTreeSet<&String> = (needs.iter().flat_map(|need| &need.candidates))
            .filter(|other| **other != id && chosen.contains(other))
            .map(|other| &graph[*other].name)
            .collect();
        packages.push(Package {
            root: roots.contains(&id),
            depends: depends.into_iter().cloned().collect(),
            ..located(graph, id)?
        });
        warn_if_outranked(graph, id);
    }
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(packages)
}

/// The package with its place and hash, and as yet nothing that depends on the solution.
fn located(graph: &Graph, id: Id) -> Result<Package> {
    let offer = match &graph[id].origin {
        Origin::Listed(offer) => offer,
        Origin::Delisted(package) => return Ok((*package).clone()),
    };
    let context = || graph.catalog.cannot_use(offer);
    let path = offer.stanza.url_path().with_context(context)?;
    Ok(Package {
        name: graph[id].name.clone(),
        version: offer.version.clone(),
        source: offer.source,
        urls: graph.catalog.source(offer.source).urls_of(&path),
        sha256: offer.stanza.sha256().with_context(context)?,
        size: offer.stanza.size().with_context(context)?,
        root: false,
        depends: Vec::new(),
    })
}

/// Priorities exist to keep two publishers' packages from mixing, so overriding one is news.
fn warn_if_outranked(graph: &Graph, id: Id) {
    let node = &graph[id];
    let asked = |root: &Dependency| {
        let mut alternatives = root.alternatives.iter();
        alternatives.any(|r| r.name == node.name && r.constraint.is_some())
    };
    if let (Origin::Listed(offer), Origin::Listed(best)) = (&node.origin, &graph[node.best].origin)
        && offer.priority < best.priority
        && !node.pinned
        && !graph.request.roots.iter().any(asked)
    {
        let (name, source) = (&node.name, graph.catalog.source(offer.source));
        graph.catalog.warn_once(format!(
            "took `{name}` {} from {source}, a source of lower priority; \
             ask for `{name} (= {})` to see why that version does not fit",
            offer.version, best.version
        ));
    }
}
