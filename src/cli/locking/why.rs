//! `accel-repo why`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::model::Lock;
use crate::report;
use crate::resolve::why;

const EXAMPLES: &str = "\
Examples:
  accel-repo why perl
  accel-repo why 'libdrm*' --lock third_party/rocm.lock.json";

/// Show how each root brings a package into the lock
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A name or a glob
    package: String,
    /// The lock file
    #[arg(long, value_name = "FILE", default_value = "accel.lock.json")]
    lock: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    report::output(why::explain(&Lock::require(&args.lock)?, &args.package)?)?;
    Ok(ExitCode::SUCCESS)
}
