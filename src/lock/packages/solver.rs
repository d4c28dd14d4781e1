//! Solves one arch: the manifest's roots, and what a release or the compiler adds to them.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};

use super::{MirrorId, Notes};
use crate::apt::{Dependency, Relation, Version};
use crate::hip::packages::CompilerPackages;
use crate::lock::{Stage, undeclared};
use crate::model::Artifact;
use crate::model::manifest::AptSource;
use crate::repository::{self, AptCatalog, Request};
use crate::sdk;
use crate::sdk::release::{Index, Release, Selection};

/// The work for one arch.
pub(super) struct Solver<'a> {
    pub stage: &'a Stage<'a>,
    pub catalog: &'a AptCatalog,
    pub tables: &'a [AptSource],
    pub sources: &'a [repository::Repository],
    pub arch: &'a str,
}

impl Index for Solver<'_> {
    fn names(&self) -> Vec<&str> {
        self.catalog.names(self.arch)
    }

    fn versions(&self, name: &str) -> Result<Vec<Version>> {
        self.catalog.versions(self.arch, name)
    }

    fn depends(&self, name: &str, version: &Version) -> Result<Vec<Dependency>> {
        self.catalog.depends(self.arch, name, version)
    }
}

impl Solver<'_> {
    /// Solves again for as long as a solution turns out to need packages that nothing declares.
    pub fn solve(
        &self,
        release: Option<&dyn Release>,
        mut for_compiler: BTreeSet<String>,
        notes: &mut Notes,
    ) -> Result<Vec<Artifact>> {
        let exclusions = Selection {
            exclude: self.stage.manifest.exclude.clone(),
            ..Selection::default()
        };
        let is_offered = |name: &str| self.versions(name).is_ok_and(|all| !all.is_empty());
        let mut more = BTreeSet::new();
        if self.stage.manifest.asks_for_simulator() {
            let roots = self.roots_in(
                release,
                std::slice::from_ref(&sdk::device().simulator.package),
            )?;
            let names = roots
                .into_iter()
                .flat_map(|root| root.alternatives)
                .map(|relation| relation.name);
            more.extend(names.filter(|name| is_offered(name)));
        }
        loop {
            let mut solved = self.solve_with(release, &more, &for_compiler, notes)?;
            let mut is_whole = true;
            let names: BTreeSet<String> =
                solved.iter().map(|package| package.name.clone()).collect();
            for package in &mut solved {
                for entry in release.map_or(Vec::new(), |release| release.undeclared(&package.name))
                {
                    let needed = entry
                        .split('|')
                        .map(str::trim)
                        .find(|name| is_offered(name));
                    match needed.filter(|name| !exclusions.excludes(name)) {
                        Some(name) if names.contains(name) => package.depends.push(name.into()),
                        Some(name) => is_whole &= !more.insert(name.to_owned()),
                        None => {}
                    }
                }
                package.depends.sort();
                package.depends.dedup();
            }
            if self.stage.manifest.asks_for_compiler() {
                for name in undeclared::of_last_lock(&self.stage.previous.lock, self.arch, &solved)
                {
                    if !names.contains(&name) && is_offered(&name) && !exclusions.excludes(&name) {
                        is_whole &= !for_compiler.insert(name);
                    }
                }
            }
            if is_whole {
                return Ok(solved);
            }
        }
    }

    /// The roots that a release makes of some packages' names.
    fn roots_in(&self, release: Option<&dyn Release>, names: &[String]) -> Result<Vec<Dependency>> {
        let mut selection = Selection {
            roots: names
                .iter()
                .map(|name| Relation::any(name).into())
                .collect(),
            ..Selection::default()
        };
        release.map_or(Ok(()), |release| release.select(self, &mut selection))?;
        Ok(selection.roots)
    }

    /// `more` and `for_compiler` are packages to lock that are not roots.
    fn solve_with(
        &self,
        release: Option<&dyn Release>,
        more: &BTreeSet<String>,
        for_compiler: &BTreeSet<String>,
        notes: &mut Notes,
    ) -> Result<Vec<Artifact>> {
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
        selection.also.extend(more.iter().cloned());
        let mut request = Request {
            arch: self.arch.into(),
            roots: selection.roots.clone(),
            exclude: selection.exclude,
            only_versions: selection.only_versions,
            ..Request::default()
        };
        request
            .roots
            .extend(selection.also.iter().map(|name| Relation::any(name).into()));
        let compiler = self.add_compiler(release, &mut request)?;
        (request.roots).extend(for_compiler.iter().map(|name| Relation::any(name).into()));
        let for_compiler = (compiler.iter().flat_map(|(_, names)| names)).chain(for_compiler);
        let mut unasked: HashSet<&String> = selection.also.iter().chain(for_compiler).collect();
        for relation in selection.roots.iter().flat_map(|root| &root.alternatives) {
            unasked.remove(&relation.name);
        }
        let mut solved = Vec::new();
        for mut package in self.solve_with_pins(request)? {
            package.root &= !unasked.contains(&package.name);
            if let Some(cause) = self.cause(&package)? {
                notes
                    .causes
                    .insert((package.name.clone(), self.arch.into()), cause);
            }
            if let Some((number, shown)) = self.catalog.replaceable_mirror(package.source) {
                let (source, shown) = (package.source, shown.to_owned());
                notes.listed_by.insert(
                    package.urls[0].clone(),
                    MirrorId {
                        source,
                        number,
                        shown,
                    },
                );
            }
            solved.push(self.record(package));
        }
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
        if !self.stage.manifest.asks_for_compiler() {
            return Ok(None);
        }
        let offered = self.names();
        let kind = CompilerPackages::find(&offered)
            .with_context(|| format!("cannot lock the compiler on {}", self.arch))?;
        let roots = self.roots_in(release, &kind.asked)?;
        let without = self.solve_with_pins(request.clone())?.into_iter();
        let without = without.map(|package| package.name).collect();
        request.exclude.extend(kind.exclusions(&offered, &without));
        let relations = roots.iter().flat_map(|root| &root.alternatives);
        let names = relations.map(|relation| relation.name.clone()).collect();
        request.roots.extend(roots);
        Ok(Some((kind, names)))
    }
}
