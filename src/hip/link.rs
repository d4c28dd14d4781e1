//! Links the device code of relocatable objects into one fatbin.

use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::read::ReadCache;
use object::read::archive::ArchiveFile;
use serde::Deserialize;

use super::driver::{self, Clang, Job, LINKER_WRAPPER};
use super::relocatable::{self, BUNDLE_SECTION, Relocatable};
use crate::file::{self, BrokenLinks};
use crate::gpu::processor;
use crate::limits::FILE_SIZE;
use crate::report::with_hint;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    label: String,
    gfx: Vec<String>,
    objects: Vec<Input>,
    out: PathBuf,
    /// Whether `out` is a host object that holds the fatbin, or the fatbin itself.
    embed: bool,
}

/// An object, a folder of objects, or an archive.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    path: PathBuf,
    /// The label of its target.
    owner: String,
}

/// An object that has device code.
struct Object<'a> {
    path: PathBuf,
    owner: &'a str,
    contents: Relocatable,
}

impl Object<'_> {
    /// The bundler refuses an object whose compiler spelt the host's triple in another way.
    fn name_host(&self, clang: &Clang, entry: &str) -> Result<()> {
        let differs = |own: &&String| own.trim_end_matches('-') != entry.trim_end_matches('-');
        let Some(own) = self.contents.host_entry.as_ref().filter(differs) else {
            return Ok(());
        };
        let edit = format!("--rename-section={BUNDLE_SECTION}{own}={BUNDLE_SECTION}{entry}");
        driver::run(clang.helper("llvm-objcopy")?.arg(edit).arg(&self.path))
    }
}

impl Input {
    /// Adds its objects that have device code. Those in an archive are taken out of it.
    fn add_objects<'a>(&'a self, clang: &Clang, objects: &mut Vec<Object<'a>>) -> Result<()> {
        for (_, file) in file::files_under(&self.path, BrokenLinks::Refuse)? {
            let context = || format!("cannot read {}", file.display());
            let mut opened = fs_err::File::open(&file)?;
            for (offset, length) in members(&opened).with_context(context)? {
                opened.seek(SeekFrom::Start(offset))?;
                let member = (FILE_SIZE.read_from((&opened).take(length))).with_context(context)?;
                if !member.starts_with(b"\x7fELF") {
                    continue;
                }
                let contents = Relocatable::read(&member).with_context(context)?;
                if !contents.processors.is_empty() {
                    let path = clang.temporary(&format!("{}.o", objects.len()));
                    fs_err::write(&path, member)?;
                    objects.push(Object {
                        path,
                        owner: &self.owner,
                        contents,
                    });
                }
            }
        }
        Ok(())
    }
}

/// The offset and length of each member of an archive, or of the whole of another file.
fn members(file: &fs_err::File) -> Result<Vec<(u64, u64)>> {
    let cache = ReadCache::new(file);
    let Ok(archive) = ArchiveFile::parse(&cache) else {
        return Ok(vec![(0, file.metadata()?.len())]);
    };
    let stored = archive
        .members()
        .filter(|member| !member.as_ref().is_ok_and(|it| it.is_thin()));
    stored.map(|member| Ok(member?.file_range())).collect()
}

impl Request {
    /// clang would pass over an object that lacks a target or has the other driver's form, and leave its
    /// kernels out in silence.
    fn review(&self, object: &Object, has_new_driver: bool) -> Result<()> {
        let Object {
            owner, contents, ..
        } = object;
        if contents.is_packaged != has_new_driver || contents.has_entries {
            return Err(with_hint(
                format!(
                    "{} cannot link the device code of {owner}, which was built for another kind of device link",
                    self.label
                ),
                "build it with hip_library and the same flags, or with `--no-offload-new-driver` where the locked clang has that",
            ));
        }
        let mut processors = self.gfx.iter().map(|target| processor(target));
        match processors.find(|processor| !contents.processors.contains(*processor)) {
            None => Ok(()),
            Some(lacking) => Err(with_hint(
                format!(
                    "{} is compiled for {lacking}, but its dependency {owner} is not",
                    self.label
                ),
                format!("add {lacking} to the `gfx` of {owner}"),
            )),
        }
    }

    fn write_fatbin(&self, clang: &Clang, objects: &[Object], fatbin: &Path) -> Result<()> {
        let mut arguments =
            Vec::from_iter(self.gfx.iter().map(|gfx| format!("--offload-arch={gfx}")));
        arguments.extend(["--hip-link", "-no-hip-rt", "-nostdlib", "-o"].map(str::to_owned));
        let files = [fatbin]
            .into_iter()
            .chain(objects.iter().map(|object| object.path.as_path()));
        arguments.extend(files.map(|path| path.display().to_string()));
        let jobs = clang.plan(&arguments)?;
        let wrapper = jobs.iter().find(|job| job.program == LINKER_WRAPPER);
        let host_entry =
            (jobs.iter().flat_map(Job::bundle_entries)).find(|it| it.starts_with("host-"));
        for object in objects {
            self.review(object, wrapper.is_some())?;
            host_entry.map_or(Ok(()), |entry| object.name_host(clang, entry))?;
        }
        match wrapper {
            Some(job) => driver::run(
                clang
                    .helper(&job.program)?
                    .arg("--emit-fatbin-only")
                    .args(&job.arguments),
            ),
            None => driver::run(clang.command()?.arg("--cuda-device-only").args(arguments)),
        }
    }
}

pub fn link(request: Request, command: &[OsString]) -> Result<()> {
    let (clang, mut objects) = (Clang::new(command)?, Vec::new());
    for input in &request.objects {
        (input.add_objects(&clang, &mut objects))
            .with_context(|| format!("cannot read {}", input.path.display()))?;
    }
    if objects.is_empty() {
        return Err(with_hint(
            format!("{} has no device code to link", request.label),
            "give it `srcs`, or `deps` that were compiled with `rdc = True` or -fgpu-rdc",
        ));
    }
    if !request.embed {
        return request.write_fatbin(&clang, &objects, &request.out);
    }
    let fatbin = clang.temporary("bundle");
    request.write_fatbin(&clang, &objects, &fatbin)?;
    let owned = Vec::from_iter(
        objects
            .iter()
            .map(|object| (object.owner, &object.contents)),
    );
    clang.assemble(&relocatable::shared_holder(&fatbin, &owned), &request.out)
}
