//! The hub's top folder: the runtime, its parts, and a C++ target for each library.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::Labels;
use crate::bazel::build_file::{Target, Value};
use crate::bazel::package::{data_target, default_target};
use crate::model::Lock;
use crate::model::contents::stem;
use crate::model::manifest::Manifest;
use crate::model::manifest::targets::is_plain_name;
use crate::path::base_name;
use crate::runtime::{PackagePath, Part, Plan};

/// The targets that every hub has, besides `:lock`.
pub const FIXED_NAMES: [&str; 4] = ["check", "headers", "runtime", "runtime.dir"];
/// The packages' files that the runtime lacks, from which `runtime_bundle` may add.
pub const OPTIONAL_FILES: &str = "_optional";

const LOCK_COPY: &str = "_lock.json";
/// How many folders deep a linked program may be and still find the runtime.
const MAX_PROGRAM_DEPTH: usize = 12;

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
    // Bazel's output tree, and in a runfiles tree, where the repositories are side by side.
    let rpaths = (0..=MAX_PROGRAM_DEPTH).flat_map(|depth| {
        let (up, hub) = ("../".repeat(depth), &labels.canonical_hub);
        ["external", ".."].map(|side| format!("-Wl,-rpath,$$ORIGIN/{up}{side}/{hub}/runtime/lib"))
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
    pub roots: &'a Vec<String>,
}

impl Writer<'_> {
    pub fn targets(&self, library_names: &BTreeMap<&str, &str>) -> Result<Vec<Target>> {
        let runtime = self.plan.closure(self.roots.clone(), &BTreeSet::new());
        let mut targets = Vec::new();
        let mut parts = BTreeMap::new();
        let mut optional = BTreeSet::new();
        for (key, part) in self.plan.parts() {
            let (target, sources) = self.part(key, part)?;
            parts.insert(key, format!(":{}", target.name()));
            targets.push(target);
            if !runtime.contains(key) {
                optional.extend(sources);
            }
        }
        let parts_of =
            |keys: &BTreeSet<String>| keys.iter().map(|key| parts[key.as_str()].clone()).collect();

        targets.push(self.bundle("runtime", parts_of(&runtime)));
        targets
            .push(Target::native("filegroup", OPTIONAL_FILES).attr("srcs", Value::list(optional)));
        let headers = self.plan.catalog.header_packages().into_iter();
        let headers = headers.map(|name| {
            self.labels
                .in_package(name, self.arch, &default_target("headers"))
        });
        targets.push(
            self.labels
                .cc_library("headers")
                .attr("deps", Value::list(headers)),
        );

        for (soname, key) in self.plan.linkable() {
            let further = self.plan.closure(vec![key.clone()], &runtime);
            let mut data = ":runtime".to_owned();
            if !further.is_empty() {
                let name = format!("_runtime/{soname}");
                targets.push(self.bundle(&name, [vec![data], parts_of(&further)].concat()));
                data = format!(":{name}");
            }
            let library = &parts[key.as_str()];
            let forwarded = self
                .labels
                .rule(
                    "forwarders.bzl",
                    "forwarded_library",
                    &format!("_import/{soname}"),
                )
                .attr("soname", soname)
                .attr("src", library.as_str());
            let deps = [
                format!(":{}", forwarded.name()),
                ":_rpath".into(),
                ":headers".into(),
            ];
            // Linking by path keeps the library in the bundle, where `$ORIGIN` finds the rest.
            let target = self
                .labels
                .cc_library(library_names[soname])
                .attr("additional_linker_inputs", Value::list([library]))
                .attr("data", vec![data])
                .attr("linkopts", vec![format!("$(location {library})")])
                .attr("deps", Value::list(deps));
            targets.extend([forwarded, target]);
        }
        Ok(targets)
    }

    fn bundle(&self, name: &str, deps: Vec<String>) -> Target {
        self.labels
            .rule("bundle.bzl", "hub_bundle", name)
            .attr("arch", self.arch)
            .attr(
                "skip_check",
                self.manifest.runtime.check_on_build == Some(false),
            )
            .attr("lock", LOCK_COPY)
            .attr("deps", deps)
    }

    /// The target that puts one part in the bundle, and the packages' files that it reads.
    fn part(&self, key: &str, part: &Part) -> Result<(Target, Vec<String>)> {
        let rule = |kind| {
            self.labels
                .rule("bundle_parts.bzl", kind, &format!("_{kind}/{key}"))
                .attr("key", key)
        };
        let label = |source: &PackagePath, target: &str| {
            self.labels.in_package(source.package, self.arch, target)
        };
        Ok(match part {
            Part::Library { sources, edits, .. } => {
                let srcs: Vec<String> = sources
                    .iter()
                    .map(|source| label(source, source.path))
                    .collect();
                let target = rule("bundle_library")
                    .attr("srcs", srcs.clone())
                    .attr("add_needed", edits.add_needed.clone())
                    .attr("rename_symbols", edits.rename_symbols.clone())
                    .attr("replace_needed", edits.replace_needed.clone())
                    .attr("rpath", edits.set_rpath.clone().unwrap_or_default());
                (target, srcs)
            }
            Part::Stub { path, stub } => {
                let folder = format!("_stubs/{}", self.arch);
                let file = format!("{folder}/{}", base_name(path));
                let bytes = stub.to_bytes()?;
                fs::create_dir_all(&folder)
                    .and_then(|()| fs::write(&file, bytes))
                    .with_context(|| format!("cannot write {file}"))?;
                let target = rule("bundle_files").attr("srcs", vec![file.clone()]);
                (
                    target.attr("path", path.as_str()).attr("roots", vec![file]),
                    Vec::new(),
                )
            }
            Part::Data {
                path,
                sources,
                plugins,
            } => {
                let srcs: BTreeSet<String> = sources
                    .iter()
                    .map(|source| label(source, &data_target(path)))
                    .collect();
                let roots: BTreeSet<&str> = sources.iter().map(|source| source.path).collect();
                let target = rule("bundle_files")
                    .attr("srcs", Value::list(&srcs))
                    .attr("exclude", plugins.clone())
                    .attr("path", *path)
                    .attr("roots", Value::list(roots));
                (target, Vec::from_iter(srcs))
            }
        })
    }
}
