//! Links the device code of relocatable objects into one fatbin.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::driver;
use super::host::Host;
use super::relocatable::{Relocatable, assembly};
use crate::report::with_hint;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    label: String,
    gfx: Vec<String>,
    objects: Vec<Object>,
    host: PathBuf,
    out: PathBuf,
    /// Whether `out` is a host object that holds the fatbin, or the fatbin itself.
    embed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Object {
    path: PathBuf,
    /// The label of its target.
    owner: String,
}

impl Request {
    /// clang would pass over an object that lacks a target, and leave its kernels out in silence.
    fn read(&self, object: &Object) -> Result<Relocatable> {
        let read = || Relocatable::read(&fs::read(&object.path)?);
        let found = read().with_context(|| format!("cannot read {}", object.path.display()))?;
        let mut processors = self
            .gfx
            .iter()
            .filter_map(|target| target.split(':').next());
        match processors.find(|processor| !found.processors.contains(*processor)) {
            None => Ok(found),
            Some(lacking) => Err(with_hint(
                format!(
                    "{} is compiled for {lacking}, but its dependency {} is not",
                    self.label, object.owner
                ),
                format!("add {lacking} to the `gfx` of {}", object.owner),
            )),
        }
    }
}

pub fn link(request: Request, clang: &[OsString]) -> Result<()> {
    let host = Host::load(&request.host)?;
    let objects = (request.objects.iter())
        .map(|object| Ok((object.owner.as_str(), request.read(object)?)))
        .collect::<Result<Vec<_>>>()?;
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let fatbin = if request.embed {
        scratch.path().join("bundle")
    } else {
        request.out.clone()
    };
    let mut command = driver::command(clang)?;
    command
        .args(host.target_flag())
        .args(["-fgpu-rdc", "--hip-link", "--cuda-device-only"])
        .arg("-Wno-unused-command-line-argument")
        .args(request.objects.iter().map(|object| &object.path))
        .arg("-o")
        .arg(&fatbin);
    driver::run(&mut command)?;
    if !request.embed {
        return Ok(());
    }
    let source = scratch.path().join("bundle.s");
    fs_err::write(&source, assembly(&fatbin.to_string_lossy(), &objects))?;
    let mut command = driver::command(&clang[..1])?;
    command
        .args(host.target_flag())
        .args(["-no-canonical-prefixes", "-c"])
        .arg(source)
        .arg("-o")
        .arg(&request.out);
    driver::run(&mut command)
}
