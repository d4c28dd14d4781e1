//! `accel-repo lock`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use crate::file::Turn;
use crate::inspect::diff::Diff;
use crate::lock::{Previous, Stage, Update, warn_of_unused_values};
use crate::model::lock::encoding_fault;
use crate::model::{Lock, Manifest};
use crate::report::{self, with_hint};
use crate::{net, sdk};

const EXAMPLES: &str = "\
Examples:
  accel-repo lock                   Pin what the manifest names, keeping every pin that still fits
  accel-repo lock --update rocblas  Move one pin, and those that it forces
  accel-repo lock --update          Move every pin
  accel-repo lock --dry-run         Show what would change, and write nothing
  accel-repo lock --check           In CI: fail if the manifest changed and the lock did not";

/// Resolve the manifest and pin the result in the lock file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Write nothing and stay offline; exit 1 if the lock is stale
    #[arg(long, conflicts_with = "update")]
    check: bool,
    /// Show what would change; write nothing and scan no package
    #[arg(long, conflicts_with = "check")]
    dry_run: bool,
    /// Move these pins (names or globs) to their newest versions; with no name, every pin
    #[arg(long, value_name = "PACKAGE", num_args = 0..)]
    update: Option<Vec<String>>,
    /// Download no package; library targets then need another `lock` without this flag
    #[arg(long)]
    no_scan: bool,
    #[command(flatten)]
    net: net::Options,
}

/// Where a manifest and its lock are.
#[derive(clap::Args)]
pub struct Files {
    /// The manifest
    #[arg(long, value_name = "FILE", default_value = "accel.toml")]
    pub manifest: PathBuf,
    /// The lock file [default: the manifest's path, ending in .lock.json]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
}

impl Files {
    pub fn lock(&self) -> PathBuf {
        (self.lock.clone()).unwrap_or_else(|| self.manifest.with_extension("lock.json"))
    }

    /// Waits until no other command is between reading the two and writing them.
    pub fn turn(&self) -> Result<Turn> {
        Turn::take(&[&self.manifest, &self.lock()])
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let _turn = args.files.turn()?;
    let manifest = Manifest::load(&args.files.manifest, sdk::normalise)?;
    let path = args.files.lock();
    if args.check {
        return check(&manifest, &path);
    }
    let previous = Previous::read(&path)?;
    let stage = Stage {
        client: &net::Client::new(&args.net)?,
        manifest: &manifest,
        folder: args.files.manifest.parent().unwrap_or(Path::new("")),
        previous: &previous,
        update: &match args.update {
            None => Update::Nothing,
            Some(names) if names.is_empty() => Update::Everything,
            Some(names) => Update::only(names),
        },
        scan: !args.no_scan && !args.dry_run,
    };
    let (lock, causes) = stage.run()?;
    let is_unchanged = lock == previous.lock
        && !previous.is_merged()
        && encoding_fault(&path).is_none()
        && (args.no_scan || lock.is_scanned());
    if !args.dry_run {
        lock.save(&path)?;
    }
    if is_unchanged {
        report::note(format_args!("{} is unchanged", path.display()));
    } else {
        report::note(Diff::new(&previous.lock, &lock).with_causes(causes).text());
        let verb = if args.dry_run { "Would write" } else { "Wrote" };
        report::note(format_args!("{verb} {}", path.display()));
    }
    Ok(ExitCode::SUCCESS)
}

fn check(manifest: &Manifest, path: &Path) -> Result<ExitCode> {
    let lock = Lock::require(path)?;
    if let Some(reason) = lock.staleness(manifest) {
        return Err(with_hint(
            format!("{} is stale: {reason}", path.display()),
            "run `accel-repo lock`, or the same command without `--check`",
        ));
    }
    warn_of_unused_values(&lock);
    if let Some(fault) = encoding_fault(path) {
        report::warn(format_args!(
            "{}: {fault}; `accel-repo lock` rewrites it",
            path.display()
        ));
    }
    if !lock.is_scanned() {
        report::warn(
            "the lock has no library lists, so the runtime cannot be built until `accel-repo lock` scans the packages",
        );
    }
    report::note(format_args!("{} is up to date", path.display()));
    Ok(ExitCode::SUCCESS)
}
