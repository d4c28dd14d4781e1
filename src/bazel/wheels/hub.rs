//! The hub's `//<wheel>` folders.

use std::collections::{BTreeMap, BTreeSet};

use crate::bazel::build_file::{Target, Value};
use crate::bazel::hub::{Folders, Labels};
use crate::model::manifest::Manifest;
use crate::model::manifest::targets::{Package, sibling};
use crate::model::manifest::wheels::{WHEEL_TARGET, WheelRole};
use crate::model::{Arch, Artifact, Lock, WheelFile};

/// Mirrors bazel/private/locked_wheels.bzl.
fn file_label(labels: &Labels, filename: &str) -> String {
    let stem = filename.trim_end_matches(".whl").replace(['+', '!'], "_");
    format!("@{}_{stem}//:{filename}", labels.hub)
}

/// Matches an arch and, if one is given, a Python version as the lock writes it.
fn condition(labels: &Labels, arch: &str, python: Option<&str>) -> Target {
    let flag = |name| format!("{}//python/config_settings:{name}", labels.rules_python);
    let mut flags = BTreeMap::new();
    if let Some(python) = python {
        let version = python.trim_end_matches("-ft");
        let free_threaded = if version == python { "no" } else { "yes" };
        flags.insert(flag("python_version_major_minor"), version.to_owned());
        flags.insert(flag("py_freethreaded"), free_threaded.to_owned());
    }
    Target::native(
        "config_setting",
        &format!("_{arch}_{}", python.unwrap_or("any")),
    )
    .attr("constraint_values", vec![labels.cpu(arch)])
    .attr("flag_values", flags)
}

/// The alias that selects among a project's files, after the conditions that it selects on.
fn selection(labels: &Labels, name: &str, files: &[(&Artifact, &WheelFile)]) -> Vec<Target> {
    let (mut targets, mut branches, mut served) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    for (Artifact { arch, .. }, file) in files
        .iter()
        .filter(|(wheel, _)| !Arch::named(&wheel.arch).bazel.is_empty())
    {
        let every = file.pythons.is_empty().then_some(None);
        for python in file
            .pythons
            .iter()
            .map(|python| Some(python.as_str()))
            .chain(every)
        {
            let condition = condition(labels, arch, python);
            let label = file_label(labels, &file.filename);
            branches.insert(format!(":{}", condition.name()), label.into());
            served
                .insert(python.map_or(arch.clone(), |python| format!("Python {python} on {arch}")));
            targets.push(condition);
        }
    }
    let no_match = format!(
        "@{} has locked {name} only for {}. Add to its `python` or to `arches` in the manifest.",
        labels.hub,
        Vec::from_iter(served).join(", ")
    );
    let alias = Target::native("alias", WHEEL_TARGET);
    targets.push(alias.attr("actual", Value::Select(branches, no_match)));
    targets
}

/// The targets that `[package.NAME]` declares, and the files from inside the wheel that they name.
fn declared(labels: &Labels, manifest: &Manifest, name: &str) -> Vec<Target> {
    let table = manifest.package.get(name).cloned().unwrap_or_default();
    let mut files = BTreeMap::new();
    let mut label = |entry: &String| {
        if sibling(entry).is_some() {
            return entry.clone();
        }
        let count = files.len();
        let number = *files.entry(entry.clone()).or_insert(count);
        format!(":_file{number}")
    };
    let mut targets = Vec::new();
    for (name, patchelf) in &table.patchelf {
        let edits = patchelf.merged(&manifest.edits);
        targets.push(labels.patchelf(name, label(&patchelf.src), edits));
    }
    for (name, group) in &table.filegroup {
        let srcs: BTreeSet<String> = group.srcs.iter().map(&mut label).collect();
        targets.push(Target::native("filegroup", name).attr("srcs", Value::list(srcs)));
    }
    targets.extend(files.into_iter().map(|(path, number)| {
        let file = labels.rule("py_import.bzl", "wheel_file", &format!("_file{number}"));
        file.attr("path", path)
            .attr("wheel", format!(":{WHEEL_TARGET}"))
    }));
    targets
}

/// One folder for each locked project.
pub fn hub_packages(labels: &Labels, manifest: &Manifest, lock: &Lock) -> Folders {
    let mut projects: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (wheel, file) in lock.wheels() {
        projects.entry(&wheel.name).or_default().push((wheel, file));
    }
    let folder = |(name, files): (&str, Vec<_>)| {
        let mut targets = selection(labels, name, &files);
        let mut import = labels.rule("py_import.bzl", "py_import", name);
        if manifest.role_of(name) == Some(WheelRole::Uses) {
            import = import.attr("runtime", "//:runtime");
        }
        targets.push(import.attr("wheel", format!(":{WHEEL_TARGET}")));
        targets.extend(declared(labels, manifest, name));
        (name.to_owned(), targets)
    };
    projects.into_iter().map(folder).collect()
}

/// By wheel, the names of the targets that any of these manifests would give it.
pub fn hub_names(manifests: [&Manifest; 2]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut folders: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for manifest in manifests {
        for wheel in &manifest.wheels {
            let declared = manifest
                .package
                .get(&wheel.name)
                .into_iter()
                .flat_map(Package::names);
            let names = folders.entry(&wheel.name).or_default();
            names.extend(declared.chain([&wheel.name, WHEEL_TARGET]));
        }
    }
    folders
}
