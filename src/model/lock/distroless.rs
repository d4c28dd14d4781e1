//! rules_distroless's version 1 lock, read as one of ours.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::model::Role;
use crate::model::{Artifact, Lock};

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    arch: String,
    version: String,
    sha256: String,
    /// Before rules_distroless 0.5.
    url: Option<String>,
    #[serde(default)]
    urls: Vec<String>,
    /// The whole closure for a package that the manifest names; empty for the others.
    #[serde(default)]
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
}

pub fn version_1(text: &str) -> serde_json::Result<Lock> {
    let file: File = serde_json::from_str(text)?;
    let needed: BTreeSet<(&String, &String)> = (file.packages.iter())
        .flat_map(|package| {
            package
                .dependencies
                .iter()
                .map(|on| (&on.name, &package.arch))
        })
        .collect();
    // A name can be there at two versions. Extensions that read the list into a dict get the last.
    let mut packages = BTreeMap::new();
    for package in &file.packages {
        let key = (&package.name, &package.arch);
        let mut depends: BTreeSet<_> = package.dependencies.iter().map(|on| &on.name).collect();
        depends.remove(&package.name);
        let single = package.url.iter().filter(|_| package.urls.is_empty());
        let locked = Artifact {
            name: package.name.clone(),
            arch: package.arch.clone(),
            version: package.version.clone(),
            urls: package.urls.iter().chain(single).cloned().collect(),
            sha256: package.sha256.to_lowercase(),
            role: Role::root_if(!depends.is_empty() || !needed.contains(&key)),
            depends: depends.into_iter().cloned().collect(),
            ..Artifact::default()
        };
        packages.insert(key, locked);
    }
    Ok(Lock {
        artifacts: packages.into_values().collect(),
        ..Lock::default()
    })
}
