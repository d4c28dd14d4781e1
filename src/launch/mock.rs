//! One run on the mock GPU of `native/mock_gpu`, and the report on it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::journal::Journal;
use super::{Environment, Launcher, outside, topology};
use crate::gpu::Gfx;
use crate::model::Lock;
use crate::report::with_hint;
use crate::sdk;
use crate::text::count;

/// Names the folder to the library.
pub const VARIABLE: &str = "ACCEL_MOCK_GPU";
const KERNELS_SHOWN: usize = 40;
/// Some of rocBLAS's kernels have names of 500 letters.
const NAME_SHOWN: usize = 160;

pub struct Mock {
    gpus: Vec<Gfx>,
    folder: TempDir,
}

/// A new folder that is removed when it is dropped.
pub fn scratch_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("accel-").tempdir();
    folder.context("cannot create a temporary folder")
}

/// The sentence about the driver's calls that the mock refused, if there are any.
pub fn refusals(calls: &BTreeSet<String>) -> Option<String> {
    (!calls.is_empty()).then(|| {
        format!(
            "the mock refused a driver call that it does not know: {}. A failure that follows may be the mock's, not the program's",
            Vec::from_iter(calls.iter().cloned()).join(", ")
        )
    })
}

impl Mock {
    /// Prepares the GPUs, and changes `environment` so that a program finds them.
    pub fn new(library: &Path, gpus: Vec<Gfx>, environment: &mut Environment) -> Result<Self> {
        ensure!(
            gpus.len() <= topology::MAX_GPUS,
            "the mock has at most {} GPUs",
            topology::MAX_GPUS
        );
        if let Some(gpu) = gpus.iter().find(|gpu| gpu.version()[0] < 8) {
            bail!(with_hint(
                format!("the mock cannot stand in for {gpu}, which is older than gfx8"),
                "name another GPU with `--gfx`"
            ));
        }
        let folder = scratch_folder()?;
        let path = folder.path();
        topology::write_all(&path.join("topology"), &gpus)
            .and_then(|()| std::fs::write(path.join("journal"), ""))
            .with_context(|| format!("cannot write in {}", path.display()))?;
        environment.set(VARIABLE, path);
        environment.preload(library, path)?;
        let settings = &sdk::device().mock;
        settings
            .unset
            .iter()
            .for_each(|name| environment.remove(name));
        let has_old_gpu = gpus.iter().any(|gpu| gpu.version()[0] < 9);
        for (name, value) in
            (settings.set.iter()).chain(settings.set_before_gfx9.iter().filter(|_| has_old_gpu))
        {
            environment.set(name, value);
        }
        for name in &settings.scratch {
            environment.set(name, path.join(name));
        }
        Ok(Self { gpus, folder })
    }

    pub fn announcement(&self) -> String {
        format!(
            "mock_gpu: running on a mock of {}, where nothing is computed.",
            Gfx::join(&self.gpus)
        )
    }

    pub fn journal(&self) -> Result<Journal> {
        Journal::read(&self.folder.path().join("journal")).context("cannot read the mock's journal")
    }

    fn kernel_lines(&self, journal: &Journal) -> Vec<String> {
        let mut lines = Vec::new();
        for ((gpu, name), times) in journal.kernels.iter().take(KERNELS_SHOWN) {
            let target = self.gpus.get(*gpu).map_or("", |gpu| gpu.name());
            let more = if name.len() > NAME_SHOWN { "..." } else { "" };
            lines.push(format!(
                "{times:>6} on GPU {gpu} ({target}): {name:.NAME_SHOWN$}{more}"
            ));
        }
        if journal.kernels.len() > KERNELS_SHOWN {
            lines.push(format!(
                "  and {}",
                count(journal.kernels.len() - KERNELS_SHOWN, "other kernel")
            ));
        }
        lines
    }

    pub fn report(&self, launcher: &Launcher, lock: &Lock) -> Result<String> {
        let journal = self.journal()?;
        let mut lines = vec![format!(
            "mock_gpu: {} dispatched. Nothing was computed.",
            count(journal.dispatches(), "kernel"),
        )];
        lines.extend(self.kernel_lines(&journal));
        if journal.built_in > 0 {
            lines.push(format!(
                "  besides {} of HIP's and ROCr's own, to copy or fill memory",
                count(journal.built_in, "kernel")
            ));
        }
        if !journal.was_opened {
            lines.push("mock_gpu: the program never opened the GPU.".into());
        }
        lines.extend(
            refusals(&journal.unknown_calls).map(|text| format!("mock_gpu: warning: {text}.")),
        );
        let taken = outside::taken(&journal.files, &launcher.runfiles, &sdk::rules_of(lock));
        if !taken.is_empty() {
            lines.push("mock_gpu: warning: the program took these from outside its runtime, so another machine may lack them:".into());
            lines.extend(taken.iter().map(|place| format!("  {place}")));
        }
        Ok(lines.join("\n"))
    }
}
