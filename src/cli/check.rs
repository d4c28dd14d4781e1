//! `accel-repo check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};

use crate::elf::Cpu;
use crate::gpu;
use crate::model::Lock;
use crate::report;
use crate::runtime::check::{self, Graph, Options, Verdict, Version};
use crate::runtime::host::Host;
use crate::sdk;

const EXAMPLES: &str = "\
Examples:
  accel-repo check runtime/ --lock accel.lock.json
  accel-repo check runtime/ --gfx gfx942 --max-glibc 2.35
  accel-repo check xla_rocm_plugin.so --graph mermaid";

/// Prove, by reading files only, that a folder of libraries will load.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A bundle, any other folder, or one library or program
    dir: PathBuf,
    /// Name the package that would meet each need, and take defaults from the lock's manifest
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// A GPU whose kernels must be there
    #[arg(long, value_name = "TARGET")]
    gfx: Vec<String>,
    /// A library that the host supplies, besides glibc, libstdc++ and libgcc
    #[arg(long, value_name = "SONAME")]
    host: Vec<String>,
    /// The CPU that the files must be for [default: that of most files]
    #[arg(long)]
    cpu: Option<Cpu>,
    /// The newest glibc that may be needed, such as 2.35
    #[arg(long, value_name = "VERSION")]
    max_glibc: Option<Version>,
    /// The newest libstdc++ symbol version that may be needed, such as 3.4.30
    #[arg(long, value_name = "VERSION")]
    max_glibcxx: Option<Version>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Print the dependency graph, with sizes; findings go to stderr
    #[arg(long, value_name = "FORMAT", conflicts_with = "json")]
    graph: Option<Graph>,
}

impl Args {
    /// Checks, and prints nothing.
    pub fn verdict(&self) -> Result<Verdict> {
        let lock = self.lock.as_deref().map(Lock::require).transpose()?;
        let manifest = lock.as_ref().and_then(|lock| lock.manifest.clone());
        let manifest = manifest.unwrap_or_default();
        let ceiling = |flag: &Option<Version>, locked: &Option<String>| match (flag, locked) {
            (None, Some(text)) => (text.parse().map(Some))
                .map_err(|error: String| anyhow!(error))
                .context("cannot use a ceiling in the manifest's `[runtime]`"),
            _ => Ok(flag.clone()),
        };
        let targets = if self.gfx.is_empty() {
            manifest.gpu_targets()
        } else {
            &self.gfx
        };
        let runtime = &manifest.runtime;
        let mut host = Host::of(runtime);
        host.added.extend_from_slice(&self.host);
        let options = Options {
            cpu: self.cpu,
            gpu_targets: targets
                .iter()
                .map(|target| gpu::normalise(target))
                .collect::<Result<_>>()?,
            host,
            rules: sdk::rules(runtime),
            max_glibc: ceiling(&self.max_glibc, &runtime.max_glibc)?,
            max_glibcxx: ceiling(&self.max_glibcxx, &runtime.max_glibcxx)?,
            lock,
        };
        check::check(&self.dir, &options)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let verdict = args.verdict()?;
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
