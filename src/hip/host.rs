//! Asks the build's C++ compiler where its headers are, and gives clang the same headers and flags.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::driver::Clang;
use super::{flags, words};
use crate::path::simplify;
use crate::report::{self, Problem, with_hint};
use crate::{file, text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The C++ compiler.
    cc: PathBuf,
    toolchain: Flags,
    /// `--copt` and `--cxxopt`.
    user: Flags,
    optimise_device: bool,
    out: PathBuf,
}

/// Flags of the C++ compiler, and the response file to write clang's to.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Flags {
    flags: Vec<String>,
    out: PathBuf,
}

/// What the C++ compiler compiles for, and its search path with clang's own headers in the place of its own.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    triple: Option<String>,
    is_clang: bool,
    /// The folders before its own headers: the C++ library's.
    before: Vec<String>,
    pub resource_headers: String,
    /// The folders after them: the C library's.
    after: Vec<String>,
}

/// A relative folder such as `llvm/bin/../include` without its detour, since a compile's sandbox has no `llvm/bin`.
fn direct(folder: &str) -> String {
    let (short, real) = (simplify(folder), |path| Path::new(path).canonicalize().ok());
    if !folder.starts_with('/') && !short.is_empty() && real(short.as_str()) == real(folder) {
        return short.clone();
    }
    folder.to_owned()
}

/// Whether a folder has the headers that belong to a compiler, and that another must not use.
fn is_compilers_own(folder: &str) -> bool {
    let has = |name| Path::new(folder).join(name).exists();
    folder.ends_with("/include-fixed") || (has("stddef.h") && has("stdarg.h") && !has("stdio.h"))
}

impl Host {
    pub fn load(path: &Path) -> Result<Self> {
        serde_json::from_str(&text::read(path)?)
            .with_context(|| format!("cannot understand {}", path.display()))
    }

    /// Reads what `-E -v` prints. Folders under `root`, which is this action's own, become relative.
    pub fn parse(report: &str, root: &str, is_own: impl Fn(&str) -> bool) -> Option<Self> {
        let (_, list) = report.split_once("#include <...> search starts here:\n")?;
        let (list, _) = list.split_once("End of search list.")?;
        let triple = report
            .lines()
            .find_map(|line| line.strip_prefix("Target: "));
        let mut host = Self {
            triple: triple.map(str::to_owned),
            is_clang: report.contains("clang version"),
            ..Self::default()
        };
        let mut is_after = false;
        for folder in list.lines().map(str::trim) {
            let inside = (folder.strip_prefix(root)).or(folder.strip_prefix("/proc/self/cwd/"));
            let folder = direct(inside.unwrap_or(folder));
            match (is_own(&folder), is_after) {
                (true, _) => is_after = true,
                (false, true) => host.after.push(folder),
                (false, false) => host.before.push(folder),
            }
        }
        if !is_after {
            let last = host
                .before
                .iter()
                .rposition(|folder| folder.contains("c++"));
            host.after = host.before.split_off(last.map_or(0, |last| last + 1));
        }
        Some(host)
    }

    /// Runs the C++ compiler.
    fn ask(request: &Request) -> Result<Self> {
        let program = request.cc.display();
        let mut command = Command::new(&request.cc);
        for Flags { flags, .. } in [&request.toolchain, &request.user] {
            command.args(flags::without_own_headers(flags));
        }
        command.args(["-E", "-v", "-x", "c++", "/dev/null"]);
        let output = (command.env("LC_ALL", "C").stdout(Stdio::null()).output())
            .with_context(|| format!("cannot start the C++ compiler {program}"))?;
        let report = String::from_utf8_lossy(&output.stderr);
        let root = format!("{}/", std::env::current_dir()?.display());
        let host =
            Self::parse(&report, &root, is_compilers_own).filter(|_| output.status.success());
        host.ok_or_else(|| {
            with_hint(
                format!(
                    "the C++ compiler {program} does not say where its headers are:\n{}",
                    report.trim_end()
                ),
                "the HIP rules need a C++ toolchain that takes `-E -v`, as GCC and clang do",
            )
        })
    }

    fn folders(&self) -> impl Iterator<Item = &String> {
        (self.before.iter().chain([&self.resource_headers])).chain(&self.after)
    }

    /// The target and the search path. `-idirafter` puts it behind the `-isystem` flags that follow.
    fn flags(&self) -> Vec<String> {
        let wrappers = format!("{}/cuda_wrappers", self.resource_headers);
        let folders = [&wrappers].into_iter().chain(self.folders());
        let target = (self.triple.iter()).map(|triple| format!("--target={triple}"));
        let search = folders.map(|folder| format!("-idirafter{folder}"));
        target
            .chain(search)
            .chain(["-nostdinc".to_owned()])
            .collect()
    }

    /// The folders that are the machine's, and so in no action's inputs, simplified.
    pub fn system_folders(&self) -> Vec<String> {
        let absolute = self.folders().filter(|folder| folder.starts_with('/'));
        absolute.map(|folder| simplify(folder)).collect()
    }
}

/// What every compile starts with. Each side's compile is also given the other's flags.
const DEFAULTS: [&str; 4] = [
    "-std=c++17",
    "-Qunused-arguments",
    "-Wno-builtin-macro-redefined",
    "-Wno-unknown-warning-option",
];

