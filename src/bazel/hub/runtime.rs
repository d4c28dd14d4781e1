//! The hub's top folder: the runtime, its parts, and a C++ target for each library.

use std::collections::{BTreeMap, BTreeSet};

use std::path::Path;

use anyhow::Result;

use super::Labels;
use crate::bazel::build_file::{Target, Value};
use crate::bazel::package::HEADER_FILES;
use crate::elf::origin;
use crate::model::Lock;
use crate::model::contents::stem;
use crate::model::manifest::Manifest;
use crate::model::manifest::targets::is_plain_name;
use crate::path::base_name;
use crate::runtime::{PartKey, Plan, in_lib};

/// The targets that every hub has, besides `:lock`.
pub const FIXED_NAMES: [&str; 4] = ["check", "headers", "runtime", "runtime.dir"];
/// The packages' files that the runtime lacks, from which `runtime_bundle` may add.
const OPTIONAL_FILES: &str = "_optional";
/// The headers that every library's target brings.
const BASE_HEADER_FILES: &str = "_header_files";

pub const LOCK_COPY: &str = "_lock.json";
/// How many folders deep a linked program may be and still find the runtime.
const MAX_PROGRAM_DEPTH: usize = 12;
/// From this size on, a download takes seconds to unpack.
const LARGE_PACKAGE: u64 = 64 << 20;

/// The name of each library's C++ target: `libz.so.1` is `z`, unless that is taken or ambiguous.
pub fn library_names<'a>(sonames: &BTreeSet<&'a str>) -> BTreeMap<&'a str, &'a str> {
    let short = |soname: &'a str| {
        let taken =
            |name: &&str| *name == "lock" || FIXED_NAMES.contains(name) || !is_plain_name(name);
        stem(soname)
            .strip_prefix("lib")
            .filter(|name| !taken(name))
            .unwrap_or(stem(soname))
    };
    let mut uses: BTreeMap<&str, usize> = FIXED_NAMES.map(|name| (name, 1)).into();
    uses.insert("lock", 1);
    for soname in sonames {
        *uses.entry(short(soname)).or_default() += 1;
    }
    let name = |soname| {
        if uses[short(soname)] == 1 {
            short(soname)
        } else {
            soname
        }
    };
    sonames
        .iter()
        .map(|soname| (*soname, name(soname)))
        .collect()
}

/// Actions read this copy of the lock. It lacks the target tables, so editing those reruns none.
pub fn write_lock_copy(lock: &Lock) -> Result<()> {
    let mut lock = lock.clone();
    if let Some(manifest) = &mut lock.manifest {
        manifest.package.clear();
        manifest.edits.clear();
    }
    lock.save(Path::new(LOCK_COPY))
}

/// The targets that are the same on every arch.
pub fn shared_targets(labels: &Labels) -> [Target; 3] {
    // A library cannot know where the program that links it will be, so it offers every depth: in
    // Bazel's output tree, and in a runfiles tree, where the repositories are side by side. Bazel wants `$` doubled.
    let rpaths = (0..=MAX_PROGRAM_DEPTH).flat_map(|depth| {
        let (up, hub) = ("../".repeat(depth), &labels.canonical_hub);
        ["external", ".."].map(|side| {
            format!(
                "-Wl,-rpath,${}",
                origin::at(&format!("{up}{side}/{hub}/runtime/lib"))
            )
        })
    });
    // DT_RPATH, unlike DT_RUNPATH, comes before LD_LIBRARY_PATH.
    let flags = ["-Wl,--disable-new-dtags", "-Wl,--allow-shlib-undefined"].map(str::to_owned);
    [
        labels
            .cc_library("_rpath")
            .attr("linkopts", Value::list(flags.into_iter().chain(rpaths))),
        labels
            .rule("bundle.bzl", "runtime_bundle_test", "check")
            .attr("bundle", ":runtime"),
        labels
            .rule("runtime_info.bzl", "runtime_dir", "runtime.dir")
            .attr("runtime", ":runtime"),
    ]
}

/// Writes the targets of one arch.
pub struct Writer<'a> {
    pub labels: &'a Labels,
    pub manifest: &'a Manifest,
    pub plan: &'a Plan<'a>,
    pub arch: &'a str,
    /// The keys that `:runtime` starts from.
    pub roots: &'a Vec<PartKey>,
}

