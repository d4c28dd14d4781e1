//! `accel-repo import`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::lock::Files;
use crate::edit::{import, starter};
use crate::{file, report, text};

const EXAMPLES: &str = "\
Examples:
  accel-repo import packages.yaml packages.lock.json
  accel-repo import apt.lock.json --set rocm";

/// Convert a rules_distroless manifest and lock, keeping the pins
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A YAML manifest, or a version 2 lock
    file: PathBuf,
    /// The YAML manifest's version 1 lock [default: its path, ending in .lock.json]
    old_lock: Option<PathBuf>,
    /// The dependency set to take, where a version 2 lock has several
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
    #[command(flatten)]
    files: Files,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (path, lock_path) = (&args.files.manifest, args.files.lock());
    let imported = import::convert(&args.file, args.old_lock.as_deref(), args.set.as_deref())?;
    // Only a folder that exists can be locked.
    [path, &lock_path]
        .into_iter()
        .try_for_each(file::make_parent)?;
    let _turn = args.files.turn()?;
    starter::check_vacant(path, "--manifest")?;
    starter::check_vacant(&lock_path, "--lock")?;
    file::create(path, imported.text.as_bytes())?;
    if let Some(lock) = &imported.lock {
        // Half an import would block the next try.
        lock.save_incomplete(&lock_path)
            .inspect_err(|_| drop(std::fs::remove_file(path)))?;
        let pins = text::count(lock.artifacts.len(), "pin");
        report::note(format_args!(
            "Wrote {} with {pins}; the next `lock` keeps them and scans the packages",
            lock_path.display()
        ));
    }
    super::init::announce(&imported.manifest, path, &lock_path)
}
