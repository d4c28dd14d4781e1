//! The manifest's table for each SDK. What its values mean is in `crate::sdk`.

use serde::{Deserialize, Serialize};

use crate::gpu::Gfx;
use crate::model::is_default;

pub const SDK_COUNT: usize = 2;
/// The tables, as a message names them.
pub const SDK_TABLES: &str = "[rocm] or [neuron]";

/// One SDK's table. Every `match` on this must handle a new SDK.
#[derive(Debug, Clone, Copy)]
pub enum SdkTable<'a> {
    Rocm(&'a Rocm),
    Neuron(&'a Neuron),
}

impl<'a> SdkTable<'a> {
    /// The table's name, which is also the start of its module extension's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rocm(_) => "rocm",
            Self::Neuron(_) => "neuron",
        }
    }

    pub fn release(self) -> Option<&'a str> {
        match self {
            Self::Rocm(table) => table.release.as_deref(),
            Self::Neuron(table) => table.release.as_deref(),
        }
    }

    /// Whether a release has a package index, so that a `[[wheel]]` need name none.
    pub fn has_wheel_index(self) -> bool {
        match self {
            Self::Rocm(_) => false,
            Self::Neuron(_) => true,
        }
    }

    pub fn gpu_targets(self) -> &'a [Gfx] {
        match self {
            Self::Rocm(table) => &table.gfx,
            Self::Neuron(_) => &[],
        }
    }
}

/// `[rocm]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rocm {
    /// Without one, ROCm comes from the listed sources.
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<String>,
    /// An Ubuntu codename; set whenever `release` is.
    #[serde(skip_serializing_if = "is_default")]
    pub distro: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub gfx: Vec<Gfx>,
    /// Whether to lock the HIP compiler too.
    #[serde(skip_serializing_if = "is_default")]
    pub compiler: bool,
    /// Whether to lock AMD's simulator too, for tests.
    #[serde(skip_serializing_if = "is_default")]
    pub simulator: bool,
    /// The version of AMD's graphics repository.
    #[serde(skip_serializing_if = "is_default")]
    pub graphics: Option<String>,
    /// The time of the Ubuntu snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshot: Option<String>,
}

/// `[neuron]`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Neuron {
    /// An SDK version or `latest`. Without one, Neuron comes from the listed sources.
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<String>,
    /// An Ubuntu codename; set whenever `release` is.
    #[serde(skip_serializing_if = "is_default")]
    pub distro: Option<String>,
    /// An instance family, such as `inf2`.
    #[serde(skip_serializing_if = "is_default")]
    pub instance: Option<String>,
    /// The time of the Ubuntu snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshot: Option<String>,
    /// Where to read AWS's release map.
    #[serde(skip_serializing_if = "is_default")]
    pub release_map: Option<String>,
}
