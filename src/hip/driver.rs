//! Starts the compiler that follows an action's request, and the programs beside it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, anyhow, bail};
use tempfile::TempDir;

use super::flags::adds_warnings;
use super::words;
use crate::path::base_name;
use crate::report::with_hint;
use crate::text;

/// Bazel puts this and a file's path in the place of flags that are too long for a command line.
const SPILLED: &str = "--one-flag-a-line=";
/// How the response files that [`super::host`] writes end.
const INHERITED: &str = ".hip-flags";

/// The older offload driver packs all device code with this, and the newer one only finished code.
pub const BUNDLER: &str = "clang-offload-bundler";
/// The newer driver packs relocatable device code with one of these, and links it with the wrapper.
pub const PACKAGERS: [&str; 2] = ["clang-offload-packager", "llvm-offload-binary"];
pub const LINKER_WRAPPER: &str = "clang-linker-wrapper";

/// A command that the driver would run.
pub struct Job {
    /// Without its folder.
    pub program: String,
    pub arguments: Vec<String>,
}

impl Job {
    /// The entries that a job of the bundler names, such as `host-x86_64-pc-linux-gnu`.
    pub fn bundle_entries(&self) -> impl Iterator<Item = &str> {
        let lists = (self.arguments.iter()).filter_map(|word| word.strip_prefix("-targets="));
        lists.flat_map(|list| list.split(','))
    }
}

pub struct Clang {
    pub program: PathBuf,
    pub flags: Vec<String>,
    /// A folder for this action's temporary files. clang leaves some behind for each GPU.
    scratch: TempDir,
}

/// Runs a program that prints its own diagnostics.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = (command.status()).with_context(|| format!("cannot start {program}"))?;
    if !status.success() {
        bail!("the HIP compiler ended with {status}");
    }
    Ok(())
}

impl Clang {
    /// Takes the program and the flags that follow an action's request.
    pub fn new(command: &[OsString]) -> Result<Self> {
        let [program, arguments @ ..] = command else {
            bail!("the request is followed by no command");
        };
        // A target's own `-Werror` is for the warnings that it asks for, and not for another compiler's.
        let is_strict = arguments.iter().any(|argument| argument == "-Werror");
        let mut flags = Vec::new();
        for argument in arguments {
            let flag = (argument.to_str()).ok_or_else(|| anyhow!("{argument:?} is not UTF-8"))?;
            if let Some(path) = flag.strip_prefix(SPILLED) {
                flags.extend(text::read(path.as_ref())?.lines().map(str::to_owned));
            } else if let Some(path) = flag.strip_prefix('@').filter(|it| it.ends_with(INHERITED)) {
                let inherited = words::split(&text::read(path.as_ref())?).into_iter();
                flags.extend(inherited.filter(|flag| !(is_strict && adds_warnings(flag))));
            } else {
                flags.push(flag.to_owned());
            }
        }
        Ok(Self {
            program: program.into(),
            flags,
            scratch: tempfile::tempdir().context("cannot create a temporary folder")?,
        })
    }

    /// The path of a temporary file.
    pub fn temporary(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn started(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env("TMPDIR", self.scratch.path());
        command
    }

    /// The driver with its flags.
    pub fn command(&self) -> Result<Command> {
        let response_file = self.temporary("flags");
        fs_err::write(&response_file, words::join(&self.flags))?;
        let mut command = self.started(&self.program);
        command.arg(format!("@{}", response_file.display()));
        Ok(command)
    }

    /// The driver with only its target, for files that are not the user's.
    pub fn plain_command(&self) -> Command {
        let mut command = self.started(&self.program);
        let target = self
            .flags
            .iter()
            .rfind(|flag| flag.starts_with("--target="));
        command.arg("-no-canonical-prefixes").args(target);
        command
    }

    /// Makes a host object of assembly text.
    pub fn assemble(&self, text: &str, out: &Path) -> Result<()> {
        let source = self.temporary("source.s");
        fs_err::write(&source, text)?;
        run(self
            .plain_command()
            .arg("-c")
            .arg(source)
            .arg("-o")
            .arg(out))
    }

    /// A program beside the driver. The host's own is never taken instead.
    pub fn helper(&self, name: &str) -> Result<Command> {
        let path = self.program.with_file_name(name);
        if !path.exists() {
            return Err(with_hint(
                format!(
                    "the HIP compiler has no `{name}` beside {}",
                    self.program.display()
                ),
                "take its package out of the manifest's `exclude`, or add it to the `files` of your own toolchain",
            ));
        }
        Ok(self.started(&path))
    }

    /// What the driver prints, given further arguments.
    pub fn ask<T: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = T>) -> Result<Output> {
        (self.command()?.args(arguments).output())
            .with_context(|| format!("cannot start {}", self.program.display()))
    }

    /// The commands that the driver would run, given further arguments.
    pub fn plan<T: AsRef<OsStr>>(&self, arguments: &[T]) -> Result<Vec<Job>> {
        let arguments = arguments.iter().map(AsRef::as_ref);
        let output = self.ask(arguments.chain([OsStr::new("-###")]))?;
        let said = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            bail!("the HIP compiler refuses its flags:\n{}", said.trim_end());
        }
        let commands = said.lines().filter(|line| line.starts_with(" \""));
        let job = |words: Vec<String>| {
            let (program, arguments) = words.split_first()?;
            Some(Job {
                program: base_name(program).to_owned(),
                arguments: arguments.to_vec(),
            })
        };
        Ok(commands.map(words::split).filter_map(job).collect())
    }
}
