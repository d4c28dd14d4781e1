//! Wheels in the manifest and in the lock.

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// A `[[wheel]]` table of the manifest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    pub name: String,
}

/// One wheel file in the lock.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LockedWheel {
    pub name: String,
    pub version: String,
    pub filename: String,
    pub urls: Vec<String>,
    pub sha256: String,
}

/// What the vendor's release says of wheels.
#[derive(Debug, Clone, Default)]
pub struct ReleaseWheels {
    pub index: Option<String>,
    /// Upstream versions by normalised name. A release may list several.
    pub versions: std::collections::BTreeMap<String, Vec<String>>,
}

/// Pins every wanted wheel. A pin in `keep` that still satisfies the manifest stays.
pub fn resolve(
    _client: &crate::net::Client,
    manifest: &crate::manifest::Manifest,
    _release: &ReleaseWheels,
    _keep: &[LockedWheel],
    _scan: bool,
) -> Result<Vec<LockedWheel>> {
    if manifest.wheels.is_empty() {
        return Ok(Vec::new());
    }
    todo!()
}
