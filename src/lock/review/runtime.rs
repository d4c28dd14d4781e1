//! What a lock already shows to be wrong with its runtime, so that nobody waits for a build to learn it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::model::contents::Demands;
use crate::model::{Arch, Artifact, Contents, Lock, Rules};
use crate::runtime::{Catalog, Part, Plan, layout};
use crate::text::quoted;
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
        for gpu in catalog.gpus.iter().filter(|gpu| !gpu.runs_any(targets)) {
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