impl Writer<'_> {
    pub fn targets(&self, library_names: &BTreeMap<&str, &str>) -> Result<Vec<Target>> {
        let runtime = self.plan.closure(self.roots.clone(), &BTreeSet::new());
        let mut targets = Vec::new();
        let mut parts = BTreeMap::new();
        let mut optional = BTreeMap::new();
        let mut fetched = BTreeSet::new();
        for (key, part) in self.plan.parts() {
            let target = self.part(key, part)?;
            parts.insert(key, format!(":{}", target.name()));
            targets.push(target);
            if runtime.contains(key) {
                fetched.extend(part.sources().iter().map(|source| source.package));
            } else {
                optional.extend(self.sources(part));
            }
        }
        let whole = runtime.iter().map(|key| parts[key.as_str()].clone());
        targets.push(
            self.runtime("runtime", whole.collect())
                .attr("also_fetch", self.fetched_first(fetched))
                .attr(
                    "gfx",
                    Value::list(self.manifest.gpu_targets().iter().map(|gpu| gpu.name())),
                )
                .attr("skip_pruning", self.manifest.runtime.prune == Some(false))
                .attr("optional", format!(":{OPTIONAL_FILES}")),
        );
        targets.push(
            self.labels
                .rule("optional_files.bzl", "optional_files", OPTIONAL_FILES)
                .attr("srcs", optional),
        );
        let mut base_packages = self.plan.catalog.header_packages();
        targets.push(
            self.labels
                .header_library("headers", &base_packages, self.arch),
        );

        // What every library's and program's target carries, besides its own closure.
        let per_library = self.manifest.runtime.per_library;
        let present = if per_library {
            BTreeSet::new()
        } else {
            runtime
        };
        let mut closures = self.closures(&parts, &present);
        targets.append(&mut closures.targets);
        let (mut base, mut base_headers) = (vec![":runtime".to_owned()], ":headers");
        if per_library {
            base = self
                .plan
                .included()?
                .iter()
                .map(|key| closures.parts[key.as_str()].clone())
                .collect();
            base_packages = self
                .plan
                .catalog
                .header_packages_by_library()
                .remove(&None)
                .unwrap_or_default();
            targets.push(
                self.labels
                    .cc_library("_shared_headers")
                    .attr("deps", self.default_targets(&base_packages, "headers")),
            );
            base_headers = ":_shared_headers";
        }
        let base_files = self.default_targets(&base_packages, HEADER_FILES);
        targets.push(Target::native("filegroup", BASE_HEADER_FILES).attr("srcs", base_files));
        let share = |key: &str| match closures.parts.get(key) {
            Some(_) => format!(":_runtime/{key}"),
            None => ":runtime".to_owned(),
        };
        let runtime_of = |key: &str, targets: &mut Vec<Target>| {
            if let Some(closure) = closures.parts.get(key) {
                let deps = BTreeSet::from_iter(base.iter().chain([closure]).cloned());
                let runtime = self.runtime(&share(key)[1..], Vec::from_iter(deps));
                targets.push(runtime.attr("is_partial", per_library));
            }
            share(key)
        };

        let taken = BTreeSet::from_iter(
            library_names
                .values()
                .copied()
                .chain(FIXED_NAMES)
                .chain(["lock"]),
        );
        for path in &self.plan.programs {
            let name = Some(base_name(path))
                .filter(|name| !taken.contains(name))
                .unwrap_or(path);
            let program = self.labels.rule("program.bzl", "runtime_program", name);
            let program = program
                .attr("runtime", runtime_of(path, &mut targets))
                .attr("path", path.as_str());
            targets.push(program);
        }
        for soname in self.plan.catalog.linkable() {
            let key = in_lib(soname);
            let data = runtime_of(&key, &mut targets);
            let headers = closures
                .headers
                .get(key.as_str())
                .cloned()
                .into_iter()
                .chain([base_headers.to_owned()]);
            let header_files = (closures.header_files.get(key.as_str()).cloned())
                .into_iter()
                .chain([format!(":{BASE_HEADER_FILES}")]);
            let forwarded = self
                .labels
                .rule(
                    "forwarders.bzl",
                    "forwarded_library",
                    &format!("_import/{soname}"),
                )
                .attr("soname", soname)
                .attr("src", parts[key.as_str()].as_str());
            let library = &format!(":{}.library", forwarded.name());
            let deps = [format!(":{}", forwarded.name()), ":_rpath".into()];
            // Linking by path keeps the library in the runtime, where `$ORIGIN` finds the rest.
            let target = self
                .labels
                .cc_library(library_names[soname])
                .attr("additional_linker_inputs", Value::list([library]))
                .attr("data", vec![data])
                .attr("linkopts", vec![format!("$(location {library})")])
                .attr("deps", Value::list(deps.into_iter().chain(headers)))
                // As in `Labels::header_library`.
                .attr("textual_hdrs", Value::list(header_files));
            targets.extend([forwarded, target]);
        }
        let mut launchers = self.launchers(share);
        launchers.retain(|launcher| {
            let name = launcher.name();
            !taken.contains(name) && !self.plan.programs.contains(format!("bin/{name}").as_str())
        });
        targets.append(&mut launchers);
        Ok(targets)
    }

    /// Targets of the packages that `:runtime` names itself, which Bazel then fetches before those
    /// that it finds through the parts. `fetched` are the latter.
    fn fetched_first(&self, mut fetched: BTreeSet<&str>) -> Vec<String> {
        let catalog = &self.plan.catalog;
        // Bazel fetches one package for each core, and a large one that started last would run alone.
        fetched.retain(|name| {
            (catalog.packages.get(name))
                .is_some_and(|(package, _)| package.size >= Some(LARGE_PACKAGE))
        });
        // Only unpacking shows whether such a prefix is meant or mistyped, and then it fails with the nearest ones.
        let suspects = catalog.roots_outside_their_prefix();
        let suspects = suspects.map(|(root, _)| root.name.as_str());
        self.default_targets(&suspects.chain(fetched).collect(), "libs")
    }

    pub(super) fn default_targets(&self, packages: &BTreeSet<&str>, name: &str) -> Vec<String> {
        self.labels.default_targets(packages, self.arch, name)
    }

    fn runtime(&self, name: &str, deps: Vec<String>) -> Target {
        self.labels
            .rule("bundle.bzl", "hub_runtime", name)
            .attr("arch", self.arch)
            .attr("hub", self.labels.hub.as_str())
            .attr(
                "skip_check",
                self.manifest.runtime.check_on_build == Some(false),
            )
            .attr("lock", LOCK_COPY)
            .attr("deps", deps)
    }
}
