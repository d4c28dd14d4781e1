//! `accel.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub mod targets;

/// A manifest in normal form. The lock holds a copy, and is fresh while the two are equal, so a
/// key that is not set must never be serialised.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The roots, in Debian relation syntax.
    pub packages: Vec<String>,
    /// Debian names; never empty after [`Manifest::load`].
    pub arches: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm: Option<Rocm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub neuron: Option<Neuron>,
    #[serde(rename = "wheel", skip_serializing_if = "Vec::is_empty")]
    pub wheels: Vec<crate::wheel::pin::Wanted>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub edits: BTreeMap<String, targets::Edits>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub package: BTreeMap<String, targets::Package>,
    #[serde(skip_serializing_if = "targets::is_default")]
    pub runtime: targets::Runtime,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rocm {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gfx: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Neuron {}

impl Manifest {
    /// Reads, validates and normalises.
    pub fn load(_path: &Path) -> Result<Self> {
        todo!()
    }

    /// The GPU targets to keep; empty means all.
    pub fn gfx(&self) -> &[String] {
        self.rocm.as_ref().map_or(&[], |rocm| &rocm.gfx)
    }
}
