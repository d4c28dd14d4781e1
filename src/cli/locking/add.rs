//! `accel-repo add` and `accel-repo remove`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::lock::Files;
use crate::apt::Dependency;
use crate::edit::add;
use crate::edit::root_list::RootList;
use crate::file::Turn;
use crate::inspect::diff::Diff;
use crate::limits::FILE_SIZE;
use crate::lock::{Previous, Stage, Update};
use crate::model::Manifest;
use crate::report::{self, with_hint};
use crate::runtime::layout::is_library_name;
use crate::{file, net, sdk, text};

const ADD_EXAMPLES: &str = "\
Examples:
  accel-repo add rocblas rocblas-dev
  accel-repo add 'libexample1 (>= 1.2)'
  accel-repo add --for libplugin.so wheels/  Add the fewest packages that supply what these need";

const REMOVE_EXAMPLES: &str = "\
Examples:
  accel-repo remove rocblas rocblas-dev";

/// Add packages to the manifest, by name or for the files that need them, and lock
#[derive(clap::Args)]
#[command(after_help = ADD_EXAMPLES)]
pub struct AddArgs {
    /// An entry for `packages`: a name, perhaps with a version
    #[arg(value_name = "PACKAGE", required_unless_present = "binaries")]
    packages: Vec<String>,
    /// Add what these libraries, programs, folders or wheels need
    #[arg(long = "for", value_name = "FILE", num_args = 1..)]
    binaries: Vec<PathBuf>,
    #[command(flatten)]
    shared: SharedArgs,
}

/// Remove packages from the manifest, and lock
#[derive(clap::Args)]
#[command(after_help = REMOVE_EXAMPLES)]
pub struct RemoveArgs {
    /// A name in `packages`
    #[arg(value_name = "PACKAGE", required = true)]
    packages: Vec<String>,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(clap::Args)]
struct SharedArgs {
    #[command(flatten)]
    files: Files,
    /// Download no package for the lock; library targets then need a `lock` without this flag
    #[arg(long)]
    no_scan: bool,
    #[command(flatten)]
    net: net::Options,
}

pub fn add(args: AddArgs) -> Result<ExitCode> {
    let mut edit = Edit::start(&args.shared)?;
    for package in &args.packages {
        let is_file = package.contains('/')
            || package.ends_with(".whl")
            || (is_library_name(package) && Path::new(package).exists());
        let hint =
            format!("to add the packages that it needs, run `accel-repo add --for {package}`");
        ensure!(
            !is_file,
            with_hint(
                format!("`{package}` is a file's name, not a package's"),
                hint
            )
        );
        let root: Dependency = package
            .parse()
            .with_context(|| format!("cannot add `{package}`"))?;
        edit.roots.add(&root)?;
    }
    let mut found = add::Found::default();
    if !args.binaries.is_empty() {
        found = add::find(&edit.stage(&edit.roots.manifest()?), &args.binaries)?;
        for (root, libraries) in &found.roots {
            report::note(format_args!(
                "Adding `{root}`, for {}",
                libraries.join(", ")
            ));
            edit.roots.add(&root.clone().into())?;
        }
    }
    if args.packages.is_empty() && found.roots.is_empty() {
        report::note("Nothing to add");
    }
    // With no packages and no lock, the manifest may ask for nothing yet, which cannot be locked.
    if !edit.roots.manifest()?.packages.is_empty() || edit.previous.lock.manifest.is_some() {
        edit.finish()?;
    }
    found.missing.iter().for_each(report::warn);
    Ok(ExitCode::SUCCESS)
}

pub fn remove(mut args: RemoveArgs) -> Result<ExitCode> {
    let mut edit = Edit::start(&args.shared)?;
    args.packages.sort();
    args.packages.dedup();
    for package in &args.packages {
        edit.roots.remove(package, &edit.previous.lock)?;
    }
    edit.finish()?;
    Ok(ExitCode::SUCCESS)
}

/// A change to the manifest that is written only once it has been locked.
struct Edit<'a> {
    args: &'a SharedArgs,
    original: Vec<u8>,
    roots: RootList,
    previous: Previous,
    client: net::Client,
    _turn: Turn,
}

impl<'a> Edit<'a> {
    fn start(args: &'a SharedArgs) -> Result<Self> {
        let (path, turn) = (&args.files.manifest, args.files.turn()?);
        Manifest::load(path, sdk::normalise)?;
        let original = FILE_SIZE.read(path)?;
        Ok(Self {
            args,
            roots: RootList::new(text::decode(&original)?),
            original,
            previous: Previous::read(&args.files.lock())?,
            client: net::Client::new(&args.net)?,
            _turn: turn,
        })
    }

    fn stage<'s>(&'s self, manifest: &'s Manifest) -> Stage<'s> {
        Stage {
            client: &self.client,
            manifest,
            folder: self.args.files.manifest.parent().unwrap_or(Path::new("")),
            previous: &self.previous,
            update: &Update::Nothing,
            scan: !self.args.no_scan,
        }
    }

    /// Locks, and writes both files or neither.
    fn finish(&self) -> Result<()> {
        let (manifest_path, lock_path) = (&self.args.files.manifest, self.args.files.lock());
        let (lock, causes) = self.stage(&self.roots.manifest()?).run()?;
        let problem = format!(
            "{} changed while it was being locked",
            manifest_path.display()
        );
        ensure!(
            FILE_SIZE.read(manifest_path)? == self.original,
            with_hint(problem, "run the command again")
        );

        // The manifest goes first: after a kill between the two, `lock` completes the change.
        let is_edited = self.roots.text() != text::decode(&self.original)?;
        if is_edited {
            file::replace(manifest_path, self.roots.text().as_bytes())?;
        }
        if let Err(error) = lock.save(&lock_path) {
            if is_edited {
                file::replace(manifest_path, &self.original).with_context(|| {
                    format!("{error:#}, and the manifest could not be put back")
                })?;
            }
            return Err(error);
        }
        if is_edited || lock != self.previous.lock {
            report::note(
                Diff::new(&self.previous.lock, &lock)
                    .with_causes(causes)
                    .text(),
            );
            let manifest = if is_edited {
                format!("{} and ", manifest_path.display())
            } else {
                String::new()
            };
            report::note(format_args!("Wrote {manifest}{}", lock_path.display()));
        }
        Ok(())
    }
}
