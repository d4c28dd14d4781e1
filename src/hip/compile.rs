//! Compiles one side of a HIP source: its host code, or its code for one GPU.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::driver::{self, Clang};
use super::host::Host;
use super::inclusions::Inclusions;
use super::units::Unit;
use crate::limits::FILE_SIZE;
use crate::report::with_hint;
use crate::text;

/// What the name of a host or device part ends in, in a folder of them.
pub(super) const PART: &str = ".part";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    label: String,
    /// A source, or a folder of them. `out` is then a folder too.
    src: PathBuf,
    out: PathBuf,
    product: Product,
    /// A name that no other entry of `srcs` in a program has.
    unit: String,
    host: PathBuf,
    /// Lists the headers that the source may include, one a line.
    declared: PathBuf,
    /// Where to list those that it did not include, so that a change to one recompiles nothing.
    unused: PathBuf,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Product {
    /// An object that lacks its fatbin.
    Host,
    /// A code object, or with `-fgpu-rdc` bitcode.
    Device,
    Assembly,
}

impl Product {
    fn flags(self) -> &'static [&'static str] {
        match self {
            // The fatbin is linked into it, which needs machine code.
            Self::Host => &[
                "--cuda-host-only",
                "-c",
                "-fno-lto",
                "-fno-whole-program-vtables",
            ],
            Self::Device => &["--cuda-device-only", "--no-gpu-bundle-output", "-c"],
            Self::Assembly => &[
                "--cuda-device-only",
                "--no-gpu-bundle-output",
                "-fno-gpu-rdc",
                "-S",
            ],
        }
    }

    fn ending(self) -> &'static str {
        match self {
            Self::Host | Self::Device => PART,
            Self::Assembly => ".s",
        }
    }
}

pub fn compile(request: Request, command: &[OsString]) -> Result<()> {
    let (clang, host) = (Clang::new(command)?, Host::load(&request.host)?);
    let declared = text::read(&request.declared)?;
    let mut inclusions = Inclusions::new(&declared, &host);
    for unit in Unit::all(&request.src, "")? {
        let source = unit.file(&request.src, "").display().to_string();
        // A dependency file cannot be had for a device compile that also links.
        let included = clang.temporary("included");
        fs_err::write(&included, "")?;
        driver::run(
            (clang.command()?.args(request.product.flags()))
                // The sides must agree on this, and clang would derive it from the working folder.
                .arg(format!("-cuid={}", unit.id(&request.unit)))
                .args([
                    "-Xclang",
                    "-sys-header-deps",
                    "-Xclang",
                    "-header-include-file",
                    "-Xclang",
                ])
                .arg(&included)
                .args(["-x", "hip", &source, "-o"])
                .arg(unit.output(&request.out, request.product.ending())?),
        )?;
        let undeclared = inclusions.add(&source, &text::decode_lossy(&FILE_SIZE.read(&included)?));
        if !undeclared.is_empty() {
            return Err(with_hint(
                format!(
                    "undeclared inclusion in {}: {source} includes {}",
                    request.label,
                    text::quoted(undeclared)
                ),
                "add each to the target's `hdrs` or `srcs`, or the library that has it to `deps`",
            ));
        }
    }
    Ok(fs_err::write(&request.unused, inclusions.unused())?)
}
