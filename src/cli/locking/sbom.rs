//! `accel-repo sbom`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::inspect::sbom;
use crate::model::Lock;
use crate::report;

const EXAMPLES: &str = "\
Examples:
  accel-repo sbom > accel.cdx.json
  accel-repo sbom --lock neuron.lock.json > neuron.cdx.json";

/// Print a lock's packages and wheels as a CycloneDX bill of materials
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock to describe
    #[arg(long, value_name = "FILE", default_value = "accel.lock.json")]
    lock: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let document = sbom::cyclonedx(&Lock::require(&args.lock)?);
    report::output(format_args!("{document:#}\n"))?;
    Ok(ExitCode::SUCCESS)
}
