//! Everything that a list of sources offers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::mirrors::Mirrors;
use super::source::not_found;
use super::suite::{Coverage, Suite};
use super::{Package, Repository, Request};
use crate::apt::index::Index;
use crate::apt::stanza::{Provides, Stanza};
use crate::apt::{Dependency, Version};
use crate::net::Client;
use crate::parallel;
use crate::report::warn;

/// How many files are fetched and decoded at once. Each xz decoder may hold tens of megabytes.
const WORKERS: usize = 4;

/// The verified indexes of some sources, for some arches.
#[derive(Default)]
pub struct AptCatalog {
    suites: Vec<Suite>,
    indexes: Vec<ArchIndex>,
    /// For each source, whether it has another mirror that may be sound.
    has_spare: Vec<bool>,
}

/// One index, and what it is the index of.
struct ArchIndex {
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

/// The context of every error of [`AptCatalog::load`].
#[derive(Debug)]
pub struct FailedSource {
    /// The source's place in the list of sources.
    pub place: usize,
    shown: String,
}

impl std::fmt::Display for FailedSource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "cannot load the apt source {}", self.shown)
    }
}

impl AptCatalog {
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
            let opened = parallel::try_map_on(WORKERS, pending, |(place, mut mirrors)| {
                let suite = mirrors.open_next(client).with_context(|| context(place))?;
                Ok((place, mirrors, suite))
            })?;
            let suites = opened.iter().map(|(place, _, suite)| (*place, suite));
            let mut results = read_indexes(client, suites, arches)?;
            pending = Vec::new();
            for (place, mut mirrors, suite) in opened {
                let indexes = results.remove(&place).into_iter().flatten();
                match indexes.collect::<Result<Vec<ArchIndex>>>() {
                    Ok(indexes)
                        if indexes.is_empty() && suite.coverage(arches) == Coverage::NoRelease =>
                    {
                        mirrors.reject(suite.mirror, not_found());
                    }
                    Ok(indexes) => {
                        loaded.insert(place, (mirrors, suite, indexes));
                        continue;
                    }
                    Err(fault) => mirrors.reject(suite.mirror, fault),
                }
                pending.push((place, mirrors));
            }
        }
        let mut catalog = Self::default();
        for (mirrors, suite, indexes) in loaded.into_values() {
            mirrors.report(&suite);
            if indexes.is_empty() {
                warn(suite.lack_of_indexes(arches));
            }
            for flaw in indexes.iter().filter_map(|entry| entry.index.flaw.as_ref()) {
                crate::report::warn_once(format!("in an index of {}, {flaw}", suite.source));
            }
            catalog.has_spare.push(mirrors.has_more());
            catalog.suites.push(suite);
            catalog.indexes.extend(indexes);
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
        self.indexes.iter().flat_map(|entry| entry.index.names())
    }

    /// Whether a package of any arch has or provides `name`.
    pub fn knows(&self, name: &str) -> bool {
        (self.indexes.iter()).any(|entry| entry.index.suppliers(name).next().is_some())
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
        let indexes = self.indexes.iter().filter(|entry| entry.arch == arch);
        let mut names: Vec<&str> = indexes.flat_map(|entry| entry.index.names()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The names of one source's packages, in no order and with repeats.
    pub fn names_in(&self, source: usize, arch: &str) -> Vec<&str> {
        let indexes =
            (self.indexes.iter()).filter(|entry| entry.source == source && entry.arch == arch);
        indexes.flat_map(|entry| entry.index.names()).collect()
    }

    pub(super) fn suite(&self, source: usize) -> &Suite {
        &self.suites[source]
    }

    /// The versions of a real package, the preferred one first.
    pub fn versions(&self, arch: &str, name: &str) -> Result<Vec<Version>> {
        let offers = self.offers(arch, name)?.into_iter();
        Ok(offers.map(|offer| offer.version).collect())
    }

    /// The `Pre-Depends` and `Depends` of one of [`AptCatalog::versions`].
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

    /// The context for a fault in a stanza.
    pub(super) fn cannot_use(&self, offer: &Offer) -> String {
        let (name, source) = (offer.stanza.name(), self.source(offer.source));
        format!("cannot use `{name}` {} from {source}", offer.version)
    }

    /// The loaded arches that have a real package of that name.
    pub(super) fn arches_of(&self, name: &str) -> Vec<&str> {
        let has = |entry: &&ArchIndex| entry.index.names().any(|known| known == name);
        let mut arches: Vec<&str> = self.indexes.iter().filter(has).map(|s| &*s.arch).collect();
        arches.sort_unstable();
        arches.dedup();
        arches
    }

    /// The sources that have no index for `arch`.
    pub(super) fn sources_without(&self, arch: &str) -> Vec<&Repository> {
        let has = |place| (self.indexes.iter()).any(|s| s.source == place && s.arch == arch);
        let places = (0..self.suites.len()).filter(|place| !has(*place));
        places.map(|place| self.source(place)).collect()
    }

    fn find(&self, arch: &str, name: &str) -> Result<Vec<(usize, Stanza)>> {
        let mut found = Vec::new();
        for entry in self.indexes.iter().filter(|entry| entry.arch == arch) {
            found.extend((entry.index.find(name)?.into_iter()).map(|s| (entry.source, s)));
        }
        Ok(found)
    }

    /// The names of the packages that may have or provide `name`, sorted.
    pub(super) fn providers(&self, arch: &str, name: &str) -> Vec<&str> {
        let indexes = self.indexes.iter().filter(|entry| entry.arch == arch);
        let mut names: Vec<&str> = indexes
            .flat_map(|entry| entry.index.suppliers(name))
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
                (Err(fault), _) | (_, Err(fault)) => crate::report::warn_once(format!(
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
) -> Result<BTreeMap<usize, Vec<Result<ArchIndex>>>> {
    let mut wanted = Vec::new();
    for (source, suite) in suites {
        for arch in arches {
            let folders = suite.folders(arch).into_iter();
            wanted.extend(folders.map(|folder| (source, suite, arch.clone(), folder)));
        }
    }
    let results = parallel::try_map_on(WORKERS, wanted, |(source, suite, arch, folder)| {
        let index = suite.index(client, &folder, &arch).transpose();
        Ok((
            source,
            index.map(|index| {
                Ok(ArchIndex {
                    source,
                    arch,
                    index: index?,
                })
            }),
        ))
    })?;
    let mut indexes: BTreeMap<usize, Vec<_>> = BTreeMap::new();
    for (source, entry) in results {
        indexes.entry(source).or_default().extend(entry);
    }
    Ok(indexes)
}

#[cfg(test)]
impl AptCatalog {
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
        let entry = ArchIndex {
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
            indexes: vec![entry],
            ..Self::default()
        }
    }
}
