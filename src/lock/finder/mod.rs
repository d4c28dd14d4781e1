//! Scans candidates, within bounds. A package counts as a supplier only once its scan shows the library.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;

mod candidates;
mod likeness;

pub use candidates::{Candidate, Candidates};
use likeness::{PackageName, Place};

use super::{Stage, packages};
use crate::limits::{SEARCH_PACKAGES, SEARCH_SIZE};
use crate::lock::scan;
use crate::model::contents::stem;
use crate::model::{Artifact, Contents, Rules};
use crate::net::Client;
use crate::report::{self, ErrorKind, is_kind};
use crate::runtime::Suppliers;
use crate::sdk::{self, release::Selection};
use crate::text;

/// How many unlikely packages are scanned before looking at what they hold.
const BATCH: usize = 32;

/// How good a supplier of one library a package is. Less is better, and the fields count in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_private_copy: bool,
    is_older_version: bool,
    priority: Reverse<i32>,
    place: Place,
    is_auxiliary: bool,
}

/// Whether a supplier may still be offered.
type Filter<'f> = &'f dyn Fn(&Candidate) -> bool;

pub struct Finder<'a> {
    client: &'a Client,
    rules: &'a Rules,
    candidates: Candidates<'a>,
    /// The unlikely candidates that are yet to be scanned; `None` until they are needed.
    rest: Option<VecDeque<Candidate<'a>>>,
    /// The URL of every package that was tried.
    tried: BTreeSet<String>,
    /// By each name that a library answers to, the scanned packages that have it, best first.
    suppliers: BTreeMap<String, Vec<(Rank, Candidate<'a>)>>,
    /// By soname, a scanned package that has it.
    sonames: BTreeMap<String, String>,
    /// What may still be downloaded in vain.
    bytes_left: u64,
    packages_left: u64,
    /// The URLs of the candidates that those bounds ruled out.
    pub skipped: BTreeSet<String>,
    pub unreadable: Vec<anyhow::Error>,
}

impl<'a> Finder<'a> {
    pub fn new(client: &'a Client, rules: &'a Rules, candidates: Candidates<'a>) -> Result<Self> {
        Ok(Self {
            client,
            rules,
            candidates,
            rest: None,
            tried: BTreeSet::new(),
            suppliers: BTreeMap::new(),
            sonames: BTreeMap::new(),
            bytes_left: SEARCH_SIZE.get()?,
            packages_left: SEARCH_PACKAGES.get()?,
            skipped: BTreeSet::new(),
            unreadable: Vec::new(),
        })
    }

    pub fn suppliers(&self, name: &str) -> &[(Rank, Candidate<'a>)] {
        self.suppliers.get(name).map_or(&[], Vec::as_slice)
    }

    fn has_supplier(&self, name: &str, is_usable: Filter) -> bool {
        (self.suppliers(name).iter()).any(|(_, candidate)| is_usable(candidate))
    }

    /// A package that has another version of a library, and that version.
    pub fn other_version(&self, name: &str) -> Option<(&String, &String)> {
        let scanned = self
            .sonames
            .iter()
            .map(|(soname, package)| (package, soname));
        let listed = (self.candidates.listed(name).iter()).map(|line| (&line.package, &line.file));
        let mut all = scanned.chain(listed);
        all.find(|(_, other)| stem(other) == stem(name) && *other != name && other.contains(".so."))
    }

    /// Scans likely packages until each library has a usable supplier, or has no more of them.
    pub fn scan_likely(&mut self, names: &[&str], is_usable: Filter) -> Result<()> {
        self.candidates.look_up(self.client, names)?;
        let mut queues = Vec::new();
        for &name in names {
            queues.push((name, VecDeque::from(self.candidates.likely(name)?)));
        }
        while !queues.is_empty() {
            let groups = queues.iter_mut().filter_map(|(_, queue)| queue.pop_front());
            self.scan(groups.flatten().collect(), names)?;
            queues.retain(|(name, queue)| !queue.is_empty() && !self.has_supplier(name, is_usable));
        }
        Ok(())
    }

    /// Scans the other packages that no `Contents` index covers, until some library has a supplier.
    pub fn scan_rest(&mut self, names: &[&str], is_usable: Filter) -> Result<()> {
        let mut rest = match self.rest.take() {
            Some(rest) => rest,
            None => self.start_rest(names)?,
        };
        while !rest.is_empty() && !names.iter().any(|name| self.has_supplier(name, is_usable)) {
            self.scan(rest.drain(..BATCH.min(rest.len())).collect(), names)?;
        }
        self.rest = Some(rest);
        Ok(())
    }

    fn start_rest(&self, names: &[&str]) -> Result<VecDeque<Candidate<'a>>> {
        let mut rest = self.candidates.unlisted()?;
        rest.retain(|candidate| !self.tried.contains(candidate.url()));
        if !rest.is_empty() {
            report::note(format_args!(
                "No likely package has {}.\nSearching {} that no Contents index covers, the smallest first. \
                 This stops after {} or {} of downloads.",
                text::quoted(names),
                text::count(rest.len(), "package"),
                text::count(self.packages_left as usize, "package"),
                report::size(self.bytes_left)
            ));
        }
        Ok(rest.into())
    }

