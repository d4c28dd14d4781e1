//! `:smoke_test`: one call into each library of the runtime, on each GPU.
//!
//! `native/smoke` makes the calls, each in a process of its own, since a library that lacks a file may abort.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::mock::{self, Mock};
use super::{Environment, Launcher, outside};
use crate::gpu::Gfx;
use crate::model::Lock;
use crate::model::contents::stem;
use crate::parallel;
use crate::report::{self, with_hint};
use crate::runtime::check::{self, Verdict};
use crate::sdk::{self, Call};
use crate::text::count;

mod table;

use table::{Outcome, Row};

/// The status with which a call says that it could not be tried.
const SKIPPED: i32 = 77;
/// A call that hangs must not take the other results with it.
const PATIENCE: Duration = Duration::from_secs(240);

/// What a GPU's calls run on.
#[derive(Clone, Copy, PartialEq)]
enum Device {
    Mock,
    Simulator,
    Real,
}

struct SmokeTest<'a> {
    launcher: &'a Launcher<'a>,
    lock: Lock,
    environment: Environment,
    mock_library: &'a Path,
    program: &'a Path,
    hip: PathBuf,
    /// The check of the runtime, which is made only to explain a failure.
    verdict: OnceLock<Option<Verdict>>,
}

/// Runs the program. The status is `None` if it had to be stopped.
fn finish(mut command: std::process::Command) -> Result<(Option<ExitStatus>, String)> {
    let log = tempfile::NamedTempFile::new().context("cannot create a temporary file")?;
    command.stdin(Stdio::null());
    command
        .stdout(log.as_file().try_clone()?)
        .stderr(log.as_file().try_clone()?);
    let mut child = command
        .spawn()
        .with_context(|| super::cannot_start(&command))?;
    let (start, mut status) = (Instant::now(), None);
    while status.is_none() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
        status = child.try_wait()?;
    }
    if status.is_none() {
        child.kill()?;
        child.wait()?;
    }
    Ok((
        status,
        String::from_utf8_lossy(&crate::limits::FILE_SIZE.read(log.path())?).into_owned(),
    ))
}

impl SmokeTest<'_> {
    fn library(launcher: &Launcher, stem: &str) -> Option<PathBuf> {
        Some(launcher.runtime.join(format!("lib/{stem}.so"))).filter(|path| path.exists())
    }

    /// The GPUs that execute kernels here, and whether they are real.
    fn working_gpus(&self) -> Result<(Device, Vec<String>)> {
        let is_set = |name: &str| std::env::var_os(name).is_some();
        let device = if is_set(&sdk::device().simulator.folder_variable) {
            Device::Simulator
        } else if Path::new(&sdk::device().file).exists() && !is_set(mock::VARIABLE) {
            Device::Real
        } else {
            return Ok((Device::Mock, Vec::new()));
        };
        let mut command = self.environment.command(self.program);
        command.arg(&self.hip);
        let (_, said) = finish(command)?;
        let gpus = Vec::from_iter(
            said.lines()
                .filter(|line| line.starts_with("gfx"))
                .map(str::to_owned),
        );
        ensure!(
            device == Device::Real || !gpus.is_empty(),
            "HIP finds no GPU on the simulator:\n{said}"
        );
        if gpus.is_empty() {
            report::warn(format_args!(
                "this machine has {}, but HIP finds no GPU, so the mock is used: {}",
                sdk::device().file,
                said.trim()
            ));
        }
        Ok((device, gpus))
    }

    /// Why the check already knows that a call cannot work, if it does and takes that lightly.
    fn known_gap(&self, call: &Call, gpu: &str) -> Option<String> {
        let verdict = self.verdict.get_or_init(|| {
            let options = check::Options::for_lock(Some(self.lock.clone())).ok()?;
            check::check(&self.launcher.runtime, &options).ok()
        });
        let mut gaps = verdict.as_ref()?.tolerated();
        let gap = gaps.find(|gap| {
            call.libraries
                .iter()
                .any(|library| library == stem(crate::path::base_name(&gap.file)))
                && (gap.need == gpu || call.includes.contains(&gap.need))
        })?;
        Some(format!("{} {}", gap.file, gap.message))
    }

    fn try_call<'c>(
        &self,
        call: &'c Call,
        library: &Path,
        gpu: &'c str,
        device: Device,
    ) -> Result<Row<'c>> {
        let row = |outcome, files| Row {
            call,
            gpu,
            outcome,
            files,
        };
        if let (Device::Simulator, Some(reason)) = (device, &call.not_on_simulator) {
            return Ok(row(Outcome::NotTried(reason.clone()), BTreeSet::new()));
        }
        let (mut environment, home) = (self.environment.clone(), mock::scratch_folder()?);
        // A kernel from an earlier run's cache would hide that it no longer compiles.
        environment.set("HOME", home.path());
        environment.remove("XDG_CACHE_HOME");
        for (name, value) in &call.environment {
            environment.set(name, value);
        }
        let mock = (device == Device::Mock)
            .then(|| Mock::new(self.mock_library, vec![gpu.parse()?], &mut environment));
        let mock = mock.transpose()?;
        let mut command = environment.command(self.program);
        command.args([&self.hip, library]).args([&call.name, gpu]);
        command.arg(if mock.is_some() { "ignore" } else { "compare" });
        let (status, said) = finish(command)?;

        let journal = mock.map(|mock| mock.journal()).transpose()?;
        let dispatches = (journal.as_ref())
            .map(|journal| journal.dispatches() + journal.built_in * usize::from(call.is_built_in));
        let failure = match status {
            None => Some(format!("stopped after {} s", PATIENCE.as_secs())),
            Some(status) if status.code() == Some(SKIPPED) => {
                let reason = said.lines().last().unwrap_or_default();
                return Ok(row(Outcome::NotTried(reason.into()), BTreeSet::new()));
            }
            Some(status) if !status.success() => Some(status.to_string()),
            Some(_) => (dispatches == Some(0)).then(|| "no kernel was dispatched".into()),
        };
        let refusals =
            (journal.as_ref()).and_then(|journal| mock::refusals(&journal.unknown_calls));
        let outcome = match (failure, device) {
            (Some(cause), _) => match self.known_gap(call, gpu) {
                Some(gap) => Outcome::NotTried(gap),
                None => Outcome::Failed {
                    cause,
                    said,
                    remedy: refusals.unwrap_or_else(|| call.remedy.clone()),
                },
            },
            (None, Device::Mock) => Outcome::Passed(format!(
                "{} dispatched on the mock",
                count(dispatches.unwrap_or_default(), "kernel")
            )),
            (None, Device::Simulator) => Outcome::Passed("right numbers on the simulator".into()),
            (None, Device::Real) => Outcome::Passed("right numbers on the GPU".into()),
        };
        Ok(row(
            outcome,
            journal.map(|journal| journal.files).unwrap_or_default(),
        ))
    }

    /// The SDK's libraries in the lock that get no call, each with the reason.
    fn left_out(&self) -> Vec<(String, &'static str)> {
        let scanned = self
            .lock
            .suppliers()
            .flat_map(|artifact| &artifact.contents);
        let libraries = scanned.flat_map(|contents| &contents.libraries);
        let locked: BTreeSet<&str> = libraries.map(|library| stem(&library.soname)).collect();
        let device = sdk::device();
        let mut left_out = Vec::new();
        for name in locked {
            let has_call = device.call.iter().any(|call| call.libraries[0] == name);
            if has_call && Self::library(self.launcher, name).is_none() {
                left_out.push((
                    name.into(),
                    "it is locked, but not in the runtime; list its package in `packages`",
                ));
            } else if device.without_call.iter().any(|known| known == name) {
                left_out.push((name.into(), "the smoke test has no call for it"));
            }
        }
        left_out
    }
}

