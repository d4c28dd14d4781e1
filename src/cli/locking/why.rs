//! `accel-repo why`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::inspect::{why, why_library};
use crate::model::Lock;
use crate::report;

const EXAMPLES: &str = "\
Examples:
  accel-repo why perl
  accel-repo why libamd_comgr.so.3
  accel-repo why 'libdrm*' --lock third_party/rocm.lock.json";

/// Show how each root brings a package or a library into the lock
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A package's name, a glob over names, or a library's soname
    package: String,
    /// The lock file
    #[arg(long, value_name = "FILE", default_value = "accel.lock.json")]
    lock: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (lock, name) = (Lock::require(&args.lock)?, &args.package);
    report::output(if why_library::is_library(&lock, name) {
        why_library::explain(&lock, name)?
    } else {
        why::explain(&lock, name)?
    })?;
    Ok(ExitCode::SUCCESS)
}
