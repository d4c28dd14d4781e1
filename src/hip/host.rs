//! Asks the build's C++ compiler where its headers are, so that HIP sources get the same C++ library.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::driver;
use crate::path::simplify;
use crate::report::with_hint;
use crate::{file, text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    out: PathBuf,
}

/// What the C++ compiler compiles for, and its search path without its own headers.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    triple: Option<String>,
    /// The folders before its own headers: the C++ library's.
    before: Vec<String>,
    /// The folders after them: the C library's.
    after: Vec<String>,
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
    fn parse(report: &str, root: &str, is_own: impl Fn(&str) -> bool) -> Option<Self> {
        let (_, list) = report.split_once("#include <...> search starts here:\n")?;
        let (list, _) = list.split_once("End of search list.")?;
        let triple = report
            .lines()
            .find_map(|line| line.strip_prefix("Target: "));
        let mut host = Self {
            triple: triple.map(str::to_owned),
            ..Self::default()
        };
        let mut is_after = false;
        for folder in list.lines().map(str::trim) {
            let inside = (folder.strip_prefix(root)).or(folder.strip_prefix("/proc/self/cwd/"));
            let folder = inside.unwrap_or(folder).to_owned();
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

    pub fn target_flag(&self) -> Option<String> {
        (self.triple.as_ref()).map(|triple| format!("--target={triple}"))
    }

    /// The same search path for clang, whose own headers are in `resource_headers`.
    pub fn search_flags(&self, resource_headers: &str) -> Vec<String> {
        let (wrappers, own) = (
            format!("{resource_headers}/cuda_wrappers"),
            resource_headers.to_owned(),
        );
        let folders = [&wrappers]
            .into_iter()
            .chain(&self.before)
            .chain([&own])
            .chain(&self.after);
        let flags = folders.map(|folder| format!("-isystem{folder}"));
        flags.chain(["-nostdinc".to_owned()]).collect()
    }

    /// The folders that are the machine's, and so in no action's inputs, simplified.
    pub fn system_folders(&self) -> Vec<String> {
        let folders = self.before.iter().chain(&self.after);
        let absolute = folders.filter(|folder| folder.starts_with('/'));
        absolute.map(|folder| simplify(folder)).collect()
    }
}

pub fn probe(request: Request, compiler: &[OsString]) -> Result<()> {
    let mut command = driver::command(compiler)?;
    let program = command.get_program().display().to_string();
    command.args(["-E", "-v", "-x", "c++", "/dev/null"]);
    let output = (command.env("LC_ALL", "C").stdout(Stdio::null()).output())
        .with_context(|| format!("cannot start the C++ compiler {program}"))?;
    let report = String::from_utf8_lossy(&output.stderr);
    let root = format!("{}/", std::env::current_dir()?.display());
    let host = Host::parse(&report, &root, is_compilers_own).filter(|_| output.status.success());
    let host = host.ok_or_else(|| {
        with_hint(
            format!(
                "the C++ compiler {program} does not say where its headers are:\n{}",
                report.trim_end()
            ),
            "the HIP rules need a C++ toolchain that takes `-E -v`, as GCC and clang do",
        )
    })?;
    file::replace(&request.out, &serde_json::to_vec(&host)?)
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
            assert_eq!(host.target_flag().unwrap(), "--target=aarch64-linux-gnu");
            assert_eq!(host.before, ["external/llvm/include/c++/v1"]);
            assert_eq!(host.after.last().unwrap(), "external/sysroot/usr/include");
            assert!(host.system_folders().is_empty());
        }
        assert_eq!(Host::parse("unknown option -v", "/box/", |_| false), None);
    }
}
