//! What a lock already shows to be wrong with its runtime, so that nobody waits for a build to learn it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use super::host::{Host, is_system_library};
use super::{Catalog, Part, Plan, layout};
use crate::model::contents::{Demands, stem};
use crate::model::{Arch, Artifact, Contents, Lock, Rules};
use crate::text::{nearest, quoted};
use crate::{gpu, report};

/// The warnings for a scanned lock that has its manifest.
pub fn warnings(lock: &Lock, rules: &Rules) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    for arch in BTreeSet::from_iter(lock.suppliers().map(|artifact| &artifact.arch)) {
        let Some(catalog) =
            Catalog::new(lock, arch, rules).filter(|_| Arch::named(arch).cpu.is_some())
        else {
            continue;
        };
        warnings.extend(roots_outside_their_prefix(&catalog));
        match Plan::new(catalog, arch).and_then(|plan| Ok((plan.roots()?, plan))) {
            Ok((roots, plan)) => {
                let keys = plan.closure(roots, &BTreeSet::new());
                let parts: Vec<&Part> = plan
                    .parts()
                    .filter(|(key, _)| keys.contains(*key))
                    .map(|(_, part)| part)
                    .collect();
                warnings.extend(missing_kernels(&plan.catalog, &parts));
                warnings.extend(newer_glibc(arch, &parts));
            }
            Err(error) => drop(warnings.insert(format!(
                "the runtime for {arch} cannot be built: {}",
                report::explain(&error)
            ))),
        }
    }
    if lock.is_scanned() {
        warnings.extend(unmatched_settings(lock, rules));
    }
    warnings
}

fn linked<'a>(parts: &[&'a Part]) -> impl Iterator<Item = (&'a String, &'a Demands)> {
    parts.iter().filter_map(|part| match part {
        Part::Linked { path, demands, .. } => Some((path, *demands)),
        _ => None,
    })
}

fn roots_outside_their_prefix(catalog: &Catalog) -> Vec<String> {
    let warning = |(root, contents): (&Artifact, &Contents)| {
        let (name, prefix) = (&root.name, &root.strip_prefix);
        let folder = crate::path::parent(&contents.libraries.first()?.path);
        Some(format!(
            "the runtime has no library of `{name}`: its `strip_prefix` is `{prefix}`, and they are in folders such as `{folder}`"
        ))
    };
    catalog
        .roots_outside_their_prefix()
        .filter_map(warning)
        .collect()
}

fn missing_kernels(catalog: &Catalog, parts: &[&Part]) -> Vec<String> {
    // Each library or folder of kernels, with the targets that it has.
    let mut offers: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    for (path, demands) in linked(parts) {
        offers
            .entry(format!("`{path}`"))
            .or_default()
            .extend(&demands.gpus);
    }
    for part in parts {
        let Part::Data { path, sources, .. } = part else {
            continue;
        };
        let folders = sources
            .iter()
            .flat_map(|source| &catalog.packages[source.package].1.kernels);
        let rule = |root| layout::data_rule(catalog.rules, root);
        let own = folders
            .filter(|(root, _)| rule(root).is_some_and(|rule| rule.kernels && rule.to == *path));
        let packages = quoted(BTreeSet::from_iter(
            sources.iter().map(|source| source.package),
        ));
        // A package that is named for one GPU is one of several, which the solver has chosen among.
        if sources
            .iter()
            .all(|source| gpu::target_of(source.package).is_none())
        {
            offers
                .entry(format!("`{path}` of {packages}"))
                .or_default()
                .extend(own.flat_map(|(_, targets)| targets));
        }
    }
    let mut warnings = Vec::new();
    for (what, targets) in offers.iter().filter(|(_, targets)| !targets.is_empty()) {
        for gpu in catalog
            .gpus
            .iter()
            .filter(|gpu| !gpu::can_load(gpu, targets))
        {
            warnings.push(format!(
                "{what} has no kernels for {gpu}, only for {}",
                quoted(targets)
            ));
        }
    }
    warnings
}

