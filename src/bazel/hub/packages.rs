//! The hub's `//<package>` folders.

use std::collections::{BTreeMap, BTreeSet};

use super::Labels;
use crate::bazel::build_file::{Target, Value};
use crate::bazel::package::{declared_target, default_target};
use crate::model::manifest::targets::{DEFAULT_TARGETS, sibling};
use crate::model::{Lock, Manifest};

/// The names of a package's targets. A declared one takes a default one's place.
pub fn names<'a>(manifest: &'a Manifest, package: &'a str) -> BTreeSet<&'a str> {
    let declared = manifest
        .package
        .get(package)
        .into_iter()
        .flat_map(|table| table.names());
    declared.chain(DEFAULT_TARGETS).chain([package]).collect()
}

/// The lock's manifest, with each `[package.NAME]` table under the name of its locked package.
pub fn manifest_with_full_names(lock: &Lock) -> Manifest {
    let mut manifest = lock.manifest.clone().unwrap_or_default();
    for package in lock.debs() {
        let short = package.table.as_ref();
        if let Some(table) = short.and_then(|short| manifest.package.remove(short)) {
            manifest.package.insert(package.name.clone(), table);
        }
    }
    manifest
}

/// The folder that offers a package's targets under a short form of its name.
pub fn aliases(manifest: &Manifest, short: &str, full: &str) -> Vec<Target> {
    let mut actual = BTreeMap::from([(short, full)]);
    actual.extend(names(manifest, full).into_iter().map(|name| (name, name)));
    let alias =
        |(name, actual)| Target::native("alias", name).attr("actual", format!("//{full}:{actual}"));
    actual.into_iter().map(alias).collect()
}

/// A package's targets on one arch.
pub fn targets(labels: &Labels, manifest: &Manifest, package: &str, arch: &str) -> Vec<Target> {
    let table = manifest.package.get(package).cloned().unwrap_or_default();
    let target = |name: &str| {
        let alias = |actual: &str| {
            Target::native("alias", name).attr("actual", labels.in_package(package, arch, actual))
        };
        let own_files = labels.in_package(package, arch, &declared_target(name));
        if let Some(group) = table.filegroup.get(name) {
            let siblings = group.srcs.iter().filter(|entry| sibling(entry).is_some());
            let srcs: BTreeSet<&String> = siblings.chain([&own_files]).collect();
            Target::native("filegroup", name).attr("srcs", Value::list(srcs))
        } else if let Some(patchelf) = table.patchelf.get(name) {
            let src = sibling(&patchelf.src).map_or(&own_files, |_| &patchelf.src);
            labels.patchelf(name, src.as_str(), patchelf.merged(&manifest.edits))
        } else if table.cc_library.contains_key(name) {
            alias(&declared_target(name))
        } else if DEFAULT_TARGETS.contains(&name) {
            alias(&default_target(name))
        } else {
            alias(&default_target("files"))
        }
    };
    names(manifest, package).into_iter().map(target).collect()
}
