//! A hub's `:hip_toolchain` and `:compile_commands`.
//!
//! Bazel reads the first in every build once it is registered, so it only names the real
//! toolchain. That is in a folder of its own, which only a HIP target makes Bazel load.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Folders, Labels};
use crate::bazel::build_file::{Target, Value};
use crate::hip::sources::CompilerSources;
use crate::hip::{HEADERS, RUNTIME_LIBRARY};
use crate::model::contents::{Contents, stem};
use crate::model::{Arch, Artifact, Lock};
use crate::report::{self, with_hint};
use crate::{file, text};

const TOOLCHAIN: &str = "hip_toolchain";
const COMPILE_COMMANDS: &str = "compile_commands";
const ANY_CPU: &str = "_hip_cpu";
/// Mirrors `bazel/private/hip_compiler.bzl`.
const FOLDER: &str = "_hip";
const REAL: &str = "toolchain";

/// The name of the hub's target for the HIP runtime. Of two versions, it is the later.
fn runtime_target(top: &[Target]) -> Option<&str> {
    let library = stem(RUNTIME_LIBRARY);
    let is_runtime =
        |name: &&str| library.strip_prefix("lib") == Some(name) || stem(name) == library;
    top.iter().map(Target::name).filter(is_runtime).max()
}

fn arch_targets(labels: &Labels, lock: &Lock, arch: &str) -> Result<Vec<Target>> {
    let packages: Vec<&Artifact> = lock.debs().filter(|package| package.arch == arch).collect();
    let plan = serde_json::to_vec(&CompilerSources::new(&packages))?;
    file::replace(&Path::new(FOLDER).join(format!("{arch}.json")), &plan)?;
    let with_headers = packages.iter().filter(|package| {
        let mut data = package.contents.iter().flat_map(|contents| &contents.data);
        package.compiler && data.any(|folder| folder.ends_with(HEADERS))
    });
    let with_headers = with_headers.map(|package| package.name.as_str()).collect();
    let compiler = format!("@{}__hip_compiler_{arch}//:compiler", labels.hub);
    Ok(vec![
        Target::native("alias", "compiler").attr("actual", compiler),
        labels.header_library("headers", &with_headers, arch),
    ])
}

/// The packages whose kernels the runtime has only for the manifest's GPUs.
fn pruned_packages(lock: &Lock) -> BTreeSet<&str> {
    let prunes = (lock.manifest.iter()).any(|manifest| !manifest.prune_to().is_empty());
    let has_kernels = |contents: &Contents| {
        let embeds = (contents.libraries.iter()).any(|library| !library.demands.gpus.is_empty());
        embeds || !contents.kernels.is_empty()
    };
    (lock.suppliers())
        .filter(|package| prunes && package.contents.as_ref().is_some_and(has_kernels))
        .map(|package| package.name.as_str())
        .collect()
}

/// A condition that holds on each of the arches' CPUs, and one condition for each of them.
fn any_cpu(labels: &Labels, arches: &BTreeSet<&str>) -> Vec<Target> {
    let (mut targets, mut branches) = (Vec::new(), Vec::new());
    for arch in (arches.iter()).filter(|arch| !Arch::named(arch).bazel.is_empty()) {
        let name = format!("{ANY_CPU}/{arch}");
        let setting = Target::native("config_setting", &name);
        targets.push(setting.attr("constraint_values", vec![labels.cpu(arch)]));
        branches.push((labels.cpu(arch), format!(":{name}").into()));
    }
    // On any other CPU, none of them holds.
    let other =
        (branches.first()).map(|(_, name)| ("//conditions:default".into(), Value::clone(name)));
    branches.extend(other);
    let actual = Value::Select(branches.into_iter().collect(), String::new());
    targets.push(Target::native("alias", ANY_CPU).attr("actual", actual));
    targets
}

