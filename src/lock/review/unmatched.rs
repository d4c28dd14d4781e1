//! Warnings for values of the manifest that match nothing, and so would have no effect.

use std::collections::BTreeSet;

use crate::apt::Dependency;
use crate::model::Contents;
use crate::model::Rules;
use crate::model::contents::stem;
use crate::model::rules::{Dlopen, StemPattern};
use crate::model::{Artifact, Lock, Manifest};
use crate::report::warn;
use crate::repository::AptCatalog;
use crate::runtime::host::{Host, is_system_library};
use crate::runtime::layout;
use crate::text::{did_you_mean, nearest, quoted};
use crate::{path, sdk};

/// The end of a warning that offers the nearest names, if any are near.
fn suggestion<'a>(value: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    did_you_mean(value, names).map_or_else(String::new, |guess| format!("; {guess}"))
}

fn roots(manifest: &Manifest) -> impl Iterator<Item = Dependency> {
    manifest
        .packages
        .iter()
        .filter_map(|root| root.parse().ok())
}

/// Warns of the unused values that the lock shows with no index.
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
        .flat_map(Contents::paths)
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
pub fn warn_of_unknown_names(manifest: &Manifest, catalog: &AptCatalog, locked: &[Artifact]) {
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

/// Every library's name that the locked packages have or need.
fn known_libraries(lock: &Lock) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for contents in lock.suppliers().flat_map(|artifact| &artifact.contents) {
        let needed = contents
            .libraries
            .iter()
            .flat_map(|library| &library.needed);
        let needed = needed.chain(contents.programs.iter().flat_map(|program| &program.needed));
        let own = contents
            .libraries
            .iter()
            .map(|library| &library.soname.0)
            .chain(contents.links.keys());
        names.extend(needed.chain(own).map(String::as_str));
        names.extend(
            contents
                .damaged
                .iter()
                .map(|path| crate::path::base_name(path)),
        );
    }
    names
}

/// The entries of `host` that match no library, each with the locked one that it is probably a typo for.
pub fn unmatched_host_entries<'a>(
    lock: &'a Lock,
    rules: &Rules,
) -> Vec<(&'a String, Option<&'a str>)> {
    let known = known_libraries(lock);
    let opened = || rules.dlopen.iter().flat_map(Dlopen::opened);
    let entries = lock
        .manifest
        .iter()
        .flat_map(|manifest| &manifest.runtime.host);
    let unmatched = entries.filter(|entry| {
        let host = Host {
            added: vec![entry.to_string()],
            ..Host::default()
        };
        let matches = |name: &&str| !is_system_library(name) && host.supplies(name);
        !is_system_library(entry)
            && !known.iter().any(matches)
            && !opened().any(|(pattern, _)| pattern.matches(entry))
    });
    let bare = |name: &str| {
        stem(name)
            .to_lowercase()
            .trim_start_matches("lib")
            .to_owned()
    };
    let meant = |entry: &str| {
        let mut near = nearest(entry, known.iter().copied(), 5)
            .into_iter()
            .chain(known.iter().copied());
        // One letter tells short names apart, as it does `libnl` and `libml`.
        near.find(|name| {
            strsim::damerau_levenshtein(&bare(name), &bare(entry))
                <= usize::from(bare(name).len() > 2)
        })
    };
    unmatched.map(|entry| (entry, meant(entry))).collect()
}

/// Values that match nothing in the lock. They may still apply to the files of a `runtime_bundle`.
pub fn unmatched_settings(lock: &Lock, rules: &Rules) -> Vec<String> {
    let Some(manifest) = &lock.manifest else {
        return Vec::new();
    };
    let contents = || lock.suppliers().flat_map(|artifact| &artifact.contents);
    let programs = contents()
        .flat_map(|contents| &contents.programs)
        .map(|program| crate::path::base_name(&program.path));
    let stems: BTreeSet<&str> = known_libraries(lock)
        .into_iter()
        .chain(programs)
        .map(stem)
        .collect();
    let mut warnings = Vec::new();
    let mut warn = |place: &str, value: &str, known: &BTreeSet<&str>| {
        let guess = suggestion(value, known.iter().copied());
        warnings.push(format!(
            "`{value}` in {place} matches nothing in the lock{guess}"
        ));
    };
    for (entry, _) in unmatched_host_entries(lock, rules) {
        warn("`host` under [runtime]", entry, &known_libraries(lock));
    }
    let opened = manifest.runtime.dlopen.iter().flat_map(|rule| {
        rule.opened()
            .map(|(pattern, _)| &pattern.0)
            .chain([&rule.by])
    });
    let readers = manifest.runtime.data.iter().flat_map(|rule| &rule.by);
    for (place, name) in opened
        .map(|name| ("[[runtime.dlopen]]", name))
        .chain(readers.map(|name| ("[[runtime.data]]", name)))
    {
        let pattern = StemPattern(name.clone());
        if !stems.iter().any(|known| pattern.matches(known))
            && !Host::of(&manifest.runtime).supplies(&format!("{name}.so"))
        {
            warn(place, name, &stems);
        }
    }
    for ending in manifest.runtime.data.iter().flat_map(|rule| &rule.from) {
        if !contents()
            .flat_map(|contents| &contents.data)
            .any(|root| layout::ends_as(root, ending))
        {
            warn("`from` of [[runtime.data]]", ending, &BTreeSet::new());
        }
    }
    warnings
}
