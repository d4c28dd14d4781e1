//! `accel-repo unpack`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::Result;

use crate::archive::{self, Options};
use crate::cli::gpus::GpuArgs;
use crate::gpu;
use crate::wheel::install;
use crate::{report, text};

const EXAMPLES: &str = "\
Examples:
  accel-repo unpack rocblas.deb --out rocblas --strip-prefix opt/rocm-7.2.2 --gfx gfx942
  accel-repo unpack sdk.tar.zst --out sdk --include 'lib/**' --exclude '**/*.a'
  accel-repo unpack jax_rocm7_pjrt.whl --out site-packages";

/// Unpack a deb, tarball or zip, or install a wheel
#[derive(clap::Args)]
#[command(mut_arg("gfx", |arg| arg.help("Leave out the kernel files of all other GPU targets")))]
#[command(after_help = EXAMPLES, override_usage = "accel-repo unpack [OPTIONS] --out <DIR> <ARCHIVE>")]
pub struct Args {
    /// The archive, recognised by its content; one named *.whl is installed as a wheel
    #[arg(required_unless_present = "gfx")]
    archive: Option<PathBuf>,
    /// The folder to fill; if it exists, nothing in it is overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Unpack only what is in this folder of the archive, without the folder itself
    #[arg(long, value_name = "PREFIX")]
    strip_prefix: Option<String>,
    /// Keep only paths that match, after stripping; `**` crosses folders (repeatable)
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Leave out paths that match, even if included (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    #[command(flatten)]
    gpus: GpuArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (archive, chosen) = args.gpus.path_and_gpus(args.archive)?;
    let offered = Mutex::new(BTreeSet::new());
    let keep = |path: &str| {
        if let Ok(mut offered) = offered.lock() {
            offered.extend(gpu::targets_of(path).map(str::to_owned));
        }
        gpu::keeps(&chosen, path)
    };
    let options = Options {
        strip_prefix: args.strip_prefix.as_deref().unwrap_or_default(),
        include: &args.include,
        exclude: &args.exclude,
        keep: Some(&keep),
        ..Options::default()
    };
    let unpacked = if archive.extension().is_some_and(|end| end == "whl") {
        install::install_part(&archive, &args.out, &options)?
    } else {
        archive::unpack(&archive, &args.out, &options)?
    };
    unpacked.warnings.iter().for_each(report::warn);
    let offered = offered.into_inner()?;
    for target in &chosen {
        if !offered.is_empty() && !target.runs_any(&offered) {
            report::warn(format_args!(
                "{} has no kernel files for `{target}`, only for {}",
                archive.display(),
                text::quoted(&offered)
            ));
        }
    }
    Ok(ExitCode::SUCCESS)
}
