//! Keeps the last lock's pins while solving, and makes the new lock's entries.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::solver::Solver;
use crate::apt::relation::parse_list;
use crate::apt::release::Checksum;
use crate::apt::{Dependency, Relation, Version};
use crate::lock::Update;
use crate::lock::sources::is_under;
use crate::model::manifest::AptSource;
use crate::model::{Artifact, Role};
use crate::report;
use crate::repository::{self, Request};

impl Solver<'_> {
    pub fn solve_with_pins(&self, mut request: Request) -> Result<Vec<repository::Package>> {
        let updates = self.updates(&request)?;
        request.pins = self.pins()?;
        request.extra = self.stand_ins();
        let mut causes = HashMap::new();
        if !updates.is_empty() {
            // As roots the updates make other pins give way, but they must not stay roots.
            let mut forcing = request.clone();
            forcing.roots.extend(updates);
            request.pins.clear();
            for package in self.catalog.solve(&forcing)? {
                causes.extend(package.cause.map(|cause| (package.name.clone(), cause)));
                request.pins.insert(package.name, package.version);
            }
            (request.extra)
                .retain(|package| request.pins.get(&package.name) == Some(&package.version));
        }
        let mut solved = self.catalog.solve(&request)?;
        for package in &mut solved {
            package.cause = package.cause.take().or(causes.remove(&package.name));
        }
        Ok(solved)
    }

    /// Why a package changed although nobody asked it to, where that is worth saying.
    pub fn cause(&self, package: &repository::Package) -> Result<Option<String>> {
        let (name, update) = (&package.name, self.stage.update);
        let is_selective = matches!(update, Update::Only(_));
        Ok(match self.old(name) {
            _ if update.moves(name) => None,
            None => package.cause.clone().filter(|_| is_selective),
            Some(old) if old.version == package.version.as_str() => None,
            // After a change of release or source, this would be said of every package.
            Some(old)
                if package.cause.is_none() && (is_selective || self.stage.previous.is_merged()) =>
            {
                let listed = self.catalog.versions(self.arch, name)?;
                (!listed.iter().any(|version| version.as_str() == old.version))
                    .then(|| format!("`{name}` {} is no longer in its index", old.version))
            }
            Some(_) => package.cause.clone(),
        })
    }

    /// The packages that `--update` names, at the versions that a first lock would give them.
    fn updates(&self, unpinned: &Request) -> Result<Vec<Dependency>> {
        if !matches!(self.stage.update, Update::Only(_)) {
            return Ok(Vec::new());
        }
        let mut fresh = self.catalog.solve(unpinned)?;
        fresh.retain(|package| {
            self.stage.update.moves(&package.name) && self.old(&package.name).is_some()
        });
        Ok((fresh.into_iter())
            .map(|package| Relation::exactly(package.name, package.version).into())
            .collect())
    }

    fn old(&self, name: &str) -> Option<&Artifact> {
        self.stage.previous.lock.package(name, self.arch)
    }

    /// The entries of the last lock that `--update` leaves alone, and that no merge has mixed.
    fn kept(&self) -> impl Iterator<Item = &Artifact> {
        let all = self.stage.previous.lock.debs();
        all.filter(|pin| pin.arch == self.arch && !self.stage.update.moves(&pin.name))
            .filter(|pin| self.stage.previous.salvaged_for(&pin.name).is_none())
    }

    fn pins(&self) -> Result<BTreeMap<String, Version>> {
        let previous = self.stage.previous;
        let mut pins = BTreeMap::new();
        for pin in self.kept() {
            pins.insert(pin.name.clone(), pin.version.parse()?);
        }
        let Some(salvaged) = &previous.salvaged else {
            return Ok(pins);
        };
        let was_locked = |hash: &str, urls: &[String]| {
            salvaged.has(hash) || urls.iter().any(|url| salvaged.has(url))
        };
        let is_mixed =
            |name: &&String| !salvaged.is_untouched(name) && !self.stage.update.moves(name);
        for name in salvaged.names.iter().filter(is_mixed) {
            let newer = self.catalog.highest_version(self.arch, name, was_locked)?;
            pins.extend(newer.map(|version| (name.clone(), version)));
        }
        Ok(pins)
    }

    /// Each pin as an offer of its own, for when its index no longer lists it. There is one only
    /// while the manifest still has the very source that the pin came from.
    fn stand_ins(&self) -> Vec<repository::Package> {
        let (previous, tables) = (self.stage.previous, &self.stage.manifest.sources);
        let Some(old) = &previous.lock.manifest else {
            return Vec::new();
        };
        let is_new_override =
            |table: &AptSource| table.overrides.is_some() && !old.sources.contains(table);
        if !self.stage.has_same_release() || tables.iter().any(is_new_override) {
            return Vec::new();
        }
        let gone: Vec<&AptSource> = old
            .sources
            .iter()
            .filter(|table| !tables.contains(table))
            .collect();
        let stand_in = |pin: &Artifact| {
            let holds = |urls: &[String]| {
                urls.iter()
                    .any(|base| pin.urls.iter().any(|url| is_under(url, base)))
            };
            let may_hold = |table: &&AptSource| {
                holds(&table.urls) || !table.urls.iter().any(|location| location.contains("://"))
            };
            if gone.iter().any(may_hold) {
                return None;
            }
            let requires = parse_list(&pin.requires).ok()?.into_iter();
            let requires: Vec<Relation> = requires.flat_map(|bound| bound.alternatives).collect();
            // A merge may have moved one of its dependencies from under it.
            let is_broken = |bound: &Relation| {
                let version = self
                    .old(&bound.name)
                    .and_then(|other| other.version.parse().ok());
                version.is_some_and(|version| !bound.allows(&version))
            };
            if requires.iter().any(is_broken) {
                return None;
            }
            Some(repository::Package {
                name: pin.name.clone(),
                version: pin.version.parse().ok()?,
                source: self.sources.iter().position(|source| holds(&source.urls))?,
                urls: pin.urls.clone(),
                checksum: checksum(pin),
                size: pin.size,
                root: false,
                depends: pin.depends.clone(),
                requires,
                is_listed: false,
                cause: None,
            })
        };
        self.kept().filter_map(stand_in).collect()
    }

    /// The lock's entry for a package. Its SHA-256 is empty if only a download can tell it.
    pub fn record(&self, package: repository::Package) -> Artifact {
        let (name, version) = (&package.name, &package.version);
        let remedy = format!("`accel-repo lock --update {name}`");
        if !package.is_listed {
            report::warn_once(format!(
                "`{name}` {version} is no longer in its index, and may soon fail to download; it stays pinned until {remedy}"
            ));
        }
        let requires: Vec<String> = package.requires.iter().map(Relation::to_string).collect();
        let mut locked = Artifact {
            name: name.clone(),
            arch: self.arch.into(),
            version: version.to_string(),
            urls: package.urls,
            size: package.size,
            role: Role::root_if(package.root),
            depends: package.depends,
            requires: requires.join(", "),
            strip_prefix: (self.tables[package.source].strip_prefix.clone()).unwrap_or_default(),
            ..Artifact::default()
        };
        let stated = package.checksum.hex();
        match package.checksum.clone() {
            Checksum::Sha256(hash) => locked.sha256 = hash,
            Checksum::Sha512(hash) => locked.sha512 = Some(hash),
        }
        let Some(old) = self.old(name) else {
            return locked;
        };
        let is_same_file = old.sha256 == stated || old.sha512.as_deref() == Some(stated);
        let salvaged = self.stage.previous.salvaged_for(name);
        let is_republished = !is_same_file
            && !self.stage.update.moves(name)
            && old.version == locked.version
            && old.urls.iter().any(|url| locked.urls.contains(url))
            && !salvaged.is_some_and(|salvaged| salvaged.has(stated));
        if is_republished {
            // An index that has gone over to SHA-512 cannot be compared with the pin.
            if locked.sha512.is_none() || old.sha512.is_some() {
                let pinned = old.sha512.as_ref().filter(|_| locked.sha512.is_some());
                report::warn_once(format!(
                    "`{name}` {version} was republished at the same URL\n  locked: {}\n  now:    {stated}\n  the lock keeps its hash until {remedy}",
                    pinned.unwrap_or(&old.sha256)
                ));
            }
            (locked.sha512, locked.size) = (old.sha512.clone(), old.size);
        }
        if is_republished || (is_same_file && salvaged.is_none()) {
            locked.sha256.clone_from(&old.sha256);
        }
        locked
    }
}

/// The hash that the pin's index gave.
fn checksum(pin: &Artifact) -> Checksum {
    match &pin.sha512 {
        Some(hash) => Checksum::Sha512(hash.clone()),
        None => Checksum::Sha256(pin.sha256.clone()),
    }
}
