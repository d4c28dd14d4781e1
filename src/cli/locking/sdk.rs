//! `accel-repo sdk`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::lock::Files;
use crate::cli::gpus::GpuArgs;
use crate::folder::needs::Remedy;
use crate::folder::tarball::Tarball;
use crate::folder::{Recipe, install, usage};
use crate::gpu::Gfx;
use crate::launch::version_that_host_lacks;
use crate::lock::progress::Bar;
use crate::model::{Arch, Artifact, Lock, Manifest};
use crate::net::{self, Client};
use crate::report::{self, with_hint};
use crate::{sdk, text};

const EXAMPLES: &str = "\
Examples:
  eval \"$(accel-repo sdk rocm/)\"           Make the folder, and use it in this shell
  accel-repo sdk rocm/ --for xla           Also list what XLA would miss in it
  accel-repo sdk --tar rocm.tar.zst --gfx gfx942";

/// Write the locked packages as one folder in the vendor's layout, for XLA, CMake and others
#[derive(clap::Args)]
#[command(mut_arg("gfx", |arg| arg.help("Keep only these of the manifest's GPUs")))]
#[command(after_help = EXAMPLES, override_usage = "accel-repo sdk [OPTIONS] <DIR|--tar <FILE>>")]
pub struct Args {
    /// The folder to make, or to bring up to date
    #[arg(required_unless_present_any = ["tar", "gfx"])]
    dir: Option<PathBuf>,
    /// Write the folder as a reproducible .tar.zst or .tar.gz
    #[arg(long, value_name = "FILE")]
    tar: Option<PathBuf>,
    #[command(flatten)]
    gpus: GpuArgs,
    /// One of the lock's arches [default: its only one, else this machine's]
    #[arg(long)]
    arch: Option<String>,
    /// List what this build system needs and the folder lacks; exit 1 if there is any
    #[arg(long = "for", value_name = "SYSTEM", value_parser = ["xla"], ignore_case = true)]
    system: Option<String>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    network: net::Options,
}

/// The lock, which must agree with the manifest that it is named after, if that exists.
fn fresh_lock(files: &Files) -> Result<Lock> {
    let (path, _turn) = (files.lock(), files.turn()?);
    let lock = Lock::require(&path)?;
    let fault = if files.manifest.with_extension("lock.json") == path && files.manifest.exists() {
        lock.staleness(&Manifest::load(&files.manifest, sdk::normalise)?)
    } else {
        lock.defect()
    };
    match fault {
        Some(cause) => Err(with_hint(
            format!("{} is stale: {cause}", path.display()),
            "run `accel-repo lock`",
        )),
        None => Ok(lock),
    }
}

fn chosen_arch(lock: &Lock, asked: Option<&str>) -> Result<String> {
    let locked = BTreeSet::from_iter(lock.suppliers().map(|artifact| artifact.arch.as_str()));
    let arch = match (asked, locked.first()) {
        (Some(asked), _) => Arch::normalise(asked)?,
        (None, Some(only)) if locked.len() == 1 => (*only).to_owned(),
        (None, _) => Arch::normalise(std::env::consts::ARCH)?,
    };
    let hint = if locked.is_empty() {
        "add one to `packages` in the manifest".to_owned()
    } else {
        format!("give `--arch` one of {}", text::quoted(&locked))
    };
    ensure!(
        locked.contains(&*arch),
        with_hint(format!("no package is locked for {arch}"), hint)
    );
    Ok(arch)
}

