//! The hub's target for each part of a runtime.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};

use super::runtime::Writer;
use crate::bazel::build_file::{Target, Value};
use crate::bazel::package::{data_programs_target, data_target, default_target};
use crate::path::base_name;
use crate::runtime::{PackagePath, Part};

impl Writer<'_> {
    /// The target that puts one part in the bundle, and the packages' files that it reads.
    pub(super) fn part(&self, key: &str, part: &Part) -> Result<(Target, Vec<String>)> {
        let rule = |kind| {
            self.labels
                .rule("bundle_parts.bzl", kind, &format!("_{kind}/{key}"))
                .attr("key", key)
        };
        let label = |source: &PackagePath, target: &str| {
            self.labels.in_package(source.package, self.arch, target)
        };
        Ok(match part {
            Part::Linked {
                sources,
                edits,
                demands,
                ..
            } => {
                let srcs: Vec<String> = sources
                    .iter()
                    .map(|source| label(source, source.path))
                    .collect();
                let has_gpu_code = self.plan.catalog.has_first_scan || !demands.gpus.is_empty();
                let gpus = if has_gpu_code {
                    self.manifest.prune_to()
                } else {
                    &[]
                };
                let target = rule("bundle_library")
                    .attr("srcs", srcs.clone())
                    .attr("add_needed", edits.add_needed.clone())
                    .attr("clear_execstack", edits.clear_execstack)
                    .attr("gfx", gpus.to_vec())
                    .attr("rename_symbols", edits.rename_symbols.clone())
                    .attr("replace_needed", edits.replace_needed.clone())
                    .attr("rpath", edits.set_rpath.clone().unwrap_or_default());
                (target, srcs)
            }
            Part::Static { path, sources } => {
                let srcs = sources.iter().map(|source| label(source, source.path));
                let roots = BTreeSet::from_iter(sources.iter().map(|source| source.path));
                let target = rule("bundle_files")
                    .attr("srcs", Value::list(srcs))
                    .attr("path", path.as_str());
                (target.attr("roots", Value::list(roots)), Vec::new())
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
            Part::Headers {
                path,
                package,
                folders,
            } => {
                let srcs =
                    vec![(self.labels).in_package(package, self.arch, &default_target("files"))];
                let target = rule("bundle_files").attr("srcs", srcs.clone());
                (
                    target.attr("path", *path).attr("roots", folders.clone()),
                    srcs,
                )
            }
            Part::Data {
                path,
                sources,
                linked,
            } => {
                let srcs: BTreeSet<String> = sources
                    .iter()
                    .map(|source| label(source, &data_target(path)))
                    .collect();
                // The first scan listed no programs, so only the package's repository can tell them from data.
                let unlisted = sources.iter().filter(|_| self.plan.catalog.has_first_scan);
                let programs = unlisted.map(|source| label(source, &data_programs_target(path)));
                let roots: BTreeSet<&str> = sources.iter().map(|source| source.path).collect();
                let target = rule("bundle_files")
                    .attr("srcs", Value::list(&srcs))
                    .attr("exclude", linked.clone())
                    .attr("path", *path)
                    .attr("programs", Value::list(BTreeSet::from_iter(programs)))
                    .attr("roots", Value::list(roots));
                (target, Vec::from_iter(srcs))
            }
        })
    }
}
