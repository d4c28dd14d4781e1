//! The command line: one file a command, each of which parses, calls and prints.

use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::report;

mod bazel;
mod check;
mod gpus;
mod kernels;
#[cfg_attr(not(feature = "lock"), path = "without_locking.rs")]
mod locking;
mod patch;
mod unpack;
mod wheels;

const EXAMPLES: &str = "\
Examples:
  accel-repo init --rocm 7.2.2 --gfx gfx942    Write accel.toml
  accel-repo lock                              Pin what it names in accel.lock.json
  accel-repo lock --update rocblas             Move one pin
  accel-repo unpack rocblas.deb --out rocblas  Unpack one package
  accel-repo check runtime/                    Prove that a runtime will load

Run `accel-repo COMMAND --help` for a command's flags and examples.";

/// Pinned, relocatable, checked ROCm and Neuron runtimes for Bazel.
#[derive(Parser)]
#[command(name = "accel-repo", bin_name = "accel-repo", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Locking(locking::Command),
    Unpack(unpack::Args),
    Patch(patch::Args),
    Kernels(kernels::Args),
    Check(check::Args),
    Wheels(wheels::Args),

    #[command(hide = true)]
    Bazel(bazel::Args),
}

/// Keeps an error's hint when clap prints it.
fn parsed<T: FromStr<Err = anyhow::Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| report::explain(&error))
}

fn run(command: Command) -> Result<ExitCode> {
    // `bazel run` starts a program in its runfiles; paths on the command line are the user's.
    if let Some(folder) = std::env::var_os("BUILD_WORKING_DIRECTORY")
        && !matches!(command, Command::Bazel(_))
    {
        std::env::set_current_dir(&folder)
            .with_context(|| format!("cannot enter BUILD_WORKING_DIRECTORY {folder:?}"))?;
    }
    match command {
        Command::Locking(command) => command.run(),
        Command::Unpack(args) => unpack::run(args),
        Command::Patch(args) => patch::run(args),
        Command::Kernels(args) => kernels::run(args),
        Command::Check(args) => check::run(args),
        Command::Wheels(args) => wheels::run(args),

        Command::Bazel(args) => bazel::run(args),
    }
}

/// Runs the process's command line. Exits 0 on success, 1 on a failure or finding, 2 on wrong usage.
pub fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        report::error(&error);
        ExitCode::FAILURE
    })
}
