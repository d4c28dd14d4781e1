//! Solves the manifest's packages, keeping the last lock's pins.

use anyhow::{Context, Result};

use super::apt::{self, Catalog, FailedSource, Request};
use super::sources::{self, Keys, is_under};
use super::{Stage, Update};
use crate::apt::{Dependency, Relation};
use crate::model::Artifact;
use crate::model::manifest::{AptSource, SDK_TABLES};
use crate::report::{self, ErrorKind, is_kind, with_hint};
use crate::sdk::compiler::CompilerPackages;
use crate::sdk::release::{self, Index, Release, Selection};
use crate::sdk::{self, Sdk};

pub fn resolve(stage: &Stage, release: Option<&dyn Release>) -> Result<(Vec<Artifact>, Keys)> {
    let manifest = stage.manifest;
    let brings_packages = release.is_some() && sdk::of(manifest).is_some_and(Sdk::brings_packages);
    if manifest.packages.is_empty() && !brings_packages && !sdk::asks_for_compiler(manifest) {
        return Ok(Default::default());
    }
    let implied = release.map(|release| release.sources()).unwrap_or_default();
    let tables = release::sources(implied, &manifest.sources)?;
    if tables.is_empty() {
        return Err(with_hint(
            "the manifest lists packages, but no source to take them from",
            format!("add a [[source]], or a `release` in {SDK_TABLES}"),
        ));
    }
    let (sources, keys) = sources::open(
        stage.client,
        &tables,
        stage.folder,
        &stage.previous.lock.keys,
    )?;
    let catalog = Catalog::load(stage.client, &sources, &manifest.arches).map_err(|error| {
        // A release's own repository is the first source.
match (release, error.downcast_ref()) {
(Some(release), Some(FailedSource { place: 0, .. })) if is_kind(&error, ErrorKind::NotFound) => with_hint(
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
    tables: &'a [AptSource],
    sources: &'a [apt::Repository],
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
    fn solve(&self, release: Option<&dyn Release>) -> Result<Vec<Artifact>> {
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
        let compiler = self.add_compiler(release, &mut request)?;
        let is_extra = |name: &String| {
            selection.also.contains(name) || compiler.iter().any(|(_, names)| names.contains(name))
        };
        let asked = |name: &str| {
            (selection.roots.iter().flat_map(|root| &root.alternatives))
                .any(|relation| relation.name == name)
        };
        let solved = self
            .solve_with_pins(request)?
            .into_iter()
            .map(|mut package| {
                package.root &= !is_extra(&package.name) || asked(&package.name);
                self.record(package)
            });
        let mut solved = solved.collect::<Result<Vec<_>>>()?;
        if let Some((kind, names)) = &compiler {
            kind.mark(&mut solved, names, &selection.also);
        }
        Ok(solved)
    }

    /// Asks for the device compiler too, if the manifest does. Returns its kind and the names asked for.
    fn add_compiler(
        &self,
        release: Option<&dyn Release>,
        request: &mut Request,
    ) -> Result<Option<(&'static CompilerPackages, Vec<String>)>> {
        let kinds = sdk::of(self.stage.manifest).map_or(&[][..], Sdk::compiler);
        if kinds.is_empty() {
            return Ok(None);
        }
        let offered = self.names();
        let kind = CompilerPackages::find(kinds, &offered)
            .with_context(|| format!("cannot lock the compiler on {}", self.arch))?;
        let mut selection = Selection {
            roots: (kind.asked.iter().map(|name| Relation::any(name).into())).collect(),
            ..Selection::default()
        };
        release.map_or(Ok(()), |release| release.select(self, &mut selection))?;
        let without = self.solve_with_pins(request.clone())?.into_iter();
        let without = without.map(|package| package.name).collect();
        request.exclude.extend(kind.exclusions(&offered, &without));
        let relations = selection.roots.iter().flat_map(|root| &root.alternatives);
        let names = relations.map(|relation| relation.name.clone()).collect();
        request.roots.extend(selection.roots);
        Ok(Some((kind, names)))
    }

    fn solve_with_pins(&self, mut request: Request) -> Result<Vec<apt::Package>> {
        let updates = self.updates(&request)?;
        for pin in self.pins() {
            request.pins.insert(pin.name.clone(), pin.version.parse()?);
            request.extra.extend(self.delisted_pin(pin));
        }
        if !updates.is_empty() {
            // As roots the updates make other pins give way, but they must not stay roots.
            let mut forcing = request.clone();
            forcing.roots.extend(updates);
            let moved = self.catalog.solve(&forcing)?.into_iter();
            request.pins = moved
                .map(|package| (package.name, package.version))
                .collect();
            request
                .extra
                .retain(|package| request.pins.get(&package.name) == Some(&package.version));
        }
        self.catalog.solve(&request)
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

    fn pins(&self) -> impl Iterator<Item = &Artifact> {
        let all = self.stage.previous.lock.debs();
        all.filter(|pin| pin.arch == self.arch && !self.stage.update.moves(&pin.name))
    }

    /// The pin as an offer of its own, for when its index no longer lists it. There is one only
    /// while the manifest still has the very source that the pin came from.
    fn delisted_pin(&self, pin: &Artifact) -> Option<apt::Package> {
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
        let is_gone = |table: &AptSource| !self.stage.manifest.sources.contains(table);
        let may_hold = |table: &AptSource| {
            holds(&table.urls) || !table.urls.iter().any(|location| location.contains("://"))
        };
        let is_new_override =
            |table: &AptSource| table.overrides.is_some() && !old.sources.contains(table);
        if !self.stage.has_same_release()
            || self.stage.manifest.sources.iter().any(is_new_override)
            || old
                .sources
                .iter()
                .any(|table| is_gone(table) && may_hold(table))
        {
            return None;
        }
        Some(apt::Package {
            name: pin.name.clone(),
            version: pin.version.parse().ok()?,
            source: self.sources.iter().position(|source| holds(&source.urls))?,
            urls: pin.urls.clone(),
            sha256: pin.sha256.clone(),
            size: pin.size,
            root: false,
            depends: pin.depends.clone(),
        })
    }

    fn record(&self, package: apt::Package) -> Result<Artifact> {
        let (name, version) = (&package.name, &package.version);
        let remedy = format!("`accel-repo lock --update {name}`");
        if !self.catalog.versions(self.arch, name)?.contains(version) {
            report::warn(format_args!(
                "`{name}` {version} is no longer in its index, and may soon fail to download; it stays pinned until {remedy}"
            ));
        }
        let mut locked = Artifact {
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
            ..Artifact::default()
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
