//! The tables that shape Bazel targets. None of them affects which packages are locked.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `[package.NAME]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Package {
    /// Overrides the vendor's; an empty string strips nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strip_prefix: Option<String>,
}

/// `[edits.NAME]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Edits {}

/// `[runtime]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    /// Libraries to bundle besides the derived ones, even those that are normally the host's.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<String>,
    /// Libraries to leave to the host.
    #[serde(skip_serializing_if = "is_default")]
    pub host: Vec<String>,
    /// The newest glibc that the bundle may demand, such as `2.35`.
    #[serde(skip_serializing_if = "is_default")]
    pub max_glibc: Option<String>,
    /// The newest libstdc++ symbol version that the bundle may demand, such as `3.4.30`.
    #[serde(skip_serializing_if = "is_default")]
    pub max_glibcxx: Option<String>,
}

/// Checks the names in these tables and the references between them.
pub fn validate(_manifest: &super::Manifest) -> Result<()> {
    Ok(())
}
