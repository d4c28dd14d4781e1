//! Finds the packages that hold a library. A `Contents` index and packages' names only say where to
//! look first; a package counts as a supplier once its scan shows the library.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::likeness::{LibraryName, PackageName, Place, SAME_NAME};
use super::needs::names_in;
use crate::apt::Relation;
use crate::limits::{SEARCH_PACKAGES, SEARCH_SIZE};
use crate::model::contents::stem;
use crate::model::{Artifact, Contents, Rules};
use crate::net::Client;
use crate::path::base_name;
use crate::report::{self, ErrorKind, is_kind};
use crate::resolve::packages::Offered;
use crate::resolve::scan;
use crate::sdk::release::Release;
use crate::text;

/// How many packages are tried for a library because of their names.
const LIKELY: usize = 8;
/// How many other packages are scanned before looking at what they hold.
const BATCH: usize = 32;

/// One version of a package that might hold a library.
#[derive(Clone)]
pub struct Candidate {
    /// What a manifest would list for it.
    pub root: Relation,
    pub package: Artifact,
    source: usize,
    priority: i32,
    /// It is the version that a root with no constraint gets.
    pub is_preferred: bool,
}

impl Candidate {
    fn size(&self) -> u64 {
        self.package.size.unwrap_or_default()
    }
}

/// A line of a `Contents` index.
struct Listed {
    file: String,
    place: Place,
    package: String,
}

pub struct Search<'a> {
    client: &'a Client,
    offered: &'a Offered,
    release: Option<&'a dyn Release>,
    rules: &'a Rules,
    arch: &'a str,
    /// By stem, what the `Contents` indexes list. A stem is here once it has been looked up.
    listed: BTreeMap<String, Vec<Listed>>,
    /// The sources that have no usable `Contents` index, and their packages' names.
    unlisted_sources: BTreeSet<usize>,
    unlisted_names: Vec<(&'a str, PackageName)>,
    /// Those sources' packages that are yet to be scanned, the next one last.
    rest: Option<Vec<Candidate>>,
    /// By URL, every package that was tried. One that could not be read has no contents.
    tried: BTreeMap<String, Candidate>,
    /// What may still be downloaded in vain.
    bytes_left: u64,
    packages_left: u64,
    /// The URLs of the candidates that those bounds ruled out.
    pub skipped: BTreeSet<String>,
    pub unreadable: Vec<anyhow::Error>,
}

impl<'a> Search<'a> {
    pub fn new(
        client: &'a Client,
        offered: &'a Offered,
        release: Option<&'a dyn Release>,
        rules: &'a Rules,
        arch: &'a str,
    ) -> Result<Self> {
        Ok(Self {
            client,
            offered,
            release,
            rules,
            arch,
            listed: BTreeMap::new(),
            unlisted_sources: BTreeSet::new(),
            unlisted_names: Vec::new(),
            rest: None,
            tried: BTreeMap::new(),
            bytes_left: SEARCH_SIZE.get()?,
            packages_left: SEARCH_PACKAGES.get()?,
            skipped: BTreeSet::new(),
            unreadable: Vec::new(),
        })
    }

    /// The scanned packages that have a library, best first, each with how good a supplier it is.
    pub fn suppliers(&self, name: &str) -> Vec<(impl Ord + Copy + use<>, &Candidate)> {
        let ranked = self.tried.values().filter_map(|candidate| {
            let contents = candidate.package.contents.as_ref()?;
            let place = Place::of(
                &names_in(contents).get(name)?.path,
                self.prefix(candidate.source),
            )?;
            let is_auxiliary = PackageName::new(&candidate.package.name).is_auxiliary;
            let rank = (
                place == Place::Private,
                !candidate.is_preferred,
                Reverse(candidate.priority),
                place,
                is_auxiliary,
            );
            Some((rank, candidate))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|&(rank, candidate)| (rank, &candidate.package.name));
        ranked
    }

    /// Another version of a library that some package has, and that package.
    pub fn other_version(&self, name: &str) -> Option<(&str, &str)> {
        let scanned = self.tried.values().flat_map(|candidate| {
            let libraries = candidate
                .package
                .contents
                .iter()
                .flat_map(|contents| &contents.libraries);
            libraries.map(|library| (candidate.package.name.as_str(), library.soname.as_str()))
        });
        let listed = self
            .listed
            .get(stem(name))
            .into_iter()
            .flatten()
            .filter(|line| line.file.contains(".so."));
        let mut all = scanned.chain(listed.map(|line| (line.package.as_str(), line.file.as_str())));
        all.find(|(_, other)| stem(other) == stem(name) && *other != name)
    }

    fn prefix(&self, source: usize) -> &'a str {
        self.offered.tables[source]
            .strip_prefix
            .as_deref()
            .unwrap_or_default()
    }

