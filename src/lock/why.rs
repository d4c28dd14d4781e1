//! How a package came to be in a lock.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;

use super::{Lock, LockedPackage, names_package};

/// For each package that `name` stands for, the shortest chain from each root that reaches it.
pub fn explain(lock: &Lock, name: &str) -> Result<String> {
    let mut out = String::new();
    for package in lock
        .packages
        .iter()
        .filter(|it| names_package(name, &it.name))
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
    for wheel in lock
        .wheels
        .iter()
        .filter(|it| names_package(name, &it.name))
    {
        out += &format!("{}\n  is a [[wheel]] of the manifest\n", wheel.filename);
    }
    if out.is_empty() {
        return Err(super::previous::not_locked(name, lock.names()));
    }
    Ok(out)
}

/// Searches backwards from the package, so that the shortest chains come first.
fn chains<'a>(lock: &'a Lock, package: &'a LockedPackage) -> Vec<Vec<&'a str>> {
    let mut towards: BTreeMap<&str, Option<&str>> = BTreeMap::from([(package.name.as_str(), None)]);
    let mut pending = VecDeque::from([&package.name]);
    let mut chains = Vec::new();
    while let Some(name) = pending.pop_front() {
        for user in &lock.packages {
            if user.arch != package.arch
                || !user.depends.contains(name)
                || towards.contains_key(&*user.name)
            {
                continue;
            }
            towards.insert(&user.name, Some(name));
            pending.push_back(&user.name);
            if user.root {
                chains.push(std::iter::successors(Some(&*user.name), |it| towards[it]).collect());
            }
        }
    }
    chains
}
