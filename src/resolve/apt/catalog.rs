//! Everything that a list of sources offers.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};

use super::source::Suite;
use super::{Package, Repository, Request};
use crate::apt::index::Index;
use crate::apt::stanza::{Provides, Stanza};
use crate::apt::{Dependency, Version};
use crate::net::Client;
use crate::report::warn;

/// How many files are fetched and decoded at once. Each xz decoder may hold tens of megabytes.
const WORKERS: usize = 4;

/// The verified indexes of some sources, for some arches.
pub struct Catalog {
    suites: Vec<Suite>,
    shelves: Vec<Shelf>,
    warnings: Mutex<HashSet<String>>,
}

/// One index, and what it is the index of.
struct Shelf {
    source: usize,
    arch: String,
    index: Index,
}

/// One version of a package in one source.
#[derive(Debug, Clone)]
pub(super) struct Offer {
    pub version: Version,
    pub provides: Provides,
    pub source: usize,
    pub priority: i32,
    pub stanza: Stanza,
}

/// The context of every error of [`Catalog::load`].
#[derive(Debug)]
pub struct FailedSource {
    /// Its place in the list of sources.
    pub place: usize,
    shown: String,
}

impl std::fmt::Display for FailedSource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "cannot load the apt source {}", self.shown)
    }
}

impl Catalog {
    /// Fetches and verifies the sources in parallel. One that lacks an arch offers nothing for it.
    pub fn load(client: &Client, sources: &[Repository], arches: &[String]) -> Result<Self> {
        let context = |place: usize| FailedSource {
            place,
            shown: sources[place].to_string(),
        };
        let places: Vec<usize> = (0..sources.len()).collect();
        let suites = in_parallel(&places, |&place| {
            (sources[place].open(client)).with_context(|| context(place))
        })?;
        let mut wanted = Vec::new();
        for (place, suite) in suites.iter().enumerate() {
            for arch in arches {
                wanted.extend((suite.folders(arch).into_iter()).map(|at| (place, arch, at)));
            }
        }
        let shelves = in_parallel(&wanted, |&(source, arch, ref folder)| {
            let index = suites[source].index(client, folder, arch);
            Ok(index.with_context(|| context(source))?.map(|index| Shelf {
                source,
                arch: arch.clone(),
                index,
            }))
        })?;
        let shelves: Vec<Shelf> = shelves.into_iter().flatten().collect();
        for (place, suite) in suites.iter().enumerate() {
            if let Some(missing) = suite.missing_without_index()
                && !shelves.iter().any(|shelf| shelf.source == place)
            {
                return Err(missing).context(context(place));
            }
        }
        Ok(Self {
            suites,
            shelves,
            warnings: Mutex::default(),
        })
    }

