//! The SDK folder: a lock's packages in the vendor's own layout, for build systems other than Bazel.
//!
//! `choice` says what to take from each artifact, and `places` where it goes. `merge` unpacks that
//! into a `tree`. `libraries` and `build_files` make the tree work wherever it is, `programs` adds
//! its scripts, and `proof` checks it.

mod build_files;
mod choice;
#[cfg(feature = "lock")]
pub mod install;
mod libraries;
mod merge;
#[cfg(feature = "lock")]
pub mod needs;
mod places;
mod programs;
mod proof;
#[cfg(feature = "lock")]
pub mod tarball;
mod tree;
#[cfg(feature = "lock")]
pub mod usage;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::elf::Cpu;
use crate::gpu::Gfx;
use crate::model::{Arch, Artifact, Lock, Manifest, Rules};
use crate::report::with_hint;
use crate::runtime::{Catalog, Plan};
use crate::sdk::{self, folder::Layout};
use choice::Taken;
use places::Places;

/// The folder's own scripts and settings. XLA leaves `libexec` out of its actions, so they are not there.
const OWN: &str = "lib/accel";
/// The lock's glibc, libstdc++ and libgcc. No search path leads here, since they work only with their own loader.
const GLIBC: &str = "lib/accel/glibc";

/// All that decides what a folder holds.
pub struct Recipe<'a> {
    lock: &'a Lock,
    manifest: &'a Manifest,
    cpu: Cpu,
    layout: &'static Layout,
    places: Places,
    /// The runtime's plan, which knows what libraries open and read.
    plan: Plan<'a>,
    taken: Vec<Taken<'a>>,
}

impl<'a> Recipe<'a> {
    pub fn new(lock: &'a Lock, arch: &str, rules: &'a Rules) -> Result<Self> {
        let is_scanned = (lock.artifacts.iter())
            .all(|artifact| !artifact.needs_scan() || artifact.contents.is_some());
        let catalog =
            Catalog::new(lock, arch, rules).filter(|catalog| is_scanned && !catalog.has_first_scan);
        let (manifest, catalog) = lock.manifest.as_ref().zip(catalog).ok_or_else(|| {
            with_hint(
                "the lock does not say which libraries and programs its packages have",
                "run `accel-repo lock`, or the hub's `:lock`",
            )
        })?;
        let cpu = (Arch::named(arch).cpu)
            .with_context(|| format!("an SDK folder is for amd64 or arm64, not for {arch}"))?;
        let layout = sdk::folder_layout(lock);
        let (plan, places) = (Plan::new(catalog, arch)?, Places::new(layout)?);
        let taken = choice::choose(lock, arch, &plan, &places)?;
        Ok(Self {
            lock,
            manifest,
            cpu,
            layout,
            places,
            plan,
            taken,
        })
    }

    /// The artifacts that the folder takes anything from.
    pub fn artifacts(&self) -> impl Iterator<Item = &'a Artifact> {
        self.taken.iter().map(|taken| taken.artifact)
    }

    pub fn gpus(&self) -> &'a [Gfx] {
        self.manifest.gpu_targets()
    }

    /// Fills `root`, which is an empty folder. `archives` are the verified files of [`Self::artifacts`].
    /// Returns warnings.
    pub fn write(&self, root: &Path, archives: &[PathBuf]) -> Result<Vec<String>> {
        let mut tree = merge::merge(self, root, archives)?;
        libraries::relocate(self, &mut tree)?;
        build_files::relocate(self, &mut tree)?;
        programs::add_scripts(self, &mut tree)?;
        proof::prove(self, &mut tree)?;
        Ok(tree.warnings)
    }
}
