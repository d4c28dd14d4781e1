//! The hub's targets that start a program with its runtime.

use std::collections::BTreeMap;

use super::Labels;
use super::runtime::{LOCK_COPY, Writer};
use crate::bazel::build_file::{Target, Value};
use crate::path::below;
use crate::report::{self, with_hint};
use crate::runtime::host::is_system_library;
use crate::runtime::in_lib;
use crate::sdk;

/// A library or a program of the lock that has one of these names keeps it.
pub const NAMES: [&str; 5] = ["mock_gpu", "python", "run", "simulator", "smoke_test"];

const GLIBC: &str = "_glibc";
/// `:python` leads to a folder of its own, so that only a build that uses it loads rules_python.
const PYTHON_FOLDER: &str = "_python";

/// That folder, with its one target.
pub fn python_folder(labels: &Labels) -> (String, Vec<Target>) {
    let library = labels.rule("py_runtime_library.bzl", "py_runtime_library", "python");
    let library = (library.attr("runtime", "//:runtime")).attr("tags", Value::list(["manual"]));
    (PYTHON_FOLDER.to_owned(), vec![library])
}

impl Writer<'_> {
    /// The lock's glibc, libstdc++ and libgcc, if it has a loader.
    fn glibc(&self) -> Option<Target> {
        let catalog = &self.plan.catalog;
        let mut files = BTreeMap::new();
        for (package, (_, contents)) in &catalog.packages {
            for library in
                (contents.libraries.iter()).filter(|library| is_system_library(&library.soname))
            {
                if let Some(source) = catalog.source(package, &library.path) {
                    let label = self.labels.in_package(package, self.arch, source.path);
                    files.entry(library.soname.to_string()).or_insert(label);
                }
            }
        }
        let loader = files
            .keys()
            .find(|soname| soname.starts_with("ld-linux"))?
            .clone();
        let names = files.into_iter().map(|(soname, label)| (label, soname));
        let target = self.labels.rule("launch.bzl", "locked_glibc", GLIBC);
        Some(
            target
                .attr("loader", loader)
                .attr("srcs", BTreeMap::from_iter(names)),
        )
    }

    /// `share` gives the label of the runtime that a library's own target carries.
    pub(super) fn launchers(&self, share: impl Fn(&str) -> String) -> Vec<Target> {
        let (device, hub) = (sdk::device(), &self.labels.hub);
        let linkable = self.plan.catalog.linkable();
        let runtime_of = |stem: &str| {
            let soname = self.plan.catalog.libraries.resolve(&format!("{stem}.so"));
            soname
                .filter(|soname| linkable.contains(soname))
                .map(|soname| share(&in_lib(soname)))
        };
        let glibc = self.glibc();
        let launcher = |kind, name, runtime: String| {
            (self.labels.rule("launch.bzl", kind, name))
                .attr("runtime", runtime)
                .attr(
                    "glibc",
                    glibc
                        .as_ref()
                        .map_or(String::new(), |_| format!(":{GLIBC}")),
                )
                .attr("hub", hub.as_str())
                .attr("lock", LOCK_COPY)
        };
        let unavailable = |name, what: &str, remedy: &str| {
            let error = with_hint(
                format!("@{hub} has no {what}"),
                format!("{remedy}, and run `bazel run @{hub}//:lock`"),
            );
            self.labels.unavailable(name, &report::explain(&error))
        };

        // With `per_library` a launcher brings only HIP, or it would hide what a test forgot to depend on.
        let hip = runtime_of(&device.library);
        let carried = if self.manifest.runtime.per_library {
            hip.clone().unwrap_or_default()
        } else {
            ":runtime".to_owned()
        };
        let mut targets = vec![launcher("run_launcher", "run", carried.clone())];
        if hip.is_some() {
            targets.push(launcher("mock_launcher", "mock_gpu", carried));
            targets.push(
                launcher("smoke_test", "smoke_test", ":runtime".into()).attr("timeout", "long"),
            );
        } else {
            let remedy = "list HIP's package, or one that uses HIP, in `packages`";
            targets.extend(
                ["mock_gpu", "smoke_test"].map(|name| unavailable(name, "HIP runtime", remedy)),
            );
        }
        let has_configs = self
            .plan
            .parts()
            .any(|(key, _)| below(key, &device.simulator.configs).is_some());
        targets.push(
            match runtime_of(&device.simulator.library).filter(|_| has_configs) {
                Some(runtime) => launcher("simulator_launcher", "simulator", runtime),
                None => unavailable(
                    "simulator",
                    "simulator",
                    "set `simulator = true` under [rocm]",
                ),
            },
        );
        targets.push(
            Target::native("alias", "python").attr("actual", format!("//{PYTHON_FOLDER}:python")),
        );
        targets.extend(glibc);
        // `@hub//...` must not come to need a C compiler.
        (targets
            .into_iter()
            .map(|target| target.attr("tags", Value::list(["manual"]))))
        .collect()
    }
}
