//! Solves the manifest's packages, keeping the last lock's pins.

use anyhow::{Context, Result};

use super::sources::{self, Keys, is_under};
use super::{LockedPackage, Stage, Update};
use crate::apt::{self, Catalog, Dependency, Missing, Relation, Request};
use crate::manifest::Source;
use crate::report::{self, with_hint};
use crate::vendor::release::{self, Index, Release, Selection};

pub fn resolve(stage: &Stage, release: Option<&dyn Release>) -> Result<(Vec<LockedPackage>, Keys)> {
    let manifest = stage.manifest;
    if manifest.packages.is_empty() && !release.is_some_and(|it| it.has_packages()) {
        return Ok(Default::default());
    }
    let implied = release.map(|it| it.sources()).unwrap_or_default();
    let tables = release::sources(implied, &manifest.sources)?;
    if tables.is_empty() {
        return Err(with_hint(
            "the manifest lists packages, but no source to take them from",
            "add a [[source]], or a `release` in [rocm] or [neuron]",
        ));
    }
    let (sources, keys) = sources::open(
        stage.client,
        &tables,
        stage.folder,
        &stage.previous.lock.keys,
    )?;
    let catalog = Catalog::load(stage.client, &sources, &manifest.arches).map_err(|error| {
        match (release, error.downcast_ref::<Missing>()) {
            (Some(release), Some(Missing { source: 0 })) => with_hint(
                format!("cannot find {}\n  {error:#}", release.title()),
                "check `release` and `distro`; if the repository has moved, give its `urls` in a [[source]] with `overrides`",
            ),
            _ => error,
        }
    })?;
    let mut packages = Vec::new();
    for arch in &manifest.arches {
        let solver = Solver {
            stage,
            catalog: &catalog,
            tables: &tables,
            sources: &sources,
            arch,
        };
        packages.extend(solver.solve(release)?);
    }
    Ok((packages, keys))
}

/// The work for one arch.
struct Solver<'a> {
    stage: &'a Stage<'a>,
    catalog: &'a Catalog,
    /// `tables` and `sources` are the same list, before and after opening.
    tables: &'a [Source],
    sources: &'a [apt::Source],
    arch: &'a str,
}

impl Index for Solver<'_> {
    fn names(&self) -> Vec<&str> {
        self.catalog.names(self.arch)
    }

    fn depends(&self, name: &str) -> Result<Vec<Dependency>> {
        match self.catalog.versions(self.arch, name)?.first() {
            Some(version) => self.catalog.depends(self.arch, name, version),
            None => Ok(Vec::new()),
        }
    }
}

