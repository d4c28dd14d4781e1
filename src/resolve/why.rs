//! How a package came to be in a lock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;

use super::previous::{names_package, not_locked};
use crate::model::{Artifact, Lock};

/// For each package that `name` stands for, the shortest chain from each root that reaches it.
pub fn explain(lock: &Lock, name: &str) -> Result<String> {
    let mut out = String::new();
    for package in lock
        .debs()
        .filter(|package| names_package(name, &package.name))
    {
        out += &format!("{} {} ({})\n", package.name, package.version, package.arch);
        let chains = chains(lock, package);
        if package.root {
            out += "  is a root: the manifest or its release asks for it\n";
        } else if chains.is_empty() {
            out += "  no root depends on it by name\n";
        }
        for chain in chains {
            out += &format!("  {}\n", chain.join(" -> "));
        }
    }
    let wheels = lock
        .wheels()
        .filter(|(wheel, _)| names_package(name, &wheel.name));
    for filename in BTreeSet::from_iter(wheels.map(|(_, file)| &file.filename)) {
        out += &format!("{filename}\n  is a [[wheel]] of the manifest\n");
    }
    if out.is_empty() {
        return Err(not_locked(name, lock.names()));
    }
    Ok(out)
}

/// Searches backwards from the package, so that the shortest chains come first.
fn chains<'a>(lock: &'a Lock, package: &'a Artifact) -> Vec<Vec<&'a str>> {
    let mut towards: BTreeMap<&str, Option<&str>> = BTreeMap::from([(package.name.as_str(), None)]);
    let mut pending = VecDeque::from([&package.name]);
    let mut chains = Vec::new();
    while let Some(name) = pending.pop_front() {
        for user in lock.debs() {
            if user.arch != package.arch
                || !user.depends.contains(name)
                || towards.contains_key(&*user.name)
            {
                continue;
            }
            towards.insert(&user.name, Some(name));
            pending.push_back(&user.name);
            if user.root {
                chains
                    .push(std::iter::successors(Some(&*user.name), |name| towards[name]).collect());
            }
        }
    }
    chains
}