/// The older offload driver, where clang still has it. Its relocatable objects register themselves.
const OLD_DRIVER: &str = "--no-offload-new-driver";

/// Compiles an empty file. Returns what clang said, if it refuses or ignores a flag.
fn complaint(clang: &Clang, flags: &[String]) -> Result<Option<String>> {
    const STRICT: [&str; 3] = [
        "-Werror=ignored-optimization-argument",
        "-Werror=invalid-command-line-argument",
        "-Werror=option-ignored",
    ];
    #[rustfmt::skip]
    const RUNS: [&[&str]; 3] = [
        &["-xhip", "-nogpuinc", "-nogpulib", "--cuda-host-only", "-fsyntax-only"],
        // Some flags fail only where device code meets the device libraries.
        &["-xhip", "-nogpuinc", "--cuda-device-only", "--no-gpu-bundle-output", "-S", "-o-"],
        &["-xc++", "-fsyntax-only"],
    ];
    for run in RUNS {
        // Behind `-Xarch_host`, clang passes over a flag that it does not know.
        let is_kept = |flag: &&str| run[0] == "-xhip" || *flag != "-Xarch_host";
        let flags = flags.iter().map(String::as_str).filter(is_kept);
        let output = clang.ask(
            flags
                .chain(STRICT)
                .chain(run.iter().copied())
                .chain(["/dev/null"]),
        )?;
        if !output.status.success() {
            return Ok(Some(
                String::from_utf8_lossy(&output.stderr).trim_end().into(),
            ));
        }
    }
    Ok(None)
}

fn warn_of(code: &str, refused: Vec<String>) {
    if !refused.is_empty() {
        let problem = Problem::new(
            format!(
                "the HIP compiler cannot honour {} for {code}",
                text::quoted(refused)
            ),
            "if that changes the ABI or the CPU, give clang's own flag with --@rules_accel//bazel:hip_copts",
        );
        report::warn(problem.one_line());
    }
}

pub fn probe(request: Request, command: &[OsString]) -> Result<()> {
    let (mut clang, mut host) = (Clang::new(command)?, Host::ask(&request)?);
    let resources = clang.ask(["-print-resource-dir"])?;
    ensure!(
        resources.status.success(),
        "the HIP compiler does not start:\n{}",
        String::from_utf8_lossy(&resources.stderr).trim_end()
    );
    host.resource_headers = direct(&format!(
        "{}/include",
        text::decode(&resources.stdout)?.trim_end()
    ));
    let mut toolchain = [host.flags(), DEFAULTS.map(str::to_owned).into()].concat();
    clang.flags.extend(toolchain.clone());
    if complaint(
        &clang,
        &[OLD_DRIVER, "-Werror=deprecated"].map(str::to_owned),
    )?
    .is_none()
    {
        toolchain.push(OLD_DRIVER.to_owned());
    } else if let Some(said) = complaint(&clang, &[])? {
        return Err(with_hint(
            format!(
                "the HIP compiler cannot compile an empty file for the C++ toolchain's target:\n{said}"
            ),
            "build for Linux on x86-64 or arm64; a toolchain of your own must also name its device libraries in `flags`",
        ));
    }

    let inherit = |given: &Flags| {
        let is_searched = |folder: &str| host.folders().any(|it| *it == direct(folder));
        flags::inherit(&given.flags, is_searched, |flags| {
            Ok(complaint(&clang, flags)?.is_none())
        })
    };
    let (of_toolchain, of_user) = (inherit(&request.toolchain)?, inherit(&request.user)?);
    toolchain.extend(of_toolchain.flags);
    let mut user = of_user.flags;
    if !host.is_clang && (toolchain.iter().chain(&user)).any(|flag| flag.starts_with("-fsanitize="))
    {
        // clang's `undefined` has this check, whose handler GCC's library lacks.
        user.extend(["-Xarch_host", "-fno-sanitize=function"].map(str::to_owned));
    }
    if request.optimise_device {
        // An unoptimised kernel is many times slower, and can outgrow the GPU's stack.
        user.extend(["-Xarch_device", "-O3"].map(str::to_owned));
    }
    warn_of(
        "HIP sources",
        [of_toolchain.refused, of_user.refused].concat(),
    );
    let for_gpus = [of_toolchain.refused_for_gpus, of_user.refused_for_gpus];
    warn_of("device code", for_gpus.concat());
    file::write_output(&request.toolchain.out, words::join(&toolchain))?;
    file::write_output(&request.user.out, words::join(&user))?;
    file::write_output(&request.out, serde_json::to_vec(&host)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hermetic_toolchain_keeps_its_order_and_loses_the_sandbox() {
        let report = "Target: aarch64-linux-gnu\n#include \"...\" search starts here:\n\
            #include <...> search starts here:\n /box/external/llvm/include/c++/v1\n \
            external/llvm/own\n /proc/self/cwd/external/sysroot/usr/include\nEnd of search list.\n";
        for own in ["external/llvm/own", "none"] {
            let host = Host::parse(report, "/box/", |folder| folder == own).unwrap();
            assert_eq!(host.flags()[0], "--target=aarch64-linux-gnu");
            assert_eq!(host.before, ["external/llvm/include/c++/v1"]);
            assert_eq!(host.after.last().unwrap(), "external/sysroot/usr/include");
            assert!(host.system_folders().is_empty());
        }
        assert_eq!(Host::parse("unknown option -v", "/box/", |_| false), None);
    }
}
