//! What a check holds the files to.

use std::path::PathBuf;

use anyhow::Result;

use crate::elf::Cpu;
use crate::gpu::Gfx;
use crate::model::allow::Allowance;
use crate::model::ceiling::Version;
use crate::model::{Lock, Rules};
use crate::runtime::host::Host;
use crate::sdk;

/// What the folder is held to.
#[derive(Default)]
pub struct Options {
    /// By default, that of most files.
    pub cpu: Option<Cpu>,
    pub gpu_targets: Vec<Gfx>,
    pub host: Host,
    pub rules: Rules,
    pub max_glibc: Option<Version>,
    pub max_glibcxx: Option<Version>,
    pub allow: Vec<Allowance>,
    /// Folders that search paths may lead to. Their files are checked only as far as they are loaded.
    pub further_folders: Vec<PathBuf>,
    /// The files are only a part of the lock's runtime, so nothing is said of what they leave out.
    pub is_part: bool,
    /// Where to look for the package that would meet a need.
    pub lock: Option<Lock>,
    /// The name of the Bazel repository that the lock belongs to, for the commands in remedies.
    pub hub: Option<String>,
}

impl Options {
    /// What the lock's manifest asks for.
    pub fn for_lock(lock: Option<Lock>) -> Result<Self> {
        let manifest = lock
            .as_ref()
            .and_then(|lock| lock.manifest.clone())
            .unwrap_or_default();
        let runtime = &manifest.runtime;
        Ok(Self {
            gpu_targets: manifest.gpu_targets().to_vec(),
            host: Host::of(runtime),
            rules: sdk::rules(runtime),
            max_glibc: runtime.glibc_ceiling()?,
            max_glibcxx: runtime.glibcxx_ceiling()?,
            allow: runtime.allow.clone(),
            lock,
            ..Self::default()
        })
    }
}