/// The targets of [`FOLDER`]. An error is for `:hip_toolchain`'s users to see.
fn real_targets(
    labels: &Labels,
    lock: &Lock,
    arches: &BTreeSet<&str>,
    top: &[Target],
) -> Result<Vec<Target>> {
    let relock = format!("run `bazel run @{}//:lock`", labels.hub);
    if arches.is_empty() {
        return Err(with_hint(
            format!("@{} has no HIP compiler", labels.hub),
            format!("set `compiler = true` under [rocm] in its manifest, and {relock}"),
        ));
    }
    if lock.debs().any(|package| package.contents.is_none()) {
        return Err(with_hint(
            "the lock does not say which files the compiler's packages have",
            relock,
        ));
    }
    let runtime = runtime_target(top).ok_or_else(|| {
        with_hint(
            format!(
                "@{} has no {} for kernels to be linked to",
                labels.hub,
                text::quoted([RUNTIME_LIBRARY])
            ),
            format!(
                "take the HIP runtime out of the manifest's `exclude` and `host`, and {relock}"
            ),
        )
    })?;
    let per_arch = (arches.iter()).map(|arch| Ok((*arch, arch_targets(labels, lock, arch)?)));
    let per_arch = per_arch
        .collect::<Result<_>>()
        .context("cannot describe the compiler")?;
    let mut targets = labels.per_cpu(per_arch);
    let rocm = lock.manifest.iter().flat_map(|manifest| &manifest.rocm);
    targets.push(
        (labels.rule("hip_toolchain.bzl", "hip_toolchain", REAL))
            .attr("compiler", ":compiler")
            .attr("deps", vec![":headers".to_owned(), format!("//:{runtime}")])
            .attr(
                "gfx",
                Value::list(rocm.flat_map(|rocm| &rocm.gfx).map(|gpu| gpu.name())),
            )
            .attr("hub", labels.hub.as_str())
            .attr("pruned", Value::list(pruned_packages(lock))),
    );
    Ok(targets)
}

/// Adds the toolchain to a hub's other targets. Where the lock is unusable, `lock` is the reason:
/// the toolchain must exist then too, or a workspace that registers it could not run `:lock`.
pub fn add_toolchain(labels: &Labels, lock: Result<&Lock, &str>, folders: &mut Folders) {
    let parts = lock
        .iter()
        .flat_map(|lock| lock.debs())
        .filter(|package| package.compiler);
    let arches: BTreeSet<&str> = parts.map(|package| package.arch.as_str()).collect();
    let top = folders.entry(String::new()).or_default();
    let real = lock.map_err(str::to_owned).and_then(|lock| {
        real_targets(labels, lock, &arches, top).map_err(|fault| report::explain(&fault))
    });
    // A library that happens to have one of these names keeps it, as it did before there was a toolchain.
    let is_free = |name| top.iter().all(|target| target.name() != name);
    let (has_commands, has_toolchain) = (is_free(COMPILE_COMMANDS), is_free(TOOLCHAIN));
    if has_commands {
        let launcher = labels.rule(
            "hip_commands.bzl",
            "compile_commands_launcher",
            COMPILE_COMMANDS,
        );
        top.push(launcher.attr("tags", Value::list(["manual"])));
    }
    if !has_toolchain {
        return;
    }
    let mut toolchain = Target::native("toolchain", TOOLCHAIN);
    if real.is_ok() {
        let linux = format!("{}//os:linux", labels.platforms);
        // One target can ask for one CPU. With several, the compiler is chosen by the executor's.
        let only = arches.first().filter(|_| arches.len() == 1);
        let of_executor = [linux.clone()]
            .into_iter()
            .chain(only.map(|arch| labels.cpu(arch)));
        toolchain = toolchain
            .attr("exec_compatible_with", Value::list(of_executor))
            .attr("target_compatible_with", vec![linux])
            .attr("target_settings", vec![format!(":{ANY_CPU}")]);
        top.extend(any_cpu(labels, &arches));
    }
    top.push(
        toolchain
            .attr("toolchain", format!("//{FOLDER}:{REAL}"))
            .attr(
                "toolchain_type",
                format!("{}//bazel:hip_toolchain_type", labels.rules_accel),
            ),
    );
    let real = real.unwrap_or_else(|reason| vec![labels.unavailable(REAL, &reason)]);
    let manual = real
        .into_iter()
        .map(|target| target.attr("tags", Value::list(["manual"])));
    folders.insert(FOLDER.to_owned(), manual.collect());
}