    /// Scans what the bounds allow. A package does not count against them if its scan is cached, if
    /// it was expected to have a library, or if it turns out to have one of `names`.
    fn scan(&mut self, batch: Vec<Candidate<'a>>, names: &[&str]) -> Result<()> {
        let mut downloads = Vec::new();
        for candidate in batch {
            if self.tried.contains(candidate.url()) {
                continue;
            }
            let cached = scan::cached(self.client, &candidate.package, self.rules);
            if cached.is_none() && !candidate.is_expected {
                if self.packages_left == 0 || candidate.size() > self.bytes_left {
                    self.skipped.insert(candidate.url().into());
                    continue;
                }
                self.packages_left -= 1;
                self.bytes_left -= candidate.size();
            }
            self.skipped.remove(candidate.url());
            self.tried.insert(candidate.url().into());
            match cached {
                Some(contents) => self.record(&candidate, &contents),
                None => downloads.push(candidate),
            }
        }
        if downloads.is_empty() {
            return Ok(());
        }
        let packages: Vec<&Artifact> = downloads
            .iter()
            .map(|candidate| &candidate.package)
            .collect();
        announce(&packages);
        for (candidate, result) in
            downloads
                .iter()
                .zip(scan::each(self.client, &packages, self.rules)?)
        {
            match result {
                Ok(contents) => {
                    let held = Suppliers::in_package(&candidate.package.name, &contents);
                    if !candidate.is_expected
                        && names.iter().any(|name| held.resolve(name).is_some())
                    {
                        self.packages_left += 1;
                        self.bytes_left += candidate.size();
                    }
                    self.record(candidate, &contents);
                }
                Err(error) if is_kind(&error, ErrorKind::Unreachable) => return Err(error),
                Err(error) => {
                    let context = format!("cannot look in `{}`", candidate.package.name);
                    self.unreadable.push(error.context(context));
                }
            }
        }
        Ok(())
    }

    fn record(&mut self, candidate: &Candidate<'a>, contents: &Contents) {
        let package = &candidate.package.name;
        let offered = Suppliers::new(
            self.candidates.arch,
            [(package.as_str(), contents)],
            |_, library| Some((&library.path, Place::of(&library.path, candidate.prefix)?)),
        );
        for (name, library) in offered.names() {
            let Some(place) = Place::of(&library.path, candidate.prefix) else {
                continue;
            };
            let rank = Rank {
                is_private_copy: place == Place::Private,
                is_older_version: !candidate.is_preferred,
                priority: Reverse(candidate.priority),
                place,
                is_auxiliary: PackageName::new(package).is_auxiliary,
            };
            (self.sonames.entry(library.soname.to_string())).or_insert_with(|| package.clone());
            let suppliers = self.suppliers.entry(name).or_default();
            let after = suppliers.partition_point(|(other, _)| *other <= rank);
            suppliers.insert(after, (rank, candidate.clone()));
        }
    }
}

fn announce(packages: &[&Artifact]) {
    const NAMED: usize = 4;
    let sizes = packages.iter().filter_map(|package| package.size);
    let size = report::size(sizes.fold(0, u64::saturating_add));
    let mut names = text::quoted(packages.iter().take(NAMED).map(|package| &package.name));
    if packages.len() > NAMED {
        names += &format!(" and {} more", packages.len() - NAMED);
    }
    report::note(format_args!("Looking in {names} ({size})"));
}

/// The best package for each of some libraries, where the manifest's sources have one that it does not exclude.
pub(super) fn best_packages(stage: &Stage, arch: &str, libraries: &[&str]) -> Result<Vec<String>> {
    let rules = sdk::rules(&stage.manifest.runtime);
    let release = stage.open_release()?;
    let offered = packages::open(stage, release.as_deref(), &[])?;
    let candidates = Candidates::new(&offered, release.as_deref(), arch);
    let mut finder = Finder::new(stage.client, &rules, candidates)?;
    let excluded = Selection {
        exclude: stage.manifest.exclude.clone(),
        ..Selection::default()
    };
    finder.scan_likely(libraries, &|candidate| candidate.is_preferred)?;
    let best = |library: &&str| {
        let mut ranked = finder.suppliers(library).iter();
        let (_, best) =
            ranked.find(|(_, it)| it.is_preferred && !excluded.excludes(&it.package.name))?;
        Some(best.package.name.clone())
    };
    Ok(libraries.iter().filter_map(best).collect())
}
