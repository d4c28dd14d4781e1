//! What a package offers to a bundle, found by streaming it once.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::manifest::targets::is_default;

/// Part of the key of a cached scan. Raise it when [`scan`] finds something new.
pub const SCAN_VERSION: u32 = 1;

/// Paths are the archive's own, before any prefix is stripped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: Vec<Library>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Library {
    /// The regular file.
    pub path: String,
    /// DT_SONAME, else the file's name.
    pub soname: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needed: Vec<String>,
}

/// Scans a deb or a wheel.
pub fn scan(_archive: &Path) -> Result<Contents> {
    Ok(Contents::default())
}
