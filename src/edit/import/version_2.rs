//! The lock of rules_distroless from 0.9, which also holds the sources and the roots.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::apt::Version;
use crate::model::Artifact;
use crate::model::Role;
use crate::model::manifest::{AptSource, Manifest};
use crate::report::with_hint;
use crate::text;

#[derive(Deserialize)]
struct File {
    /// By suite.
    sources: BTreeMap<String, Suite>,
    /// By `/suite/name:arch=version`.
    packages: BTreeMap<String, Package>,
    dependency_sets: BTreeMap<String, Set>,
}

#[derive(Deserialize)]
struct Suite {
    uris: Vec<String>,
    #[serde(default)]
    components: Vec<String>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    suite: String,
    filename: String,
    sha256: String,
    size: Option<u64>,
    #[serde(default)]
    depends_on: Vec<String>,
}

#[derive(Deserialize)]
struct Set {
    /// For each arch, the version of each `/suite/name:arch`.
    sets: BTreeMap<String, BTreeMap<String, String>>,
}

pub fn read(text: &str, set: Option<&str>) -> Result<(Manifest, Vec<Artifact>)> {
    if serde_json::from_str::<serde_json::Value>(text)?["version"] != 2 {
        return Err(with_hint(
            "it is not a version 2 lock, so it does not say where its packages come from",
            "give the YAML manifest first: `accel-repo import packages.yaml packages.lock.json`",
        ));
    }
    let file: File = serde_json::from_str(text)?;
    let set = file.choose(set)?;
    let mut packages = Vec::new();
    for (arch, roots) in &set.sets {
        packages.extend(file.closure(arch, roots)?);
    }
    let mut arches_of: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for root in packages.iter().filter(|package| package.is_root()) {
        arches_of.entry(&root.name).or_default().push(&root.arch);
    }
    let roots = arches_of.into_iter().map(|(name, arches)| {
        if arches.len() == set.sets.len() {
            name.into()
        } else {
            format!("{name} [{}]", arches.join(" "))
        }
    });
    let sources = file.sources.iter().map(|(suite, listed)| AptSource {
        urls: listed.uris.clone(),
        suite: suite.clone(),
        components: listed.components.clone(),
        ..AptSource::default()
    });
    let manifest = Manifest {
        packages: roots.collect(),
        arches: set.sets.keys().cloned().collect(),
        sources: sources.collect(),
        ..Manifest::default()
    };
    Ok((manifest, packages))
}

impl File {
    fn choose(&self, name: Option<&str>) -> Result<&Set> {
        let sets = &self.dependency_sets;
        let (found, problem) = match name {
            Some(name) => (sets.get(name), format!("it has no dependency set `{name}`")),
            None => (
                sets.values().next().filter(|_| sets.len() == 1),
                format!("it has {}", text::count(sets.len(), "dependency set")),
            ),
        };
        found.ok_or_else(|| {
            with_hint(
                problem,
                format!("name one with `--set`: {}", text::quoted(sets.keys())),
            )
        })
    }

    fn package(&self, key: &str) -> Result<&Package> {
        (self.packages.get(key))
            .with_context(|| format!("it refers to `{key}`, which it does not list"))
    }

    /// What the roots reach, with the newest version of any name that is there twice.
    fn closure(&self, arch: &str, roots: &BTreeMap<String, String>) -> Result<Vec<Artifact>> {
        let mut pending: Vec<String> = roots
            .iter()
            .map(|(key, version)| format!("{key}={version}"))
            .collect();
        let root_names: BTreeSet<&String> =
            (pending.iter().map(|key| Ok(&self.package(key)?.name))).collect::<Result<_>>()?;
        let mut seen = BTreeSet::new();
        let mut chosen: BTreeMap<&String, &Package> = BTreeMap::new();
        while let Some(key) = pending.pop() {
            let package = self.package(&key)?;
            if seen.insert(key) {
                pending.extend(package.depends_on.iter().cloned());
                let best = chosen.entry(&package.name).or_insert(package);
                if package.version.parse::<Version>()? > best.version.parse()? {
                    *best = package;
                }
            }
        }
        let locked = chosen
            .into_values()
            .map(|package| self.locked(package, arch, root_names.contains(&package.name)));
        locked.collect()
    }

    fn locked(&self, package: &Package, arch: &str, root: bool) -> Result<Artifact> {
        let suite = (self.sources.get(&package.suite))
            .with_context(|| format!("it has no source for the suite `{}`", package.suite))?;
        let filename = package.filename.trim_start_matches("./");
        let mut urls: Vec<String> = (suite.uris.iter())
            .map(|base| format!("{}/{filename}", base.trim_end_matches('/')))
            .collect();
        urls.dedup();
        let names = package
            .depends_on
            .iter()
            .map(|key| Ok(self.package(key)?.name.clone()));
        let mut depends: BTreeSet<String> = names.collect::<Result<_>>()?;
        depends.remove(&package.name);
        Ok(Artifact {
            name: package.name.clone(),
            arch: arch.into(),
            version: package.version.clone(),
            urls,
            sha256: package.sha256.to_lowercase(),
            size: package.size,
            role: Role::root_if(root),
            depends: depends.into_iter().collect(),
            ..Artifact::default()
        })
    }
}
