//! `accel-repo init`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ArgGroup;

use crate::cli::gpus::GpuArgs;
use crate::edit::starter;
use crate::file;
use crate::model::manifest::{AptSource, Manifest, Neuron, Rocm};
use crate::report::{self, with_hint};
use crate::sdk::{self, ubuntu};

const EXAMPLES: &str = "\
Examples:
  accel-repo init --rocm 7.2.2 --gfx gfx942
  accel-repo init --rocm 7.14 --gfx gfx942,gfx950 amdrocm-blas amdrocm-rccl
  accel-repo init --neuron latest --instance inf2
  accel-repo init --source /srv/debian --suite bookworm \\
      --keyring /usr/share/keyrings/debian-archive-keyring.gpg libamdhip64-5";

/// Write a commented starting manifest, and print the lines for MODULE.bazel
#[derive(clap::Args)]
#[command(mut_arg("gfx", |arg| arg.conflicts_with("neuron").help("The GPU targets to keep, such as gfx942 [default: all]")))]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("vendor").args(["rocm", "neuron"]))]
#[command(group = ArgGroup::new("origin").args(["rocm", "neuron", "source"]).required(true).multiple(true))]
pub struct Args {
    /// The packages to lock [default with --rocm: HIP and rocBLAS]
    #[arg(value_name = "PACKAGE", required_unless_present_any = ["vendor", "gfx"])]
    packages: Vec<String>,
    /// Start from this ROCm release
    #[arg(long, value_name = "RELEASE")]
    rocm: Option<String>,
    #[command(flatten)]
    gpus: GpuArgs,
    /// Start from this Neuron SDK release, or `latest`
    #[arg(long, value_name = "RELEASE")]
    neuron: Option<String>,
    /// The instance family, such as inf2
    #[arg(long, value_name = "FAMILY", requires = "neuron")]
    instance: Option<String>,
    /// The Ubuntu release under the vendor's packages [default: jammy]
    #[arg(long, value_name = "NAME", requires = "vendor")]
    distro: Option<String>,
    /// Take packages from this apt repository: a URL or a folder
    #[arg(long, value_name = "URL", requires = "suite")]
    source: Option<String>,
    /// The source's suite, such as bookworm
    #[arg(long, value_name = "NAME", requires = "source")]
    suite: Option<String>,
    /// The source's public key: a file or a URL
    #[arg(long, value_name = "FILE", requires = "source")]
    keyring: Option<String>,
    /// Check no signature of the source
    #[arg(long, requires = "source", conflicts_with = "keyring")]
    trusted: bool,
    /// The file to write; it must not exist
    #[arg(long, value_name = "FILE", default_value = "accel.toml")]
    manifest: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = args.manifest.clone();
    starter::check_vacant(&path, "--manifest")?;
    let text = starter::render(&describe(args)?);
    let manifest = Manifest::parse(&text, sdk::normalise)
        .context("these flags do not make a valid manifest")?;
    file::create(&path, text.as_bytes())?;
    announce(&manifest, &path, &path.with_extension("lock.json"))
}

/// Says what to do with a new manifest.
pub fn announce(manifest: &Manifest, path: &Path, lock: &Path) -> Result<ExitCode> {
    report::note(format_args!("Wrote {}", path.display()));
    let (lines, hub) = starter::module_lines(manifest, path, lock);
    report::note(format_args!(
        "Add these lines to MODULE.bazel, then run `bazel run @{hub}//:lock`:\n"
    ));
    report::output(lines)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(mut args: Args) -> Result<Manifest> {
    args.packages.extend(args.gpus.take_other_words());
    if args.packages.is_empty() && args.rocm.is_none() && args.neuron.is_none() {
        let hint = "name the packages to take from the source";
        return Err(with_hint("no package is named", hint));
    }
    let mut manifest = Manifest {
        packages: args.packages,
        ..Manifest::default()
    };
    manifest.runtime.per_library = true;
    let distro = Some(ubuntu::codename(args.distro.as_deref())?);
    if let Some(url) = &args.source {
        let place = |text: &str| from_manifest(text, &args.manifest);
        manifest.sources.push(AptSource {
            urls: vec![place(url.trim_end_matches('/'))?],
            suite: args.suite.unwrap_or_default(),
            keyring: args.keyring.as_deref().map(place).transpose()?,
            trusted: args.trusted,
            ..AptSource::default()
        });
        sdk::known::recognise(&mut manifest);
        if manifest
            .sources
            .iter()
            .any(|source| !source.trusted && source.keyring.is_none())
        {
            return Err(with_hint(
                "nothing says who signs the source",
                "pass `--keyring FILE`, or `--trusted` if it is unsigned",
            ));
        }
    }
    let gfx = args.gpus.gpus()?;
    if let Some(release) = args.neuron {
        manifest.neuron = Some(Neuron {
            release: Some(release),
            distro,
            instance: args.instance,
            ..Neuron::default()
        });
    } else if args.rocm.is_some() || !gfx.is_empty() {
        let starter = args
            .rocm
            .as_deref()
            .map(sdk::starter_packages)
            .transpose()?;
        if manifest.packages.is_empty() {
            manifest.packages = starter.unwrap_or_default();
        }
        manifest.rocm = Some(Rocm {
            distro: distro.filter(|_| args.rocm.is_some()),
            release: args.rocm,
            gfx,
            ..Rocm::default()
        });
    }
    Ok(manifest)
}

/// A URL as it is; a path so that it means the same from the manifest's folder.
fn from_manifest(location: &str, manifest: &Path) -> Result<String> {
    if location.contains("://") || location == ubuntu::KEYRING_NAME {
        return Ok(location.into());
    }
    let real = Path::new(location)
        .canonicalize()
        .with_context(|| format!("cannot find {location}"))?;
    if location.starts_with('/') {
        return Ok(location.into());
    }
    let manifest = std::path::absolute(manifest)?;
    let folder = manifest
        .parent()
        .and_then(|folder| folder.canonicalize().ok());
    Ok(
        match folder.and_then(|folder| real.strip_prefix(folder).ok()) {
            Some(inside) => format!("./{}", inside.display()),
            None => real.display().to_string(),
        },
    )
}
