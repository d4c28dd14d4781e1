//! Compiles one HIP source, and holds it to the headers that its target declares.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::driver;
use super::host::Host;
use super::relocatable;
use crate::path::{below, lineage, simplify};
use crate::report::with_hint;
use crate::text;

/// Only `#include` reads these. Any other file may be read in a way that clang does not report.
const HEADER_ENDINGS: [&str; 5] = [".h", ".hh", ".hpp", ".hxx", ".cuh"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    label: String,
    src: String,
    out: PathBuf,
    /// A name that no other translation unit of a program has.
    unit: String,
    relocatable: bool,
    host: PathBuf,
    resource_headers: String,
    /// Lists the headers that the source may include, one a line.
    declared: PathBuf,
    /// Where to list those that it did not include, so that a change to one recompiles nothing.
    unused: PathBuf,
}

/// Undoes the escapes of a path in clang's list of headers.
fn unescape(line: &str) -> String {
    line.replace("\\\"", "\"").replace("\\\\", "\\")
}

impl Request {
    /// Refuses headers that are neither declared nor the system's, and lists the unused ones.
    fn review(&self, included: &str, host: &Host) -> Result<()> {
        let declared = text::read(&self.declared)?;
        let allowed: BTreeSet<&str> = (declared.lines())
            .chain([self.src.as_str(), &self.resource_headers])
            .collect();
        let system = host.system_folders();
        let mut used = BTreeSet::new();
        let mut undeclared = BTreeSet::new();
        for header in included.lines().map(unescape).collect::<BTreeSet<_>>() {
            let path = simplify(&header);
            let is_allowed = if header.starts_with('/') {
                system.iter().any(|folder| below(folder, &path).is_some())
            } else {
                lineage(&path).any(|start| allowed.contains(start))
            };
            match is_allowed {
                true => used.insert(path),
                false if header.starts_with('/') => undeclared.insert(header),
                false => undeclared.insert(path),
            };
        }
        if !undeclared.is_empty() {
            return Err(with_hint(
                format!(
                    "undeclared inclusion in {}: {} includes {}",
                    self.label,
                    self.src,
                    text::quoted(undeclared)
                ),
                "add each to the target's `hdrs` or `srcs`, or the library that has it to `deps`",
            ));
        }
        let is_header = |path: &&str| HEADER_ENDINGS.iter().any(|ending| path.ends_with(ending));
        let unused = declared
            .lines()
            .filter(is_header)
            .filter(|path| !used.contains(*path));
        Ok(fs_err::write(
            &self.unused,
            unused.map(|path| format!("{path}\n")).collect::<String>(),
        )?)
    }
}

fn rename_dynamic_symbols(object: &Path, suffix: &str) -> Result<()> {
    let mut bytes = fs::read(object)?;
    relocatable::give_own_names(&mut bytes, suffix)?;
    Ok(fs::write(object, bytes)?)
}

pub fn compile(request: Request, clang: &[OsString]) -> Result<()> {
    let host = Host::load(&request.host)?;
    // Left to itself, clang derives this from the working folder, and objects then differ.
    let unit = text::hex(&Sha256::digest(&request.unit)[..8]);
    // A dependency file would have only the host side's headers. Every side appends to this list.
    let included = tempfile::NamedTempFile::new().context("cannot create a temporary file")?;
    let mut command = driver::command(clang)?;
    command
        .args(host.target_flag())
        .args(host.search_flags(&request.resource_headers))
        .args(["-Wno-builtin-macro-redefined", &format!("-cuid={unit}")])
        .args([
            "-Xclang",
            "-sys-header-deps",
            "-Xclang",
            "-header-include-file",
            "-Xclang",
        ])
        .arg(included.path())
        .args(["-x", "hip", "-c", &request.src, "-o"])
        .arg(&request.out);
    driver::run(&mut command)?;
    request.review(&text::read(included.path())?, &host)?;
    if request.relocatable {
        rename_dynamic_symbols(&request.out, &unit)
            .with_context(|| format!("cannot edit {}", request.out.display()))?;
    }
    Ok(())
}
