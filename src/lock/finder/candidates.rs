//! Which packages might hold a library, going by the sources' `Contents` indexes and by names.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::likeness::{LibraryName, PackageName, Place, SAME_NAME};
use crate::apt::Relation;
use crate::limits::LISTED_FILES;
use crate::lock::packages::Offered;
use crate::model::Artifact;
use crate::model::contents::stem;
use crate::net::Client;
use crate::path::base_name;
use crate::sdk::release::Release;

/// How many packages are tried for a library because of their names.
const LIKELY: usize = 8;

/// One version of a package that might hold a library.
#[derive(Clone)]
pub struct Candidate<'a> {
    /// What a manifest would list for it.
    pub root: Relation,
    pub package: Artifact,
    source: usize,
    /// The candidate's source's strip prefix.
    pub prefix: &'a str,
    pub priority: i32,
    /// The candidate is the version that a root with no constraint gets.
    pub is_preferred: bool,
    /// An index lists the library in it, or it is named for the library.
    pub is_expected: bool,
}

impl Candidate<'_> {
    pub fn url(&self) -> &str {
        &self.package.urls[0]
    }

    pub fn size(&self) -> u64 {
        self.package.size.unwrap_or_default()
    }
}

/// A line of a `Contents` index.
pub struct Listed {
    pub file: String,
    place: Place,
    pub package: String,
}

pub struct Candidates<'a> {
    offered: &'a Offered,
    release: Option<&'a dyn Release>,
    pub arch: &'a str,
    /// By stem, what the `Contents` indexes list. A stem is here once it has been looked up.
    listed: BTreeMap<String, Vec<Listed>>,
    /// The sources that have no usable `Contents` index, and their packages' names.
    unlisted_sources: BTreeSet<usize>,
    unlisted_names: BTreeMap<&'a str, PackageName>,
}

impl<'a> Candidates<'a> {
    pub fn new(offered: &'a Offered, release: Option<&'a dyn Release>, arch: &'a str) -> Self {
        Self {
            offered,
            release,
            arch,
            listed: BTreeMap::new(),
            unlisted_sources: BTreeSet::new(),
            unlisted_names: BTreeMap::new(),
        }
    }

    fn prefix(&self, source: usize) -> &'a str {
        let prefix = &self.offered.tables[source].strip_prefix;
        prefix.as_deref().unwrap_or_default()
    }

    /// Looks up libraries in the `Contents` indexes, in one pass over each.
    pub fn look_up(&mut self, client: &Client, names: &[&str]) -> Result<()> {
        let mut stems: BTreeSet<&str> = names.iter().map(|name| stem(name)).collect();
        stems.retain(|stem| !self.listed.contains_key(*stem));
        for stem in &stems {
            self.listed.insert(stem.to_string(), Vec::new());
        }
        let (catalog, most, mut count) = (&self.offered.catalog, LISTED_FILES.get()?, 0);
        for source in 0..self.offered.tables.len() {
            if stems.is_empty() || self.unlisted_sources.contains(&source) {
                continue;
            }
            let prefix = self.prefix(source);
            let mut note = |path: &str, package: &str| {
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
                    count += 1;
                    ensure!(count <= most, LISTED_FILES.exceeded(most));
                }
                Ok(())
            };
            if !catalog.shared_libraries(client, source, self.arch, &mut note)? {
                self.unlisted_sources.insert(source);
                for name in catalog.names_in(source, self.arch) {
                    self.unlisted_names.insert(name, PackageName::new(name));
                }
            }
        }
        Ok(())
    }

    /// What the indexes list for any version of a library that has been looked up.
    pub fn listed(&self, name: &str) -> &[Listed] {
        self.listed.get(stem(name)).map_or(&[], Vec::as_slice)
    }

    /// Every version of a package, the preferred one first. None if a manifest should not list it.
    fn versions(&self, name: &str) -> Result<Vec<Candidate<'a>>> {
        let root = match self.release {
            Some(release) => release.root_for(name),
            None => Some(name.into()),
        };
        let Some(root) = root else {
            return Ok(Vec::new());
        };
        let files = self.offered.catalog.files(self.arch, name)?;
        let candidates = files
            .into_iter()
            .enumerate()
            .map(|(place, file)| Candidate {
                root: match place {
                    0 => Relation::any(&root),
                    _ => Relation::exactly(&root, file.version),
                },
                package: file.package,
                source: file.source,
                prefix: self.prefix(file.source),
                priority: file.priority,
                is_preferred: place == 0,
                is_expected: false,
            });
        Ok(candidates.collect())
    }

    fn unlisted_versions(&self, name: &str) -> Result<Vec<Candidate<'a>>> {
        let mut versions = self.versions(name)?;
        versions.retain(|candidate| self.unlisted_sources.contains(&candidate.source));
        Ok(versions)
    }

    /// The packages that an index or their names suggest for a library, in groups from the most
    /// likely to the least.
    pub fn likely(&self, name: &str) -> Result<Vec<Vec<Candidate<'a>>>> {
        let mut groups: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
        let mut count = 0;
        // Packages that an index lists alike form one group, so that the fewest can be chosen.
        let mut add =
            |candidate: Candidate<'a>, is_long_shot: bool, score: u32, is_grouped: bool| {
                count += 1;
                let turn = if is_grouped && candidate.is_preferred {
                    0
                } else {
                    count
                };
                let rank = (
                    is_long_shot,
                    !candidate.is_preferred,
                    Reverse(candidate.priority),
                    Reverse(score),
                    turn,
                );
                groups.entry(rank).or_default().push(candidate);
            };
        for line in self.listed(name) {
            let is_exact = line.file == name || name.ends_with(".so");
            // A library with this soname may be in a file that has a shorter or a longer name.
            if !is_exact
                && !line.file.ends_with(".so")
                && !line.file.starts_with(&format!("{name}."))
            {
                continue;
            }
            let score = SAME_NAME
                + 4 * u32::from(is_exact)
                + 2 * u32::from(!PackageName::new(&line.package).is_auxiliary)
                + u32::from(line.place == Place::Standard);
            for mut candidate in self.versions(&line.package)? {
                candidate.is_expected = is_exact;
                add(
                    candidate,
                    !is_exact || line.place == Place::Private,
                    score,
                    is_exact,
                );
            }
        }
        let library = LibraryName::new(name);
        let scores = (self.unlisted_names.iter())
            .map(|(name, parts)| (Reverse(library.score(parts)), *name));
        let mut left = LIKELY;
        for (Reverse(score), package) in scores
            .filter(|(score, _)| score.0 > 0)
            .collect::<BTreeSet<_>>()
        {
            let versions = self.unlisted_versions(package)?;
            left -= usize::from(!versions.is_empty());
            for mut candidate in versions {
                candidate.is_expected = score == SAME_NAME && candidate.is_preferred;
                add(candidate, false, score, false);
            }
            if left == 0 {
                break;
            }
        }
        Ok(groups.into_values().collect())
    }

    /// One version of each package that no `Contents` index covers, the smallest first. Packages
    /// that are named for something other than a library go last.
    pub fn unlisted(&self) -> Result<Vec<Candidate<'a>>> {
        let mut ranked = BTreeMap::new();
        for (name, parts) in &self.unlisted_names {
            if let Some(candidate) = self.unlisted_versions(name)?.into_iter().next() {
                let rank = (
                    parts.is_auxiliary,
                    Reverse(candidate.priority),
                    candidate.size(),
                    name,
                );
                ranked.insert(rank, candidate);
            }
        }
        Ok(ranked.into_values().collect())
    }
}
