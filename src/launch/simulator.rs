//! Starts AMD's simulator, rocjitsu, inside a program. It is a preloaded library, which reads the
//! path of its GPU's description from a file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Environment, Launcher, mock};
use crate::report::{self, with_hint};
use crate::text::quoted;
use crate::{gpu, sdk};

/// The description of a GPU. Of several, the one for a process with its own driver, and then the plainest.
fn config(folder: &Path, gpu: &str) -> Result<PathBuf> {
    let files = fs_err::read_dir(folder)?;
    let names = files
        .flatten()
        .filter_map(|file| file.file_name().into_string().ok());
    let names: Vec<String> = names.filter(|name| name.starts_with("gfx")).collect();
    let own = names
        .iter()
        .filter(|name| gpu::target_of(name) == Some(gpu));
    let best = own.min_by_key(|name| (!name.ends_with("_kmd.json"), name.len(), *name));
    best.map(|name| folder.join(name)).ok_or_else(|| {
        let known = std::collections::BTreeSet::from_iter(
            names.iter().filter_map(|name| gpu::target_of(name)),
        );
        with_hint(
            format!("the simulator has no {gpu}, only {}", quoted(known)),
            "choose one of those with `--gfx`, or use `:mock_gpu`",
        )
    })
}

/// The program's environment, and the folder that must last while it runs.
pub fn set_up(launcher: &Launcher) -> Result<(Environment, TempDir)> {
    let settings = &sdk::device().simulator;
    let [gpu] = &launcher.gpus(&launcher.lock()?, 1)[..] else {
        return Err(with_hint(
            "the simulator runs one GPU at a time",
            "give `--gfx` one target",
        ));
    };
    let own = launcher.runfiles.own(&launcher.request.runtime);
    let config = config(&own.join(&settings.configs), gpu)?;
    let mut environment = launcher.environment(Some(own.join("lib")))?;
    let folder = mock::scratch_folder()?;
    let mut line = config.into_os_string();
    line.push("\n");
    fs::write(
        folder.path().join(&settings.config_file),
        line.as_encoded_bytes(),
    )
    .with_context(|| format!("cannot write in {}", folder.path().display()))?;
    environment.set(&settings.folder_variable, folder.path());
    environment.preload(
        &own.join(format!("lib/{}.so", settings.library)),
        folder.path(),
    )?;
    report::note(format_args!("simulator: running on a simulated {gpu}."));
    Ok((environment, folder))
}