    /// Looks up the libraries in the `Contents` indexes, in one pass over each.
    fn look_up(&mut self, names: &[&str]) -> Result<()> {
        let stems: BTreeSet<&str> = names
            .iter()
            .map(|name| stem(name))
            .filter(|stem| !self.listed.contains_key(*stem))
            .collect();
        if stems.is_empty() {
            return Ok(());
        }
        self.listed
            .extend(stems.iter().map(|stem| (stem.to_string(), Vec::new())));
        let catalog = &self.offered.catalog;
        for source in 0..self.offered.tables.len() {
            if self.unlisted_sources.contains(&source) {
                continue;
            }
            let prefix = self.prefix(source);
            let has_index = catalog.shared_libraries(
                self.client,
                source,
                self.arch,
                &mut |path, package| {
                    let file = base_name(path);
                    if stems.contains(stem(file))
                        && let Some(place) = Place::of(path, prefix)
                    {
                        let line = Listed {
                            file: file.into(),
                            place,
                            package: package.into(),
                        };
                        self.listed.entry(stem(file).into()).or_default().push(line);
                    }
                },
            )?;
            if !has_index {
                self.unlisted_sources.insert(source);
                let names = catalog.names_in(source, self.arch).into_iter();
                self.unlisted_names
                    .extend(names.map(|name| (name, PackageName::new(name))));
            }
        }
        Ok(())
    }

    /// Every version of a package, the preferred one first. None if a manifest should not list it.
    fn candidates(&self, name: &str) -> Result<Vec<Candidate>> {
        let Some(root) = self
            .release
            .map_or(Some(name.into()), |release| release.root_for(name))
        else {
            return Ok(Vec::new());
        };
        let files = self
            .offered
            .catalog
            .files(self.arch, name)?
            .into_iter()
            .enumerate();
        let candidates = files.map(|(place, file)| Candidate {
            root: match place {
                0 => Relation::any(&root),
                _ => Relation::exactly(&root, file.version),
            },
            package: file.package,
            source: file.source,
            priority: file.priority,
            is_preferred: place == 0,
        });
        Ok(candidates.collect())
    }

    /// The packages that an index or their names suggest for a library, in groups from the most
    /// likely to the least. The flag says that an index lists the very file.
    fn likely(&self, name: &str) -> Result<Vec<Vec<(Candidate, bool)>>> {
        let mut ranked = Vec::new();
        for line in self.listed.get(stem(name)).into_iter().flatten() {
            let is_exact = line.file == name || name.ends_with(".so");
            // A library with this soname may be in a file that has a shorter or a longer name.
            if !is_exact
                && !line.file.ends_with(".so")
                && !line.file.starts_with(&format!("{name}."))
            {
                continue;
            }
            let is_auxiliary = PackageName::new(&line.package).is_auxiliary;
            let score = SAME_NAME
                + 4 * u32::from(is_exact)
                + 2 * u32::from(!is_auxiliary)
                + u32::from(line.place == Place::Standard);
            for candidate in self.candidates(&line.package)? {
                ranked.push((line.place == Place::Private, score, candidate, is_exact));
            }
        }
        let library = LibraryName::new(name);
        let mut named: Vec<_> = (self.unlisted_names.iter())
            .map(|(name, parts)| (Reverse(library.score(parts)), *name))
            .filter(|(score, _)| score.0 > 0)
            .collect();
        named.sort_unstable();
        named.dedup();
        let mut taken = 0;
        for (Reverse(score), package) in named {
            let mut versions = self.candidates(package)?;
            versions.retain(|candidate| self.unlisted_sources.contains(&candidate.source));
            taken += usize::from(!versions.is_empty());
            ranked.extend(
                versions
                    .into_iter()
                    .map(|candidate| (false, score, candidate, false)),
            );
            if taken == LIKELY {
                break;
            }
        }
        let rank = |(is_private, score, candidate, _): &(bool, u32, Candidate, bool)| {
            (
                *is_private,
                !candidate.is_preferred,
                Reverse(candidate.priority),
                Reverse(*score),
            )
        };
        ranked.sort_by_key(rank);
        // Packages that an index lists alike are scanned together, so that the fewest can be chosen.
        let groups = ranked.chunk_by(|a, b| a.3 && a.2.is_preferred && rank(a) == rank(b));
        Ok(groups
            .map(|group| {
                group
                    .iter()
                    .map(|(_, _, candidate, is_exact)| (candidate.clone(), *is_exact))
                    .collect()
            })
            .collect())
    }

