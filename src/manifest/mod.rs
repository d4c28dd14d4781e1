//! `accel.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::report::with_hint;
use targets::is_default;

pub mod names;
mod normalise;
mod parse;
#[cfg(feature = "lock")]
pub mod starter;
pub mod targets;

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
    pub sources: Vec<Source>,
    #[serde(rename = "wheel", skip_serializing_if = "Vec::is_empty")]
    pub wheels: Vec<crate::wheel::pin::Wanted>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub edits: BTreeMap<String, targets::Edits>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub package: BTreeMap<String, targets::Package>,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: targets::Runtime,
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
    pub gfx: Vec<String>,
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

/// `[[source]]`: an apt repository, or changes to one that a release implies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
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

impl Source {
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

impl Manifest {
    /// Reads, validates and normalises.
    pub fn load(path: &Path) -> Result<Self> {
        if matches!(path.try_exists(), Ok(false)) {
            return Err(with_hint(
                format!("there is no manifest at {}", path.display()),
                "`accel-repo init` writes one, and `--manifest` names another",
            ));
        }
        Self::parse(&crate::text::read(path)?)
            .with_context(|| format!("{} is not a valid manifest", path.display()))
    }

    /// Like [`Manifest::load`], for text already in memory.
    pub fn parse(text: &str) -> Result<Self> {
        let mut manifest = parse::parse(text)?;
        normalise::manifest(&mut manifest)?;
        targets::validate(&manifest)?;
        Ok(manifest)
    }

    /// The GPU targets to keep; empty means all.
    pub fn gfx(&self) -> &[String] {
        self.rocm.as_ref().map_or(&[], |rocm| &rocm.gfx)
    }

    /// Whether a vendor's release implies sources.
    pub fn has_release(&self) -> bool {
        self.rocm.as_ref().is_some_and(|it| it.release.is_some())
            || self.neuron.as_ref().is_some_and(|it| it.release.is_some())
    }
}
