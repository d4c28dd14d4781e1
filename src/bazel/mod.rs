//! What the Starlark rules ask for: the contents of each kind of repository, and the build actions.

use std::path::PathBuf;

use serde::Serialize;

mod build_file;
pub mod by_name;
pub mod check;
pub mod extend;
pub mod forward;
pub mod hip_compiler;
pub mod hub;
mod listing;
pub mod narrow_lock;
pub mod native;
pub mod package;
pub mod sdk;
pub mod unpack;
pub mod wheels;

/// Where `bazel/private/run.bzl` puts a request, inside the repository.
const REQUEST_FILE: &str = ".accel-request.json";

/// A package's name as Bazel accepts it for a repository. Mirrors `bazel/private/hub.bzl`.
fn repository_name(package: &str) -> String {
    package.replace('+', "-p-")
}

/// The repository that holds one package of a hub. Mirrors `bazel/private/hub.bzl`.
pub fn package_repository(hub: &str, package: &str, arch: &str) -> String {
    format!("{hub}_{}_{arch}", repository_name(package))
}

/// The answer to a repository rule.
#[derive(Debug, Default, Serialize)]
pub struct Reply {
    /// Printed by the rule.
    pub warnings: Vec<String>,
    /// Files whose change must refetch the repository.
    pub watch: Vec<PathBuf>,
    /// What the rule needs for its next step, if it has one.
    pub result: serde_json::Value,
}