/// `names` are those of the calls to make; none stands for all.
pub fn run(
    launcher: &Launcher,
    mock_library: &Path,
    program: &Path,
    names: &[OsString],
) -> Result<ExitCode> {
    let device = sdk::device();
    if let Some(name) = names
        .iter()
        .find(|name| device.call.iter().all(|call| **name != *call.name))
    {
        return Err(with_hint(
            format!("the smoke test has no call named `{}`", name.display()),
            format!(
                "its calls are {}",
                crate::text::quoted(device.call.iter().map(|call| &call.name))
            ),
        ));
    }
    let hip = SmokeTest::library(launcher, &device.library).ok_or_else(|| {
        with_hint(
            format!("the runtime has no {}", device.library),
            "list HIP's package, or one that uses HIP, in `packages`",
        )
    })?;
    let test = SmokeTest {
        launcher,
        lock: launcher.lock()?,
        environment: launcher.environment(None)?,
        mock_library,
        program,
        hip,
        verdict: OnceLock::new(),
    };
    let (kind, working) = test.working_gpus()?;
    // A real GPU may be newer than those that `Gfx` knows.
    let mut gpus = Vec::from_iter(
        launcher
            .gpus(&test.lock, usize::MAX)
            .iter()
            .map(Gfx::to_string),
    );
    let is_unchosen = launcher.chosen_gpus.is_empty()
        && (test.lock.manifest.iter()).all(|manifest| manifest.gpu_targets().is_empty());
    if is_unchosen && !working.is_empty() {
        gpus = Vec::from_iter(BTreeSet::from_iter(working.clone()));
    }

    let mut work = Vec::new();
    for call in (device.call.iter())
        .filter(|call| names.is_empty() || names.contains(&call.name.clone().into()))
    {
        if let Some(library) =
            (call.libraries.iter()).find_map(|stem| SmokeTest::library(launcher, stem))
        {
            work.extend(gpus.iter().map(|gpu| (call, library.clone(), gpu)));
        }
    }
    let rows = parallel::map(&work, |(call, library, gpu)| {
        let device = if working.contains(gpu) {
            kind
        } else {
            Device::Mock
        };
        test.try_call(call, library, gpu, device)
    });
    let rows: Vec<Row> = rows.into_iter().collect::<Result<_>>()?;
    let files = rows.iter().flat_map(|row| &row.files).cloned().collect();
    let taken = outside::taken(&files, &launcher.runfiles, &sdk::rules_of(&test.lock));
    let has_mock = gpus.iter().any(|gpu| !working.contains(gpu));
    report::output(table::render(&rows, &test.left_out(), &taken, has_mock))?;
    Ok(ExitCode::from(u8::from(!table::is_success(&rows))))
}
