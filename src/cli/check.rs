//! `accel-repo check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::gpus::GpuArgs;
use crate::elf::Cpu;
use crate::model::Lock;
use crate::model::ceiling::Version;
use crate::report::{self, Problem};
use crate::runtime::check::{self, GraphFormat, Options};

const EXAMPLES: &str = "\
Examples:
  accel-repo check runtime/ --lock accel.lock.json
  accel-repo check runtime/ --gfx gfx942 --max-glibc 2.35
  accel-repo check xla_rocm_plugin.so --graph mermaid";

/// Prove, by reading files only, that a folder of libraries will load.
#[derive(clap::Args)]
#[command(mut_arg("gfx", |arg| arg.help("A GPU whose kernels must be there")))]
#[command(after_help = EXAMPLES, override_usage = "accel-repo check [OPTIONS] <DIR>")]
pub struct Args {
    /// A runtime, any other folder, or one library or program
    #[arg(required_unless_present = "gfx")]
    dir: Option<PathBuf>,
    /// Name the package that would meet each need, and take defaults from the lock's manifest
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    #[command(flatten)]
    gpus: GpuArgs,
    /// A library that the host supplies, besides glibc, libstdc++ and libgcc
    #[arg(long, value_name = "SONAME")]
    host: Vec<String>,
    /// A further folder that search paths may lead to; its files are checked as far as they are loaded
    #[arg(long, value_name = "FOLDER")]
    with: Vec<PathBuf>,
    /// The CPU that the files must be for [default: that of most files]
    #[arg(long)]
    cpu: Option<Cpu>,
    /// The newest glibc that may be needed, such as 2.35
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| flag_value(Version::glibc(text)))]
    max_glibc: Option<Version>,
    /// The newest libstdc++ symbol version that may be needed, such as 3.4.30
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| flag_value(Version::glibcxx(text)))]
    max_glibcxx: Option<Version>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Print the dependency graph, with sizes; findings go to stderr
    #[arg(long, value_name = "FORMAT", conflicts_with = "json")]
    graph: Option<GraphFormat>,
    /// The Bazel repository that the lock belongs to, which the rules give for the sake of remedies
    #[arg(long, hide = true)]
    hub: Option<String>,
}

/// clap prints only an error's own text, so the hint joins it.
fn flag_value(version: Result<Version>) -> Result<Version, String> {
    version.map_err(|error| Problem::of(&error).one_line())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (dir, gpus) = args.gpus.path_and_gpus(args.dir)?;
    let lock = args.lock.as_deref().map(Lock::require).transpose()?;
    let mut options = Options::for_lock(lock)?;
    if !gpus.is_empty() {
        options.gpu_targets = gpus;
    }
    options.cpu = args.cpu;
    options.host.added.extend(args.host);
    options.max_glibc = args.max_glibc.or(options.max_glibc);
    options.max_glibcxx = args.max_glibcxx.or(options.max_glibcxx);
    (options.further_folders, options.hub) = (args.with, args.hub);
    let verdict = check::check(&dir, &options)?;
    verdict.warnings.iter().for_each(report::warn);
    match args.graph {
        Some(format) => {
            report::output(verdict.graph(format))?;
            report::note(verdict.to_string().trim_end());
        }
        None if args.json => report::output(serde_json::to_string_pretty(&verdict)? + "\n")?,
        None => report::output(&verdict)?,
    }
    Ok(ExitCode::from(u8::from(!verdict.ok)))
}
