//! How the hub's BUILD files refer to rules, to package repositories and to CPUs.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::bazel::build_file::{Target, Value};
use crate::bazel::package::{HEADER_FILES, default_target};
use crate::bazel::package_repository;
use crate::bazel::unpack::in_repository;
use crate::elf::Edits;
use crate::gpu::Gfx;
use crate::model::Arch;

const UNAVAILABLE: &str = "unavailable";

/// The repositories' names, each as the start of a label, are the canonical ones.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Labels {
    /// The name that users know the hub by.
    pub hub: String,
    /// The name of the hub's folder in Bazel's output and in runfiles.
    pub canonical_hub: String,
    pub rules_accel: String,
    pub rules_cc: String,
    pub rules_python: String,
    pub platforms: String,
}

impl Labels {
    /// A call of a rule from a file in `bazel/private`.
    pub fn rule(&self, file: &str, kind: &'static str, name: &str) -> Target {
        Target::loaded(
            &format!("{}//bazel/private:{file}", self.rules_accel),
            kind,
            name,
        )
    }

    pub fn cc_library(&self, name: &str) -> Target {
        Target::loaded(
            &format!("{}//cc:cc_library.bzl", self.rules_cc),
            "cc_library",
            name,
        )
    }

    /// A `cc_library` of the packages' headers. `layering_check` lets a target include only what its direct
    /// dependencies list, so this lists the files too.
    pub fn header_library(&self, name: &str, packages: &BTreeSet<&str>, arch: &str) -> Target {
        (self.cc_library(name))
            .attr("deps", self.default_targets(packages, arch, "headers"))
            .attr(
                "textual_hdrs",
                self.default_targets(packages, arch, HEADER_FILES),
            )
    }

    /// The label of one default target in each of the packages.
    pub fn default_targets(
        &self,
        packages: &BTreeSet<&str>,
        arch: &str,
        name: &str,
    ) -> Vec<String> {
        let label = |package: &&str| self.in_package(package, arch, &default_target(name));
        packages.iter().map(label).collect()
    }

    /// A target that fails any build which depends on it.
    pub fn unavailable(&self, name: &str, message: &str) -> Target {
        self.rule("unavailable.bzl", UNAVAILABLE, name)
            .attr("message", message)
    }

    pub fn patchelf(
        &self,
        name: &str,
        src: impl Into<Value>,
        (edits, gpus): (Edits, Vec<Gfx>),
    ) -> Target {
        // To the rule, an empty attribute is one that was not set.
        let kind = match edits.set_rpath.as_deref() {
            Some("") => "patchelf_without_rpath",
            _ => "patchelf",
        };
        (self.rule("patchelf.bzl", kind, name).attr("src", src)).edits(edits, &gpus)
    }

    pub fn in_package(&self, package: &str, arch: &str, target: &str) -> String {
        format!(
            "@{}//:{}",
            package_repository(&self.hub, package, arch),
            in_repository(target)
        )
    }

    /// The constraint that selects a Debian arch.
    pub fn cpu(&self, arch: &str) -> String {
        let cpu = Arch::named(arch).bazel;
        format!("{}//cpu:{cpu}", self.platforms)
    }

    /// Makes one target of each name from the arches' own targets.
    pub fn per_cpu(&self, mut arches: Vec<(&str, Vec<Target>)>) -> Vec<Target> {
        let no_match = format!(
            "@{} has not locked this for the target platform's CPU. Add its arch to `arches`.",
            self.hub
        );
        arches.retain(|(arch, _)| !Arch::named(arch).bazel.is_empty());
        // One name is one rule. Where only some arches can have the target, `no_match` speaks for the rest.
        let available: BTreeSet<String> = (arches.iter().flat_map(|(_, targets)| targets))
            .filter(|target| target.kind != UNAVAILABLE)
            .map(|target| target.name().to_owned())
            .collect();
        let branches = arches.into_iter().map(|(arch, mut targets)| {
            targets.retain(|it| it.kind != UNAVAILABLE || !available.contains(it.name()));
            (self.cpu(arch), targets)
        });
        Target::merge(
            branches,
            &["actual", "also_fetch", "deps", "runtime", "src", "srcs"],
            &no_match,
        )
    }
}

impl Target {
    /// Sets the attributes that `EDIT_ATTRS` of `bazel/private/patchelf.bzl` declares.
    pub fn edits(self, edits: Edits, gpus: &[Gfx]) -> Self {
        self.attr("soname", edits.soname.unwrap_or_default())
            .attr("add_needed", edits.add_needed)
            .attr("remove_needed", edits.remove_needed)
            .attr("replace_needed", edits.replace_needed)
            .attr("set_rpath", edits.set_rpath.unwrap_or_default())
            .attr("add_rpath", edits.add_rpath)
            .attr("remove_rpath", edits.remove_rpath)
            .attr("rename_dynamic_symbols", edits.rename_dynamic_symbols)
            .attr("gfx", Value::list(gpus.iter().map(|gpu| gpu.name())))
            .attr("clear_execstack", edits.clear_execstack)
            .attr("strict", edits.strict)
    }
}