    /// Scans likely packages until each library has a supplier that `is_usable`, or has no more of them.
    pub fn scan_likely(
        &mut self,
        names: &[&str],
        is_usable: &dyn Fn(&Candidate) -> bool,
    ) -> Result<()> {
        self.look_up(names)?;
        let mut queues = Vec::new();
        for &name in names {
            let mut groups = self.likely(name)?;
            groups.reverse();
            queues.push((name, groups));
        }
        while !queues.is_empty() {
            let batch = queues.iter_mut().filter_map(|(_, groups)| groups.pop());
            self.scan(batch.flatten().collect(), names)?;
            queues
                .retain(|(name, groups)| !groups.is_empty() && !self.has_supplier(name, is_usable));
        }
        Ok(())
    }

    fn has_supplier(&self, name: &str, is_usable: &dyn Fn(&Candidate) -> bool) -> bool {
        self.suppliers(name)
            .iter()
            .any(|(_, candidate)| is_usable(candidate))
    }

    /// Scans the other packages of the sources that have no `Contents` index, the smallest first,
    /// until one of the libraries has a supplier.
    pub fn scan_rest(
        &mut self,
        names: &[&str],
        is_usable: &dyn Fn(&Candidate) -> bool,
    ) -> Result<()> {
        let mut rest = match self.rest.take() {
            Some(rest) => rest,
            None => self.list_rest(names)?,
        };
        while !rest.is_empty() && !names.iter().any(|name| self.has_supplier(name, is_usable)) {
            let batch = rest
                .split_off(rest.len().saturating_sub(BATCH))
                .into_iter()
                .rev();
            self.scan(batch.map(|candidate| (candidate, false)).collect(), names)?;
        }
        self.rest = Some(rest);
        Ok(())
    }

    fn list_rest(&self, names: &[&str]) -> Result<Vec<Candidate>> {
        let mut rest = BTreeMap::new();
        for (name, parts) in &self.unlisted_names {
            let versions = self.candidates(name)?.into_iter();
            let mut versions =
                versions.filter(|candidate| self.unlisted_sources.contains(&candidate.source));
            if let Some(candidate) = versions
                .next()
                .filter(|candidate| !self.tried.contains_key(&candidate.package.urls[0]))
            {
                rest.insert(
                    (
                        parts.is_auxiliary,
                        Reverse(candidate.priority),
                        candidate.size(),
                        *name,
                    ),
                    candidate,
                );
            }
        }
        if !rest.is_empty() {
            report::note(format_args!(
                "No likely package has {}. Searching {} that no Contents index lists, the smallest first; this stops after {} or {} of downloads",
                text::quoted(names),
                text::count(rest.len(), "package"),
                text::count(self.packages_left as usize, "package"),
                report::size(self.bytes_left)
            ));
        }
        Ok(rest.into_values().rev().collect())
    }

    /// Scans what the bounds allow. A package costs nothing if its scan is cached, if an index lists
    /// the library in it, or if it turns out to have one of `names`.
    fn scan(&mut self, batch: Vec<(Candidate, bool)>, names: &[&str]) -> Result<()> {
        let mut wanted = BTreeMap::new();
        for (mut candidate, is_listed) in batch {
            let url = candidate.package.urls[0].clone();
            if self.tried.contains_key(&url) || wanted.contains_key(&url) {
                continue;
            }
            candidate.package.contents = scan::cached(self.client, &candidate.package, self.rules);
            if candidate.package.contents.is_some() {
                self.tried.insert(url, candidate);
            } else if is_listed {
                wanted.insert(url, (candidate, false));
            } else if self.packages_left > 0 && candidate.size() <= self.bytes_left {
                self.packages_left -= 1;
                self.bytes_left -= candidate.size();
                wanted.insert(url, (candidate, true));
            } else {
                self.skipped.insert(url);
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let packages: Vec<&Artifact> = wanted
            .values()
            .map(|(candidate, _)| &candidate.package)
            .collect();
        let size = report::size(
            packages
                .iter()
                .filter_map(|package| package.size)
                .fold(0, u64::saturating_add),
        );
        let shown = text::quoted(packages.iter().take(4).map(|package| &package.name));
        match packages.len() {
            ..=4 => report::note(format_args!("Looking in {shown} ({size})")),
            all => report::note(format_args!(
                "Looking in {shown} and {} more ({size})",
                all - 4
            )),
        }
        let results: Vec<Result<Contents>> = scan::each(self.client, &packages, self.rules)?;
        for ((url, (mut candidate, was_charged)), result) in wanted.into_iter().zip(results) {
            match result {
                Ok(contents) => {
                    let held = names_in(&contents);
                    if was_charged && names.iter().any(|name| held.contains_key(*name)) {
                        self.packages_left += 1;
                        self.bytes_left += candidate.size();
                    }
                    candidate.package.contents = Some(contents);
                }
                Err(error) if is_kind(&error, ErrorKind::Unreachable) => return Err(error),
                Err(error) => self
                    .unreadable
                    .push(error.context(format!("cannot look in `{}`", candidate.package.name))),
            }
            self.skipped.remove(&url);
            self.tried.insert(url, candidate);
        }
        Ok(())
    }
}
