//! `accel-repo diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::inspect::diff::Diff;
use crate::model::Lock;
use crate::{report, text};

const EXAMPLES: &str = "\
Examples:
  accel-repo diff old.lock.json accel.lock.json
  accel-repo diff --markdown <(git show main:accel.lock.json) accel.lock.json";

/// Show what changed between two locks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The earlier lock: ours, rules_distroless's version 1, or an empty file
    old: PathBuf,
    /// The later lock
    new: PathBuf,
    /// Print a table for a pull request
    #[arg(long)]
    markdown: bool,
}

/// Unlike `Lock::load`, takes a missing file for a mistake.
fn read(path: &Path) -> Result<Lock> {
    let lock = Lock::parse(&text::read(path)?);
    Ok(lock
        .with_context(|| format!("cannot use the lock {}", path.display()))?
        .unwrap_or_default())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let diff = Diff::new(&read(&args.old)?, &read(&args.new)?);
    let text = if args.markdown {
        diff.markdown()
    } else {
        diff.text()
    };
    report::output(text + "\n")?;
    Ok(ExitCode::SUCCESS)
}