/// The 36 of glibc 2.36, if this machine has glibc. The tool itself may be linked to another C library.
fn own_glibc_minor() -> Option<u32> {
    let output = Command::new("/usr/bin/getconf")
        .arg("GNU_LIBC_VERSION")
        .output()
        .ok()?;
    String::from_utf8_lossy(&output.stdout)
        .trim()
        .split('.')
        .nth(1)?
        .parse()
        .ok()
}

fn newer_glibc(arch: &str, parts: &[&Part]) -> Option<String> {
    let (path, demands) = linked(parts).max_by_key(|(_, demands)| demands.glibc_minor)?;
    let own = own_glibc_minor().filter(|_| Arch::named(arch).wheel == std::env::consts::ARCH)?;
    (demands.glibc_minor > own).then(|| format!(
"the runtime needs glibc 2.{} (for `{path}`), and this machine has 2.{own}; it builds here, but loads only on a newer system, or under `--run_under` with the hub's `:run`",
demands.glibc_minor
))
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
            .map(|library| &library.soname)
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

/// The entries of `host` that match no library, each with the locked one that it is a slip away from.
pub fn unmatched_host_entries<'a>(
    lock: &'a Lock,
    rules: &Rules,
) -> Vec<(&'a String, Option<&'a str>)> {
    let known = known_libraries(lock);
    let opened = || {
        rules
            .dlopen
            .iter()
            .flat_map(|rule| rule.needs.iter().chain(&rule.tries))
    };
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
            && !opened().any(|name| name == stem(entry))
    });
    let bare = |name: &str| {
        stem(name)
            .to_lowercase()
            .trim_start_matches("lib")
            .to_owned()
    };
    let slip = |entry: &str| {
        let mut near = nearest(entry, known.iter().copied(), 5)
            .into_iter()
            .chain(known.iter().copied());
        // One letter tells short names apart, as it does `libnl` and `libml`.
        near.find(|name| {
            strsim::damerau_levenshtein(&bare(name), &bare(entry))
                <= usize::from(bare(name).len() > 2)
        })
    };
    unmatched.map(|entry| (entry, slip(entry))).collect()
}

/// Values that match nothing in the lock. They may still apply to the files of a `runtime_bundle`.
fn unmatched_settings(lock: &Lock, rules: &Rules) -> Vec<String> {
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
    let mut warn = |place: &str, value: &str, near: Vec<&str>| {
        let guess = if near.is_empty() {
            String::new()
        } else {
            format!("; did you mean {}?", quoted(near))
        };
        warnings.push(format!(
            "`{value}` in {place} matches nothing in the lock{guess}"
        ));
    };
    for (entry, _) in unmatched_host_entries(lock, rules) {
        warn(
            "`host` under [runtime]",
            entry,
            nearest(entry, known_libraries(lock), 3),
        );
    }
    let opened = manifest
        .runtime
        .dlopen
        .iter()
        .flat_map(|rule| rule.needs.iter().chain(&rule.tries).chain([&rule.by]));
    let readers = manifest.runtime.data.iter().flat_map(|rule| &rule.by);
    for (place, name) in opened
        .map(|name| ("[[runtime.dlopen]]", name))
        .chain(readers.map(|name| ("[[runtime.data]]", name)))
    {
        let matches = |known: &&str| {
            name.strip_suffix('*')
                .map_or(known == name, |start| known.starts_with(start))
        };
        if !stems.iter().any(matches)
            && !Host::of(&manifest.runtime).supplies(&format!("{name}.so"))
        {
            warn(place, name, nearest(name, stems.iter().copied(), 3));
        }
    }
    for ending in manifest.runtime.data.iter().flat_map(|rule| &rule.from) {
        if !contents()
            .flat_map(|contents| &contents.data)
            .any(|root| layout::ends_as(root, ending))
        {
            warn("`from` of [[runtime.data]]", ending, Vec::new());
        }
    }
    warnings
}