    /// The name of every real package, sorted.
    pub fn names(&self, arch: &str) -> Vec<&str> {
        let shelves = self.shelves.iter().filter(|shelf| shelf.arch == arch);
        let mut names: Vec<&str> = shelves.flat_map(|shelf| shelf.index.names()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The versions of a real package, the preferred one first.
    pub fn versions(&self, arch: &str, name: &str) -> Result<Vec<Version>> {
        let offers = self.offers(arch, name)?.into_iter();
        Ok(offers.map(|offer| offer.version).collect())
    }

    /// The `Pre-Depends` and `Depends` of one of [`Catalog::versions`].
    pub fn depends(&self, arch: &str, name: &str, version: &Version) -> Result<Vec<Dependency>> {
        let offers = self.offers(arch, name)?;
        let offer = offers.iter().find(|offer| offer.version == *version);
        let offer = offer.with_context(|| format!("no source has `{name}` {version}"))?;
        (offer.stanza.depends(arch)).with_context(|| self.cannot_use(offer))
    }

    /// The roots and all that they need, sorted by name.
    pub fn solve(&self, request: &Request) -> Result<Vec<Package>> {
        super::solve::solve(self, request)
    }

    pub(super) fn source(&self, place: usize) -> &Repository {
        &self.suites[place].source
    }

    /// A stanza is read, and a request solved, many times over for one lock.
    pub(super) fn warn_once(&self, message: String) {
        if (self.warnings.lock()).is_ok_and(|mut given| given.insert(message.clone())) {
            warn(message);
        }
    }

    /// The context for a fault in a stanza.
    pub(super) fn cannot_use(&self, offer: &Offer) -> String {
        let (name, source) = (offer.stanza.name(), self.source(offer.source));
        format!("cannot use `{name}` {} from {source}", offer.version)
    }

    /// The loaded arches that have a real package of that name.
    pub(super) fn arches_of(&self, name: &str) -> Vec<&str> {
        let has = |shelf: &&Shelf| shelf.index.names().any(|known| known == name);
        let mut arches: Vec<&str> = self.shelves.iter().filter(has).map(|s| &*s.arch).collect();
        arches.sort_unstable();
        arches.dedup();
        arches
    }

    /// The sources that have no index for `arch`.
    pub(super) fn sources_without(&self, arch: &str) -> Vec<&Repository> {
        let has = |place| (self.shelves.iter()).any(|s| s.source == place && s.arch == arch);
        let places = (0..self.suites.len()).filter(|place| !has(*place));
        places.map(|place| self.source(place)).collect()
    }

    fn find(&self, arch: &str, name: &str) -> Result<Vec<(usize, Stanza)>> {
        let mut found = Vec::new();
        for shelf in self.shelves.iter().filter(|shelf| shelf.arch == arch) {
            found.extend((shelf.index.find(name)?.into_iter()).map(|s| (shelf.source, s)));
        }
        Ok(found)
    }

    /// The names of the packages that may have or provide `name`, sorted.
    pub(super) fn providers(&self, arch: &str, name: &str) -> Result<Vec<String>> {
        let found = self.find(arch, name)?;
        let mut names: Vec<String> = found.iter().map(|(_, s)| s.name().to_owned()).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// One offer for each version of a real package, by priority and then by version. Where
    /// sources of equal priority have the same version, it is the first source's.
    pub(super) fn offers(&self, arch: &str, name: &str) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for (source, stanza) in self.find(arch, name)? {
            if stanza.name() != name {
                continue;
            }
            match (stanza.version(), stanza.provides(arch)) {
                (Ok(version), Ok(provides)) => offers.push(Offer {
                    version,
                    provides,
                    source,
                    priority: self.suites[source].priority(),
                    stanza,
                }),
                // One bad entry in a vendor's history must not put the others out of reach.
                (Err(fault), _) | (_, Err(fault)) => self.warn_once(format!(
                    "ignoring an entry for `{name}` in {}: {fault:#}",
                    self.source(source)
                )),
            }
        }
        offers.sort_by(|a, b| (&b.version, b.priority).cmp(&(&a.version, a.priority)));
        offers.dedup_by(|later, first| later.version == first.version);
        offers.sort_by_key(|offer| Reverse(offer.priority));
        Ok(offers)
    }
}

/// Maps `items` on a few threads, in order. After an error no more are started, and the error
/// of the earliest item is the one returned.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results: Vec<Option<Result<R>>> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..WORKERS.min(items.len()) {
            scope.spawn(|| {
                while let Some((item, result)) = next() {
                    if result.insert(work(item)).is_err() {
                        while next().is_some() {}
                    }
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}

#[cfg(test)]
impl Catalog {
    /// One unsigned source with this index for amd64.
    pub(super) fn of(index: &str) -> Self {
        let source = Repository {
            urls: vec!["file:///repository".into()],
            suite: "./".into(),
            components: Vec::new(),
            priority: 500,
            trust: super::Trust::Unsigned,
            ignore_valid_until: false,
        };
        let records = tempfile::tempfile().unwrap();
        let shelf = Shelf {
            source: 0,
            arch: "amd64".into(),
            index: Index::scan(index.as_bytes(), "amd64", records).unwrap(),
        };
        Self {
            suites: vec![Suite::unverified(source)],
            shelves: vec![shelf],
            warnings: Mutex::default(),
        }
    }
}
