//! Makes one object of a source's host code and its code for each GPU.
//!
//! clang is asked how it would pack that code, so names, alignment and compression are its own,
//! whichever offload driver it has.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::File;
use serde::Deserialize;

use super::compile::PART;
use super::driver::{self, BUNDLER, Clang, Job, PACKAGERS};
use super::entries;
use super::relocatable::{self, Relocatable};
use super::units::Unit;
use crate::limits::FILE_SIZE;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// This, each of `device` and `out` are all files or all folders.
    host: PathBuf,
    /// By GPU target.
    device: BTreeMap<String, PathBuf>,
    out: PathBuf,
    relocatable: bool,
    unit: String,
}

/// The files of one translation unit.
struct Parts<'a> {
    host: PathBuf,
    device: BTreeMap<&'a str, PathBuf>,
}

impl Parts<'_> {
    fn code_for(&self, target: &str) -> Result<&PathBuf> {
        let mut device = self.device.iter();
        let found = device.find(|(gfx, _)| target.ends_with(**gfx));
        (found.map(|(_, path)| path)).with_context(|| format!("clang wants code for {target}"))
    }

    /// Runs the bundler's job on these files, with `host` as the host's entry.
    fn bundle(&self, clang: &Clang, job: &Job, host: &Path, out: &Path) -> Result<()> {
        let mut command = clang.helper(&job.program)?;
        let is_file = |word: &&String| word.starts_with("-input") || word.starts_with("-output");
        command.args(job.arguments.iter().filter(|word| !is_file(word)));
        for target in job.bundle_entries() {
            let input = if target.starts_with("host-") {
                host
            } else {
                self.code_for(target)?
            };
            command.arg(format!("-input={}", input.display()));
        }
        driver::run(command.arg(format!("-output={}", out.display())))
    }

    /// Runs the packager's job on these files.
    fn package(&self, clang: &Clang, job: &Job, out: &Path) -> Result<()> {
        let mut command = clang.helper(&job.program)?;
        let images = (job.arguments.iter()).filter_map(|word| word.strip_prefix("--image="));
        for (index, image) in images.enumerate() {
            let fields = Vec::from_iter(image.split(',').filter(|it| !it.starts_with("file=")));
            let arch = fields.iter().find(|field| field.starts_with("arch="));
            // The part's own path may have a comma.
            let copy = clang.temporary(&format!("{index}.bc"));
            // Each unit overwrites it, so it must not get the part's read-only mode.
            let mut part = File::open(self.code_for(arch.unwrap_or(&image))?)?;
            io::copy(&mut part, &mut File::create(&copy)?)?;
            command.arg(format!(
                "--image=file={},{}",
                copy.display(),
                fields.join(",")
            ));
        }
        driver::run(command.arg("-o").arg(out))
    }
}

fn merge(clang: &Clang, objects: [&Path; 2], out: &Path) -> Result<()> {
    let mut command = clang.helper("lld")?;
    driver::run(
        command
            .args(["-flavor", "gnu", "-r", "-o"])
            .arg(out)
            .args(objects),
    )
}

/// The job in which clang would pack the device code.
fn packing_job(request: &Request, clang: &Clang) -> Result<Job> {
    let mut arguments = Vec::from_iter(
        request
            .device
            .keys()
            .map(|gfx| format!("--offload-arch={gfx}")),
    );
    arguments.extend((!request.relocatable).then(|| "--cuda-device-only".to_owned()));
    arguments.extend(["-c", "-x", "hip", "/dev/null"].map(str::to_owned));
    let packs = |job: &Job| job.program == BUNDLER || PACKAGERS.contains(&job.program.as_str());
    let job = clang.plan(&arguments)?.into_iter().rfind(packs);
    job.context("with these flags, clang would not put the device code in an object")
}

pub fn combine(request: Request, command: &[OsString]) -> Result<()> {
    let clang = Clang::new(command)?;
    let job = packing_job(&request, &clang)?;
    for unit in Unit::all(&request.host, PART)? {
        let (id, out) = (unit.id(&request.unit), unit.output(&request.out, ".o")?);
        let device = request.device.iter();
        let parts = Parts {
            host: clang.temporary("host.o"),
            device: (device.map(|(gfx, path)| (gfx.as_str(), unit.file(path, PART)))).collect(),
        };
        let mut host = FILE_SIZE.read(&unit.file(&request.host, PART))?;
        relocatable::give_own_names(&mut host, &id)
            .with_context(|| format!("cannot edit the host code of {}", out.display()))?;
        fs_err::write(&parts.host, &host)?;
        let packed = clang.temporary("device");
        if !request.relocatable {
            let wanted = Relocatable::read(&host)?.wanted;
            if wanted.is_empty() {
                fs_err::write(&out, host)?;
                continue;
            }
            parts.bundle(&clang, &job, Path::new("/dev/null"), &packed)?;
            let holder = clang.temporary("fatbin.o");
            clang.assemble(&relocatable::holder(&packed, &wanted), &holder)?;
            merge(&clang, [&parts.host, &holder], &out)?;
        } else if job.program == BUNDLER {
            parts.bundle(&clang, &job, &parts.host, &out)?;
        } else {
            parts.package(&clang, &job, &packed)?;
            let registrar = entries::registrar(&clang, &parts.host, &packed, &id)?;
            merge(&clang, [&parts.host, &registrar], &out)?;
        }
    }
    Ok(())
}
