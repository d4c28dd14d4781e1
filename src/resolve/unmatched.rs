//! Warnings for values of the manifest that match nothing, and so would have no effect.

use std::collections::BTreeSet;

use super::apt::Catalog;
use crate::apt::Dependency;
use crate::model::{Artifact, Lock, Manifest};
use crate::report::warn;
use crate::text::{nearest, quoted};
use crate::{path, sdk};

/// The end of a warning that offers the nearest names, if any are near.
fn suggestion<'a>(value: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(value, names, 3) {
        near if near.is_empty() => String::new(),
        near => format!("; did you mean {}?", quoted(near)),
    }
}

fn roots(manifest: &Manifest) -> impl Iterator<Item = Dependency> {
    manifest
        .packages
        .iter()
        .filter_map(|root| root.parse().ok())
}

/// Those that the lock alone shows.
pub fn warn_of_unused_values(lock: &Lock) {
    let Some(manifest) = &lock.manifest else {
        return;
    };
    for root in roots(manifest) {
        if (manifest.arches.iter()).all(|arch| root.for_arch(arch).is_none()) {
            warn(format_args!(
                "`{root}` in `packages` is for none of the manifest's `arches`, {}, so it is not locked",
                quoted(&manifest.arches)
            ));
        }
    }
    for arch in manifest
        .arches
        .iter()
        .filter(|_| !lock.artifacts.is_empty())
    {
        if !lock.artifacts.iter().any(|artifact| artifact.arch == *arch) {
            warn(format_args!(
                "`arches` has `{arch}`, but nothing is asked for on it"
            ));
        }
    }
    if manifest.packages.is_empty() && lock.debs().next().is_none() {
        for (key, is_empty) in [
            ("[[source]]", manifest.sources.is_empty()),
            ("exclude", manifest.exclude.is_empty()),
        ] {
            if !is_empty {
                warn(format_args!(
                    "`{key}` has no effect while `packages` is empty"
                ));
            }
        }
    }
    let targets = manifest
        .package
        .values()
        .flat_map(|table| table.patchelf.values());
    let used: BTreeSet<&String> = targets.flat_map(|target| &target.edits).collect();
    for name in manifest.edits.keys().filter(|name| !used.contains(name)) {
        warn(format_args!(
            "[edits.{name}] has no effect: no `patchelf` table lists it under `edits`"
        ));
    }
    let prefixes = manifest
        .sources
        .iter()
        .filter_map(|source| source.strip_prefix.as_ref());
    for prefix in prefixes.collect::<BTreeSet<_>>() {
        check_source_prefix(lock, prefix);
    }
}

/// A source's prefix need not suit each of its packages, but it should suit one.
fn check_source_prefix(lock: &Lock, prefix: &str) {
    let inherits = |package: &&Artifact| {
        package
            .source_prefix
            .as_ref()
            .unwrap_or(&package.strip_prefix)
            == prefix
    };
    let paths: Vec<&String> = (lock.debs().filter(inherits))
        .flat_map(|package| &package.contents)
        .flat_map(|contents| {
            let libraries = contents.libraries.iter().map(|library| &library.path);
            let programs = contents.programs.iter().map(|program| &program.path);
            libraries
                .chain(programs)
                .chain(&contents.headers)
                .chain(&contents.data)
        })
        .collect();
    if !paths.is_empty() && paths.iter().all(|file| path::below(prefix, file).is_none()) {
        let folders: BTreeSet<&str> = (paths.iter())
            .flat_map(|file| path::lineage(path::parent(file)))
            .collect();
        warn(format_args!(
            "no package of its [[source]] installs under the `strip_prefix` `{prefix}`{}",
            suggestion(prefix, folders)
        ));
    }
}

/// The alternatives and exclusions that name no package. A lone root that does is an error already.
pub fn warn_of_unknown_names(manifest: &Manifest, catalog: &Catalog, locked: &[Artifact]) {
    let exists = |name: &str| {
        catalog.knows(name)
            || catalog
                .all_names()
                .any(|package| sdk::stands_for(name, package))
    };
    for root in roots(manifest).filter(|root| root.alternatives.len() > 1) {
        for relation in &root.alternatives {
            let name = &relation.name;
            if manifest.arches.iter().any(|arch| relation.applies_to(arch)) && !exists(name) {
                let near = suggestion(name, catalog.all_names());
                warn(format_args!(
                    "no source has `{name}`, of `{root}` in `packages`{near}"
                ));
            }
        }
    }
    let mut unknown: Vec<&String> = manifest.exclude.iter().collect();
    unknown.retain(|entry| !catalog.knows(entry));
    if unknown.is_empty() {
        return;
    }
    // It is useful to exclude what a package needs and no source has.
    let needed: BTreeSet<String> = (locked.iter())
        .filter_map(|package| {
            (catalog.depends(&package.arch, &package.name, &package.version.parse().ok()?)).ok()
        })
        .flatten()
        .flat_map(|dependency| dependency.alternatives)
        .map(|relation| relation.name)
        .collect();
    let names = || needed.iter().map(String::as_str).chain(catalog.all_names());
    for entry in unknown.into_iter().filter(|entry| !needed.contains(*entry)) {
        let matches = |glob: glob::Pattern| names().any(|name| glob.matches(name));
        if !glob::Pattern::new(entry).is_ok_and(matches) && !exists(entry) {
            let near = suggestion(&entry.replace(['*', '?'], ""), names());
            warn(format_args!(
                "`{entry}` in `exclude` matches no package{near}"
            ));
        }
    }
}
