//! Everything that a list of sources offers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};

use super::mirrors::Mirrors;
use super::source::not_found;
use super::suite::{Coverage, Suite};
use super::{Package, Repository, Request};
use crate::apt::index::Index;
use crate::apt::stanza::{Provides, Stanza};
use crate::apt::{Dependency, Version};
use crate::net::Client;
use crate::report::warn;

/// How many files are fetched and decoded at once. Each xz decoder may hold tens of megabytes.
const WORKERS: usize = 4;

/// The verified indexes of some sources, for some arches.
#[derive(Default)]
pub struct Catalog {
    suites: Vec<Suite>,
    shelves: Vec<Shelf>,
    /// For each source, whether it has another mirror that may be sound.
    has_spare: Vec<bool>,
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
        let mut pending = Vec::new();
        for (place, source) in sources.iter().enumerate() {
            let mirrors = Mirrors::new(client, source, arches).with_context(|| context(place))?;
            pending.push((place, mirrors));
        }
        let mut loaded = BTreeMap::new();
        // Each round tries one more mirror of every source that is not loaded yet.
        while !pending.is_empty() {
            let opened = in_parallel(pending, |(place, mut mirrors)| {
                let suite = mirrors.open_next(client).with_context(|| context(place))?;
                Ok((place, mirrors, suite))
            })?;
            let suites = opened.iter().map(|(place, _, suite)| (*place, suite));
            let mut results = read_indexes(client, suites, arches)?;
            pending = Vec::new();
            for (place, mut mirrors, suite) in opened {
                let shelves = results.remove(&place).into_iter().flatten();
                match shelves.collect::<Result<Vec<Shelf>>>() {
                    Ok(shelves)
                        if shelves.is_empty() && suite.coverage(arches) == Coverage::NoRelease =>
                    {
                        mirrors.reject(suite.mirror, not_found());
                    }
                    Ok(shelves) => {
                        loaded.insert(place, (mirrors, suite, shelves));
                        continue;
                    }
                    Err(fault) => mirrors.reject(suite.mirror, fault),
                }
                pending.push((place, mirrors));
            }
        }
        let mut catalog = Self::default();
        for (mirrors, suite, shelves) in loaded.into_values() {
            mirrors.report(&suite);
            if shelves.is_empty() {
                warn(suite.lack_of_indexes(arches));
            }
            for flaw in shelves.iter().filter_map(|shelf| shelf.index.flaw.as_ref()) {
                catalog.warn_once(format!("in an index of {}, {flaw}", suite.source));
            }
            catalog.has_spare.push(mirrors.has_more());
            catalog.suites.push(suite);
            catalog.shelves.extend(shelves);
        }
        Ok(catalog)
    }

    /// The number and address of the mirror that a source was read from, if it has another to try.
    pub fn replaceable_mirror(&self, source: usize) -> Option<(usize, &str)> {
        let mirror = &self.suites[source].mirror;
        self.has_spare[source].then_some((mirror.number, &mirror.shown))
    }

    /// The name of every real package of every arch, in no order and with repeats.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        self.shelves.iter().flat_map(|shelf| shelf.index.names())
    }

    /// Whether a package of any arch has or provides `name`.
    pub fn knows(&self, name: &str) -> bool {
        (self.shelves.iter()).any(|shelf| shelf.index.suppliers(name).next().is_some())
    }

    /// The highest version of a package whose file passes a test of its hash and its URLs.
    pub fn highest_version(
        &self,
        arch: &str,
        name: &str,
        is_wanted: impl Fn(&str, &[String]) -> bool,
    ) -> Result<Option<Version>> {
        let offers = self.offers(arch, name)?.into_iter().filter(|offer| {
            let (Ok(checksum), Ok(path)) = (offer.stanza.checksum(), offer.stanza.url_path())
            else {
                return false;
            };
            is_wanted(checksum.hex(), &self.source(offer.source).urls_of(&path))
        });
        Ok(offers.map(|offer| offer.version).max())
    }

    /// The name of every real package, sorted.
    pub fn names(&self, arch: &str) -> Vec<&str> {
        let shelves = self.shelves.iter().filter(|shelf| shelf.arch == arch);
        let mut names: Vec<&str> = shelves.flat_map(|shelf| shelf.index.names()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The names of one source's packages, in no order and with repeats.
    pub fn names_in(&self, source: usize, arch: &str) -> Vec<&str> {
        let shelves =
            (self.shelves.iter()).filter(|shelf| shelf.source == source && shelf.arch == arch);
        shelves.flat_map(|shelf| shelf.index.names()).collect()
    }

    pub(super) fn suite(&self, source: usize) -> &Suite {
        &self.suites[source]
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
    pub(super) fn providers(&self, arch: &str, name: &str) -> Vec<&str> {
        let shelves = self.shelves.iter().filter(|shelf| shelf.arch == arch);
        let mut names: Vec<&str> = shelves
            .flat_map(|shelf| shelf.index.suppliers(name))
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// One offer for each version of a real package, by priority and then by version. Where
    /// sources of equal priority have the same version, it is the first source's.
    pub(super) fn offers(&self, arch: &str, name: &str) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for (source, stanza) in self.find(arch, name)? {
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

/// The indexes of the suites, by the source's place. One suite's fault does not stop the others.
fn read_indexes<'a>(
    client: &Client,
    suites: impl Iterator<Item = (usize, &'a Suite)>,
    arches: &[String],
) -> Result<BTreeMap<usize, Vec<Result<Shelf>>>> {
    let mut wanted = Vec::new();
    for (source, suite) in suites {
        for arch in arches {
            let folders = suite.folders(arch).into_iter();
            wanted.extend(folders.map(|folder| (source, suite, arch.clone(), folder)));
        }
    }
    let results = in_parallel(wanted, |(source, suite, arch, folder)| {
        let index = suite.index(client, &folder, &arch).transpose();
        Ok((
            source,
            index.map(|index| {
                Ok(Shelf {
                    source,
                    arch,
                    index: index?,
                })
            }),
        ))
    })?;
    let mut shelves: BTreeMap<usize, Vec<_>> = BTreeMap::new();
    for (source, shelf) in results {
        shelves.entry(source).or_default().extend(shelf);
    }
    Ok(shelves)
}

/// Maps `items` on a few threads, in order. After an error no more are started, and the error
/// of the earliest item is the one returned.
fn in_parallel<T: Send, R: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results: Vec<Option<Result<R>>> = items.iter().map(|_| None).collect();
    let workers = WORKERS.min(items.len());
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                while let Some((item, result)) = next() {
                    if result.insert(work(item)).is_err() {
                        while next().is_some() {}
                    }
                }
            });
        }
    });
    drop(queue);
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
            avoided: Vec::new(),
        };
        let records = tempfile::tempfile().unwrap();
        let shelf = Shelf {
            source: 0,
            arch: "amd64".into(),
            index: Index::scan(index.as_bytes(), "amd64", records).unwrap(),
        };
        let mirror = super::source::Mirror {
            number: 0,
            route: crate::net::Route::default(),
            folder: String::new(),
            shown: String::new(),
        };
        Self {
            suites: vec![Suite::unverified(source, mirror)],
            shelves: vec![shelf],
            ..Self::default()
        }
    }
}
