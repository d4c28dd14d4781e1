//! The lock file's format.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::bundle::Contents;
use crate::manifest::Manifest;
use crate::manifest::targets::is_default;
use crate::wheel::pin::LockedWheel;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    pub format: u32,
    /// The manifest that was locked. A rules_distroless lock has none.
    pub manifest: Option<Manifest>,
    /// Sorted by name, then arch.
    pub packages: Vec<LockedPackage>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wheels: Vec<LockedWheel>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LockedPackage {
    pub name: String,
    /// The requested arch, even for an `Architecture: all` package.
    pub arch: String,
    pub version: String,
    pub urls: Vec<String>,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    /// The manifest or the vendor's release asks for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root: bool,
    /// The locked packages that satisfy its own `Depends` and `Pre-Depends`, sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends: Vec<String>,
    /// The manifest's prefix for this package, else its source's. No leading `./` or `/`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strip_prefix: String,
    /// Absent until the package is scanned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contents: Option<Contents>,
}

impl Lock {
    /// Reads and validates our format, or rules_distroless's version 1.
    /// `None` if the file is missing, blank or `{}`.
    pub fn load(_path: &Path) -> Result<Option<Self>> {
        todo!()
    }

    /// Why this lock does not match the manifest; `None` if it does.
    pub fn staleness(&self, _manifest: &Manifest) -> Option<String> {
        todo!()
    }
}