impl Solver<'_> {
    fn solve(&self, release: Option<&dyn Release>) -> Result<Vec<LockedPackage>> {
        let mut selection = Selection {
            exclude: self.stage.manifest.exclude.clone(),
            ..Selection::default()
        };
        for root in &self.stage.manifest.packages {
            selection
                .roots
                .extend(root.parse::<Dependency>()?.for_arch(self.arch));
        }
        if let Some(release) = release {
            (release.select(self, &mut selection))
                .with_context(|| format!("cannot lock {} on {}", release.title(), self.arch))?;
        }
        let mut request = Request {
            arch: self.arch.into(),
            roots: selection.roots.clone(),
            exclude: selection.exclude,
            ..Request::default()
        };
        request
            .roots
            .extend(selection.also.iter().map(|name| Relation::any(name).into()));
        let updates = self.updates(&request)?;
        for pin in self.pins() {
            request.pins.insert(pin.name.clone(), pin.version.parse()?);
            request.extra.extend(self.stand_in(pin));
        }
        if !updates.is_empty() {
            // As roots the updates make other pins give way, but they must not stay roots.
            let mut forcing = request.clone();
            forcing.roots.extend(updates);
            let moved = self.catalog.solve(&forcing)?.into_iter();
            request.pins = moved.map(|it| (it.name, it.version)).collect();
            request
                .extra
                .retain(|it| request.pins.get(&it.name) == Some(&it.version));
        }
        let asked = |name: &str| {
            (selection.roots.iter().flat_map(|it| &it.alternatives)).any(|it| it.name == name)
        };
        let solved = self
            .catalog
            .solve(&request)?
            .into_iter()
            .map(|mut package| {
                package.root &= !selection.also.contains(&package.name) || asked(&package.name);
                self.record(package)
            });
        solved.collect()
    }

    /// The packages that `--update` names, at the versions that a first lock would give them.
    fn updates(&self, unpinned: &Request) -> Result<Vec<Dependency>> {
        if !matches!(self.stage.update, Update::Only(_)) {
            return Ok(Vec::new());
        }
        let mut fresh = self.catalog.solve(unpinned)?;
        fresh.retain(|it| self.stage.update.moves(&it.name) && self.old(&it.name).is_some());
        Ok((fresh.into_iter())
            .map(|it| Relation::exactly(it.name, it.version).into())
            .collect())
    }

    fn old(&self, name: &str) -> Option<&LockedPackage> {
        self.stage.previous.lock.package(name, self.arch)
    }

    fn pins(&self) -> impl Iterator<Item = &LockedPackage> {
        let all = self.stage.previous.lock.packages.iter();
        all.filter(|it| it.arch == self.arch && !self.stage.update.moves(&it.name))
    }

    /// A pin as the solver may keep it after its index has dropped it: only while the manifest
    /// still has the very source that it came from.
    fn stand_in(&self, pin: &LockedPackage) -> Option<apt::Package> {
        let previous = self.stage.previous;
        let old = previous
            .lock
            .manifest
            .as_ref()
            .filter(|_| !previous.is_merged)?;
        let holds = |urls: &[String]| {
            urls.iter()
                .any(|base| pin.urls.iter().any(|url| is_under(url, base)))
        };
        let is_gone = |table: &Source| !self.stage.manifest.sources.contains(table);
        let may_hold =
            |table: &Source| holds(&table.urls) || !table.urls.iter().any(|it| it.contains("://"));
        let is_new_override =
            |table: &Source| table.overrides.is_some() && !old.sources.contains(table);
        if !self.stage.has_same_release()
            || self.stage.manifest.sources.iter().any(is_new_override)
            || old.sources.iter().any(|it| is_gone(it) && may_hold(it))
        {
            return None;
        }
        Some(apt::Package {
            name: pin.name.clone(),
            version: pin.version.parse().ok()?,
            source: self.sources.iter().position(|it| holds(&it.urls))?,
            urls: pin.urls.clone(),
            sha256: pin.sha256.clone(),
            size: pin.size,
            root: false,
            depends: pin.depends.clone(),
        })
    }

    fn record(&self, package: apt::Package) -> Result<LockedPackage> {
        let (name, version) = (&package.name, &package.version);
        let remedy = format!("`accel-repo lock --update {name}`");
        if !self.catalog.versions(self.arch, name)?.contains(version) {
            report::warn(format_args!(
                "`{name}` {version} is no longer in its index, and may soon fail to download; it stays pinned until {remedy}"
            ));
        }
        let mut locked = LockedPackage {
            name: name.clone(),
            arch: self.arch.into(),
            version: version.to_string(),
            urls: package.urls,
            sha256: package.sha256,
            size: package.size,
            root: package.root,
            depends: package.depends,
            strip_prefix: self.tables[package.source]
                .strip_prefix
                .clone()
                .unwrap_or_default(),
            ..LockedPackage::default()
        };
        if let Some(old) = self.old(name)
            && !self.stage.update.moves(name)
            && old.version == locked.version
            && old.sha256 != locked.sha256
            && old.urls.iter().any(|url| locked.urls.contains(url))
        {
            report::warn(format_args!(
                "`{name}` {version} was republished at the same URL\n  locked: {}\n  now:    {}\n  the lock keeps its hash until {remedy}",
                old.sha256, locked.sha256
            ));
            (locked.sha256, locked.size) = (old.sha256.clone(), old.size);
        }
        Ok(locked)
    }
}
