//! The repository that holds a HIP compiler.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::bazel::Reply;
use crate::bazel::build_file::{BuildFile, Target, Value};
use crate::bazel::listing::Listing;
use crate::hip::cut::{DRIVER, cut};
use crate::hip::sources::CompilerSources;
use crate::report::with_hint;
use crate::runtime::check;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The label of the file that defines the rule `hip_compiler`.
    bzl: String,
    plan: CompilerSources,
}

pub fn answer(request: Request) -> Result<Reply> {
    let root = Path::new(".");
    let facts = cut(&request.plan).context("cannot set up the HIP compiler")?;
    let verdict = check::check(root, &check::Options::default())?;
    if !verdict.ok {
        return Err(with_hint(
            format!(
                "the HIP compiler would not start:\n{}",
                verdict.to_string().trim_end()
            ),
            "take the package that is missing out of the manifest's `exclude`, or add it to `packages`",
        ));
    }
    let environment = facts
        .environment()
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let compiler = Target::loaded(&request.bzl, "hip_compiler", "compiler")
        .attr("clang", DRIVER)
        .attr("clang_major", facts.clang_major.to_string())
        .attr("env", std::collections::BTreeMap::from_iter(environment))
        .attr("flags", facts.flags())
        .attr("hip_version", facts.hip_version_text())
        .attr("gfx", facts.gfx)
        .attr("srcs", Value::list(Listing::of_repository()?.files));
    BuildFile::from_iter([compiler]).write(root)?;
    Ok(Reply::default())
}