/// Says what the folder lacks: in full for the build system that was asked about. Returns whether that one is served.
fn report_needs(recipe: &Recipe, root: &Path, asked: Option<&str>) -> Result<bool> {
    let Some(system) = asked.map(str::to_lowercase) else {
        for system in recipe.build_systems() {
            let count = recipe.lacking(system, root)?.values().map(Vec::len).sum();
            if count > 0 {
                let (name, files) = (system.to_uppercase(), text::count(count, "file"));
                report::note(format_args!(
                    "{name} would miss {files}; `--for {system}` names them and their packages."
                ));
            }
        }
        return Ok(true);
    };
    let name = system.to_uppercase();
    if !recipe.build_systems().any(|known| known == system) {
        bail!(with_hint(
            format!("{name} takes no folder of this lock's SDK"),
            "leave out `--for`"
        ));
    }
    let lacking = recipe.lacking(&system, root)?;
    for (remedy, files) in &lacking {
        let remedy = match remedy {
            Remedy::Setting(line) => format!("set `{line}`"),
            Remedy::Package(package) => format!("add `{package}`"),
            Remedy::None => "no package of this publisher is known to have that".to_owned(),
        };
        report::note(format_args!(
            "error: {name} needs {}; {remedy}",
            files.join(", ")
        ));
    }
    if lacking.is_empty() {
        report::note(format_args!("The folder has all that {name} needs."));
    }
    Ok(lacking.is_empty())
}

fn folder_and_gpus(args: &mut Args) -> Result<(Option<PathBuf>, Vec<Gfx>)> {
    let mut others = args.gpus.take_other_words().into_iter().map(PathBuf::from);
    let dir = args.dir.take().or_else(|| others.next());
    if let Some(extra) = others.next() {
        bail!(with_hint(
            format!("`{}` is not a GPU target", extra.display()),
            "name one folder"
        ));
    }
    let hint = "name a folder, or give `--tar FILE`";
    ensure!(
        dir.is_some() || args.tar.is_some(),
        with_hint("there is nothing to write", hint)
    );
    Ok((dir, args.gpus.gpus()?))
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let (dir, gpus) = folder_and_gpus(&mut args)?;
    let tarball = args.tar.as_deref().map(Tarball::new).transpose()?;
    let mut lock = fresh_lock(&args.files)?;
    if let Some(manifest) = lock.manifest.as_mut().filter(|_| !gpus.is_empty()) {
        manifest.narrow_gpus(gpus)?;
    }
    let (arch, rules) = (
        chosen_arch(&lock, args.arch.as_deref())?,
        sdk::rules_of(&lock),
    );
    let recipe = Recipe::new(&lock, &arch, &rules)?;
    let download = || {
        let downloads = Vec::from_iter(recipe.artifacts().map(Artifact::download));
        let client = Client::new(&args.network)?;
        client.download_all(&downloads, &Bar::new(&downloads), |_, file| {
            Ok(file.path.clone())
        })
    };

    let (mut lines, mut root) = (String::new(), PathBuf::new());
    if let Some(dir) = &dir {
        let is_new = (recipe.install(dir, download))
            .with_context(|| format!("cannot make {}", dir.display()))?;
        root = std::path::absolute(dir)?.components().collect();
        report::note(if is_new {
            format!(
                "Wrote {} ({})",
                dir.display(),
                report::size(install::size(&root)?)
            )
        } else {
            format!("{} is unchanged", dir.display())
        });
        let lacked = version_that_host_lacks(&root.join("lib"))?;
        if let Some(version) = &lacked {
            let run = root.join("lib/accel/run");
            report::note(format_args!(
                "Its libraries need {version}, which this machine lacks. Start your programs with {}",
                run.display()
            ));
        }
        lines = usage::of_folder(&recipe, &root, lacked.is_some());
    }
    let mut workspace = None;
    if let Some(tarball) = &tarball {
        let workspace = workspace.insert(tarball.workspace()?);
        // The folder may hold files that the user has added, so the tarball gets a fresh one.
        recipe.write_recorded(&workspace.tree, &download()?)?;
        let (url, sha256, size) = tarball.write(workspace)?;
        report::note(format_args!(
            "Wrote {} ({}), with SHA-256 {sha256}",
            tarball.path.display(),
            report::size(size)
        ));
        (root, lines) = (
            workspace.tree.clone(),
            lines + &usage::of_tarball(&recipe, url, sha256),
        );
    }
    report::output(lines)?;
    let is_served = report_needs(&recipe, &root, args.system.as_deref())?;
    Ok(ExitCode::from(u8::from(!is_served)))
}
