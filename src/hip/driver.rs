//! Starts the compiler that follows an action's request.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, bail};

/// The program and arguments that follow an action's request.
pub fn command(words: &[OsString]) -> Result<Command> {
    let [program, arguments @ ..] = words else {
        bail!("the request is followed by no command");
    };
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}

/// Runs the compiler, which prints its own diagnostics.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    // clang leaves folders behind for each GPU.
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    command.env("TMPDIR", scratch.path());
    let status = (command.status()).with_context(|| format!("cannot start {program}"))?;
    if status.success() {
        Ok(())
    } else {
        bail!("the HIP compiler ended with {status}")
    }
}
