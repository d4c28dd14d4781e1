//! The hub's target for each part of a runtime.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::runtime::Writer;
use crate::bazel::build_file::{Target, Value};
use crate::bazel::package::{data_programs_target, data_target, default_target, gpu_target};
use crate::bazel::unpack::in_repository;
use crate::path::base_name;
use crate::runtime::{PackagePath, Part};

impl Writer<'_> {
    /// The labels of the packages' files that a part reads, each with its package.
    pub(super) fn sources(&self, part: &Part) -> BTreeMap<String, String> {
        let labelled = |package: &str, target: &str| {
            (
                self.labels.in_package(package, self.arch, target),
                package.to_owned(),
            )
        };
        let sources = part.sources().iter();
        match part {
            Part::Headers { package, .. } => [labelled(package, &default_target("files"))].into(),
            Part::Data { path, .. } => sources
                .map(|source| labelled(source.package, &data_target(path)))
                .collect(),
            _ => sources
                .map(|source| labelled(source.package, source.path))
                .collect(),
        }
    }

    /// The labels of the packages' files for each GPU, each with its GPU.
    fn gpu_files(&self, sources: &[PackagePath]) -> BTreeMap<String, String> {
        let mut labels = BTreeMap::new();
        for &PackagePath { package, .. } in sources {
            let found = self.plan.catalog.packages.get(package);
            if found.is_some_and(|(_, contents)| contents.per_gpu) {
                labels.extend(self.manifest.gpu_targets().iter().map(|&gpu| {
                    let label = self.labels.in_package(package, self.arch, &gpu_target(gpu));
                    (label, gpu.name().to_owned())
                }));
            }
        }
        labels
    }

    /// The target that puts one part in the runtime.
    pub(super) fn part(&self, key: &str, part: &Part) -> Result<Target> {
        let is_one_file = matches!(part, Part::Linked { .. } | Part::Stub { .. });
        let only_for =
            (self.manifest.gpu_targets().iter()).filter(|gpu| is_one_file && gpu.owns(key));
        let only_for = Value::list(only_for.map(|gpu| gpu.name()));
        let rule = |kind| {
            self.labels
                .rule("runtime_parts.bzl", kind, &format!("_{kind}/{key}"))
                .attr("key", key)
                .attr("only_for", only_for.clone())
        };
        let files = |srcs: Value, path: &str, roots: Value| {
            (rule("runtime_files").attr("srcs", srcs).attr("path", path)).attr("roots", roots)
        };
        let srcs = Value::list(self.sources(part).into_keys());
        let roots = Value::list(BTreeSet::from_iter(
            part.sources()
                .iter()
                .map(|source| in_repository(source.path)),
        ));
        let has_first_scan = self.plan.catalog.has_first_scan;
        Ok(match part {
            Part::Linked { edits, demands, .. } => {
                // Old locks: the first scan did not record GPU code.
                let has_gpu_code = has_first_scan || !demands.gpus.is_empty();
                let gpus = if has_gpu_code {
                    self.manifest.prune_to()
                } else {
                    &[]
                };
                rule("runtime_library")
                    .attr("srcs", srcs)
                    .edits(edits.clone(), gpus)
            }
            Part::Static { path, .. } => files(srcs, path, roots),
            Part::Stub { path, stub } => {
                let file = format!("_stubs/{}/{}", self.arch, base_name(path));
                crate::file::write_output(&file, stub.to_bytes()?)?;
                files(Value::list([&file]), path, Value::list([&file]))
            }
            Part::Headers { path, folders, .. } => files(
                srcs,
                path,
                Value::list(folders.iter().map(|it| in_repository(it))),
            ),
            Part::Data {
                path,
                sources,
                linked,
            } => {
                // Old locks: the first scan listed no programs, so only the package's repository can tell them from data.
                let unlisted = sources.iter().filter(|_| has_first_scan);
                let programs = unlisted.map(|source| {
                    self.labels
                        .in_package(source.package, self.arch, &data_programs_target(path))
                });
                (files(srcs, path, roots).attr("exclude", linked.clone()))
                    .attr("gpu_files", self.gpu_files(sources))
                    .attr("programs", Value::list(BTreeSet::from_iter(programs)))
            }
        })
    }
}
