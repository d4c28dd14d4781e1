//! The command line: one file a command, each of which parses, calls and prints.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::report;

mod bazel;
mod check;
#[cfg(feature = "lock")]
mod completions;
#[cfg(feature = "lock")]
mod diff;
#[cfg(feature = "lock")]
mod import;
#[cfg(feature = "lock")]
mod init;
#[cfg(feature = "lock")]
mod lock;
#[cfg(feature = "lock")]
mod mirror;
mod patch;
#[cfg(feature = "lock")]
mod sbom;
mod unpack;
mod wheels;
#[cfg(feature = "lock")]
mod why;

const EXAMPLES: &str = "\
Examples:
  accel-repo init --rocm 7.2.2 --gfx gfx942    Write accel.toml
  accel-repo lock                              Pin what it names in accel.lock.json
  accel-repo lock --update rocblas             Move one pin
  accel-repo unpack rocblas.deb --out rocblas  Unpack one package
  accel-repo check runtime/                    Prove that a bundle will load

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
    #[cfg(feature = "lock")]
    Init(init::Args),
    #[cfg(feature = "lock")]
    Import(import::Args),
    #[cfg(feature = "lock")]
    Lock(lock::Args),
    #[cfg(feature = "lock")]
    Why(why::Args),
    #[cfg(feature = "lock")]
    Diff(diff::Args),
    #[cfg(feature = "lock")]
    Mirror(mirror::Args),
    #[cfg(feature = "lock")]
    Sbom(sbom::Args),
    Unpack(unpack::Args),
    Patch(patch::Args),
    Check(check::Args),
    Wheels(wheels::Args),
    #[cfg(feature = "lock")]
    Completions(completions::Args),
    #[command(hide = true)]
    Bazel(bazel::Args),
}

fn run(command: Command) -> Result<ExitCode> {
    // `bazel run` starts a program in its runfiles; paths on the command line are the user's.
    if let Some(folder) = std::env::var_os("BUILD_WORKING_DIRECTORY") {
        std::env::set_current_dir(&folder)
            .with_context(|| format!("cannot enter BUILD_WORKING_DIRECTORY {folder:?}"))?;
    }
    match command {
        #[cfg(feature = "lock")]
        Command::Init(args) => init::run(args),
        #[cfg(feature = "lock")]
        Command::Import(args) => import::run(args),
        #[cfg(feature = "lock")]
        Command::Lock(args) => lock::run(args),
        #[cfg(feature = "lock")]
        Command::Why(args) => why::run(args),
        #[cfg(feature = "lock")]
        Command::Diff(args) => diff::run(args),
        #[cfg(feature = "lock")]
        Command::Mirror(args) => mirror::run(args),
        #[cfg(feature = "lock")]
        Command::Sbom(args) => sbom::run(args),
        Command::Unpack(args) => unpack::run(args),
        Command::Patch(args) => patch::run(args),
        Command::Check(args) => check::run(args),
        Command::Wheels(args) => wheels::run(args),
        #[cfg(feature = "lock")]
        Command::Completions(args) => completions::run(args),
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
