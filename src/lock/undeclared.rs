//! Libraries that the device compiler's programs link, and that its packages do not depend on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Stage, finder};
use crate::hip::sources::CompilerSources;
use crate::model::Role;
use crate::model::{Artifact, Lock};
use crate::{report, text};

/// By arch, further packages to lock for the compiler.
pub type ForCompiler = BTreeMap<String, BTreeSet<String>>;

fn of_arch<'a>(lock: &'a Lock, arch: &str) -> Vec<&'a Artifact> {
    lock.debs().filter(|package| package.arch == arch).collect()
}

/// The packages that the last lock's compiler took libraries from, if `solved` has the same compiler.
pub fn of_last_lock(old: &Lock, arch: &str, solved: &[Artifact]) -> BTreeSet<String> {
    let is_unchanged = |part: &Artifact| {
        old.package(&part.name, arch)
            .is_some_and(|old| old.sha256 == part.sha256)
    };
    if !solved
        .iter()
        .filter(|package| package.compiler)
        .all(is_unchanged)
    {
        return BTreeSet::new();
    }
    let names = CompilerSources::new(&of_arch(old, arch))
        .packages
        .into_iter();
    names
        .filter(|name| {
            old.package(name, arch)
                .is_some_and(|old| old.role == Role::BuildOnly)
        })
        .collect()
}

/// Finds packages for what the compiler of a scanned lock lacks. Returns whether `found` has grown.
pub fn find(stage: &Stage, lock: &Lock, found: &mut ForCompiler) -> Result<bool> {
    let (mut has_grown, mut warnings) = (false, Vec::new());
    for arch in &stage.manifest.arches {
        let missing = CompilerSources::new(&of_arch(lock, arch)).missing;
        let missing = missing.iter().map(String::as_str);
        let missing =
            Vec::from_iter(missing.filter(|name| !crate::runtime::host::is_system_library(name)));
        if missing.is_empty() {
            continue;
        }
        let packages = finder::best_packages(stage, arch, &missing)?;
        let known = found.entry(arch.clone()).or_default();
        for package in packages {
            has_grown |= known.insert(package);
        }
        warnings.push(format!(
            "the compiler for {arch} links {}, which no package that can be locked has; check `exclude`, or add a [[source]]",
            text::quoted(missing)
        ));
    }
    if !has_grown {
        warnings.iter().for_each(report::warn);
    }
    Ok(has_grown)
}
