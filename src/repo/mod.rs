//! The contents of each kind of Bazel repository.

use std::path::PathBuf;

use serde::Serialize;

pub mod wheels;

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
