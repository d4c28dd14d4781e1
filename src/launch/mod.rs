//! Starts a user's program with a hub's runtime: as it is, on a mock GPU, or on AMD's simulator.
//!
//! `bazel/private/launch.bzl` writes the request, and `native/` holds the libraries that are loaded
//! into the program.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::gpu::Gfx;
use crate::hip::mixture;
use crate::model::{Lock, Manifest};
use crate::report::{self, with_hint};
use crate::sdk;

mod environment;
mod glibc;
pub mod journal;
mod mock;
mod outside;
mod runfiles;
mod simulator;
mod smoke;
mod topology;

#[cfg(feature = "lock")]
pub use glibc::version_that_host_lacks;

use environment::Environment;
use mock::Mock;
use runfiles::Runfiles;

/// Every path is relative to a runfiles tree.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The name that users know the hub by.
    hub: String,
    lock: PathBuf,
    runtime: PathBuf,
    /// Absent if the lock has no glibc.
    glibc: Option<glibc::Files>,
    mode: Mode,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Mode {
    Run {},
    MockGpu { mock: PathBuf },
    Simulator {},
    SmokeTest { mock: PathBuf, calls: PathBuf },
}

/// A request, with what it leads to on this machine.
struct Launcher<'a> {
    request: &'a Request,
    runfiles: Runfiles,
    /// The program's runtime.
    runtime: PathBuf,
    /// The GPUs that `--gfx` names.
    chosen_gpus: Vec<Gfx>,
}

impl Launcher<'_> {
    fn lock(&self) -> Result<Lock> {
        Lock::require(&self.runfiles.own(&self.request.lock))
    }

    /// The GPUs that `--gfx` names, else at most `most` of the manifest's, else the default one.
    fn gpus(&self, lock: &Lock, most: usize) -> Vec<Gfx> {
        let listed = lock.manifest.iter().flat_map(Manifest::gpu_targets);
        let default = vec![sdk::device().default_gpu];
        [
            self.chosen_gpus.clone(),
            listed.take(most).cloned().collect(),
        ]
        .into_iter()
        .find(|gpus| !gpus.is_empty())
        .unwrap_or(default)
    }

    /// What every mode sets. `more` is a further folder of libraries that the program will load.
    fn environment(&self, more: Option<PathBuf>) -> Result<Environment> {
        let mut environment = Environment::default();
        environment.set(&sdk::device().root_variable, &self.runtime);
        let folders = Vec::from_iter([self.runtime.join("lib")].into_iter().chain(more));
        glibc::use_locked_if_needed(self, &folders, &mut environment)?;
        Ok(environment)
    }
}

/// Splits `--gfx GPU…` and any `--` off the front of a command line.
fn take_gpus(mut words: &[OsString]) -> Result<(Vec<Gfx>, &[OsString])> {
    let (mut gpus, mut is_in_list) = (Vec::new(), false);
    while let [word, rest @ ..] = words {
        let word = word.to_string_lossy();
        let list = match word.strip_prefix("--gfx=") {
            Some(list) => list,
            None if word == "--" => return Ok((gpus, rest)),
            None if word == "--gfx" && !rest.is_empty() => {
                gpus.extend(Gfx::parse_list(&rest[0].to_string_lossy())?);
                (words, is_in_list) = (&rest[1..], true);
                continue;
            }
            None if is_in_list && Gfx::parse_list(&word).is_ok() => &word,
            None => break,
        };
        gpus.extend(Gfx::parse_list(list)?);
        words = rest;
    }
    Ok((gpus, words))
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// Runs a program to its end, and returns its status as a shell would. This process outlives a
/// signal, since it has a report to print and a folder to remove.
fn wait_for(mut command: Command) -> Result<ExitCode> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let mut child = command.spawn().with_context(|| cannot_start(&command))?;
    loop {
        if let Some(status) = child.try_wait()? {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok(ExitCode::from(code.unwrap_or(1) as u8));
        }
        let others = signals.wait().filter(|number| *number != SIGCHLD);
        for signal in others.filter_map(Signal::from_named_raw) {
            // The program may have ended just now.
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}

/// `words` are the launcher's own runfiles tree, and then its caller's arguments.
pub fn run(request: Request, words: &[OsString]) -> Result<ExitCode> {
    let (own_tree, words) = words.split_first().context("no runfiles are named")?;
    let (chosen_gpus, words) = take_gpus(words)?;
    let runfiles = Runfiles::find(own_tree.as_ref(), words)?;
    // No rule sees all that a `cc_binary` links.
    if let Some(problem) = mixture::of_hubs("the program", runfiles.hubs_with_hip(&request.runtime))
    {
        report::warn(problem.one_line());
    }
    let launcher = Launcher {
        request: &request,
        runtime: runfiles.runtime(&request.runtime),
        runfiles,
        chosen_gpus,
    };
    let program = |target: &str, environment: &Environment| {
        let label = format!("@{}//:{target}", request.hub);
        let [program, arguments @ ..] = words else {
            return Err(with_hint(
                format!("{label} was given no program to run"),
                format!(
                    "write `bazel test --run_under={label} //:a_test`, or `bazel run {label} -- PROGRAM`"
                ),
            ));
        };
        let mut command = environment.command(program);
        command.args(arguments);
        Ok(command)
    };
    match &request.mode {
        Mode::Run {} => {
            ensure!(
                launcher.chosen_gpus.is_empty(),
                with_hint(
                    "`:run` uses the machine's own GPUs, so it takes no `--gfx`",
                    "use `:mock_gpu` or `:simulator` to choose one"
                )
            );
            let mut command = program("run", &launcher.environment(None)?)?;
            Err(command.exec()).with_context(|| cannot_start(&command))
        }
        Mode::MockGpu { mock } => {
            let (lock, mut environment) = (launcher.lock()?, launcher.environment(None)?);
            let mock = Mock::new(
                &launcher.runfiles.own(mock),
                launcher.gpus(&lock, 1),
                &mut environment,
            )?;
            let command = program("mock_gpu", &environment)?;
            report::note(mock.announcement());
            let status = wait_for(command)?;
            report::note(mock.report(&launcher, &lock)?);
            Ok(status)
        }
        Mode::Simulator {} => {
            let (environment, _folder) = simulator::set_up(&launcher)?;
            wait_for(program("simulator", &environment)?)
        }
        Mode::SmokeTest { mock, calls } => {
            let files = [mock, calls].map(|path| launcher.runfiles.own(path));
            smoke::run(&launcher, &files[0], &files[1], words)
        }
    }
}
