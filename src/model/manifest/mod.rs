//! `accel.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::gpu::Gfx;
use crate::report::with_hint;

pub mod archives;
pub mod names;
mod normalise;
mod parse;
mod sdk;
pub mod targets;
pub mod wheels;

pub use sdk::{Neuron, Rocm, SDK_COUNT, SDK_TABLES, SdkTable};

/// The priority of a source that states none, as in apt.
pub const DEFAULT_PRIORITY: i32 = 500;

/// A manifest in normal form. The lock holds a copy, and is fresh while the two are equal, so a
/// key that is not set must never be serialised.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The roots, in Debian relation syntax, sorted.
    pub packages: Vec<String>,
    /// Debian names; never empty after [`Manifest::load`].
    pub arches: Vec<String>,
    /// Packages to leave out, even where another depends on them.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm: Option<Rocm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub neuron: Option<Neuron>,
    #[serde(rename = "source", skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<AptSource>,
    #[serde(rename = "wheel", skip_serializing_if = "Vec::is_empty")]
    pub wheels: Vec<wheels::WheelTable>,
    #[serde(rename = "archive", skip_serializing_if = "Vec::is_empty")]
    pub archives: Vec<archives::ArchiveTable>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub edits: BTreeMap<String, targets::Edits>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub package: BTreeMap<String, targets::Package>,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: targets::Runtime,
}

/// `[[source]]`: an apt repository, or changes to one that a release implies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AptSource {
    /// The implied source whose values this table replaces.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Option<String>,
    /// Mirrors, with no trailing slash. Each is a URL or a path.
    #[serde(skip_serializing_if = "is_default")]
    pub urls: Vec<String>,
    /// Ends in `/` for a flat repository.
    #[serde(skip_serializing_if = "is_default")]
    pub suite: String,
    #[serde(skip_serializing_if = "is_default")]
    pub components: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<i32>,
    /// A path or a URL.
    #[serde(skip_serializing_if = "is_default")]
    pub keyring: Option<String>,
    /// The only keys of `keyring` that may sign, in upper-case hexadecimal.
    #[serde(skip_serializing_if = "is_default")]
    pub fingerprints: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub trusted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub check_valid_until: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub strip_prefix: Option<String>,
}

impl AptSource {
    /// Takes every value that an overriding table sets.
    pub fn apply(&mut self, table: &Self) {
        fn take<T: Clone + Default + PartialEq>(ours: &mut T, theirs: &T) {
            if !is_default(theirs) {
                ours.clone_from(theirs);
            }
        }
        take(&mut self.urls, &table.urls);
        take(&mut self.suite, &table.suite);
        take(&mut self.components, &table.components);
        take(&mut self.priority, &table.priority);
        take(&mut self.check_valid_until, &table.check_valid_until);
        take(&mut self.strip_prefix, &table.strip_prefix);
        if table.trusted || table.keyring.is_some() {
            self.trusted = table.trusted;
            self.keyring.clone_from(&table.keyring);
            self.fingerprints.clear();
        }
        take(&mut self.fingerprints, &table.fingerprints);
        if self.suite.ends_with('/') {
            self.components.clear();
        }
    }
}

/// The parts of a manifest, other than its SDK's table, that decide what is pinned.
#[derive(PartialEq)]
pub struct PinInputs<'a> {
    packages: &'a [String],
    arches: &'a [String],
    exclude: &'a [String],
    sources: &'a [AptSource],
    wheels: &'a [wheels::WheelTable],
    archives: &'a [archives::ArchiveTable],
}

/// Checks and normalises what only an SDK understands. `crate::sdk::normalise` is the one such function.
pub type NormaliseSdk = fn(&mut Manifest) -> Result<()>;

impl Manifest {
    /// Reads, validates and normalises.
    pub fn load(path: &Path, normalise_sdk: NormaliseSdk) -> Result<Self> {
        if matches!(path.try_exists(), Ok(false)) {
            return Err(with_hint(
                format!("there is no manifest at {}", path.display()),
                "`accel-repo init` writes one, and `--manifest` names another",
            ));
        }
        Self::parse(&crate::text::read(path)?, normalise_sdk)
            .with_context(|| format!("{} is not a valid manifest", path.display()))
    }

    /// Like [`Manifest::load`], for text already in memory.
    pub fn parse(text: &str, normalise_sdk: NormaliseSdk) -> Result<Self> {
        let mut manifest = parse::parse(text)?;
        normalise::manifest(&mut manifest)?;
        archives::normalise(&mut manifest)?;
        normalise_sdk(&mut manifest)?;
        targets::validate(&manifest)?;
        Ok(manifest)
    }

    /// Sorts every field by its effect on the pins, so that a new one does not compile until it is placed.
    fn split(&self) -> (PinInputs<'_>, [Option<SdkTable<'_>>; SDK_COUNT]) {
        let Self {
            packages,
            arches,
            exclude,
            sources,
            wheels,
            archives,
            rocm,
            neuron,
            edits: _,
            package: _,
            runtime: _,
        } = self;
        let inputs = PinInputs {
            packages,
            arches,
            exclude,
            sources,
            wheels,
            archives,
        };
        let sdks = [
            rocm.as_ref().map(SdkTable::Rocm),
            neuron.as_ref().map(SdkTable::Neuron),
        ];
        (inputs, sdks)
    }

    pub fn pin_inputs(&self) -> PinInputs<'_> {
        self.split().0
    }

    /// A valid manifest has at most one.
    pub fn sdk(&self) -> Option<SdkTable<'_>> {
        self.split().1.into_iter().flatten().next()
    }

    /// The GPU targets to keep; empty means all.
    pub fn gpu_targets(&self) -> &[Gfx] {
        self.sdk().map_or(&[], SdkTable::gpu_targets)
    }

    /// Keeps only some of the GPU targets. The lock may lack the kernels of any other.
    pub fn narrow_gpus(&mut self, mut gpus: Vec<Gfx>) -> Result<()> {
        let listed = self.gpu_targets();
        if let Some(other) = gpus
            .iter()
            .find(|gpu| !listed.is_empty() && !listed.contains(gpu))
        {
            return Err(with_hint(
                format!(
                    "`{other}` is not among the manifest's GPUs, {}",
                    crate::text::quoted(listed)
                ),
                "add it to `gfx`, and lock again",
            ));
        }
        anyhow::ensure!(
            self.neuron.is_none(),
            with_hint("Neuron has no GPU targets", "leave out `--gfx`")
        );
        gpus.sort();
        gpus.dedup();
        self.rocm.get_or_insert_default().gfx = gpus;
        Ok(())
    }

    /// The GPU targets that files are pruned to; empty if none is.
    pub fn prune_to(&self) -> &[Gfx] {
        match self.runtime.prune {
            Some(false) => &[],
            _ => self.gpu_targets(),
        }
    }

    pub fn asks_for_compiler(&self) -> bool {
        self.rocm.as_ref().is_some_and(|table| table.compiler)
    }

    pub fn asks_for_simulator(&self) -> bool {
        self.rocm.as_ref().is_some_and(|table| table.simulator)
    }

    /// Whether an SDK's release implies sources.
    pub fn has_release(&self) -> bool {
        self.sdk().is_some_and(|table| table.release().is_some())
    }
}
