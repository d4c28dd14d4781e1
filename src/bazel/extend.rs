//! The build actions of a runtime and of a bundle, other than editing one library.

use std::collections::{BTreeMap, BTreeSet};

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::native::copy;
use crate::bazel::unpack::in_repository;
use crate::model::{Lock, Manifest};
use crate::path::{base_name, below};
use crate::report::with_hint;

use crate::runtime::{Catalog, PackagePath, Part, PartKey, Plan};
use crate::{elf, file, gpu, sdk};

/// Files of different packages that claim one path in the runtime.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CopyIdentical {
    path: String,
    files: Vec<PathBuf>,
    out: PathBuf,
}

/// Copies the file, if they all have the same bytes.
pub fn copy_identical(request: CopyIdentical) -> Result<()> {
    let files: Vec<&Path> = request.files.iter().map(PathBuf::as_path).collect();
    copy(first_if_identical(&request.path, &files)?, &request.out)
}

fn first_if_identical<'a>(path: &str, files: &[&'a Path]) -> Result<&'a Path> {
    let first = files
        .first()
        .with_context(|| format!("no file for `{path}`"))?;
    if let Some(other) = file::first_different(files, |file| file.into())? {
        return Err(with_hint(
            format!(
                "two packages disagree on `{path}` in the bundle, or two files of one that no link tells apart:\n  {}\n  {}",
                first.display(),
                other.display()
            ),
            "keep only one package in `packages`, or put the other in `exclude`; of one package, a `strip_prefix` can leave a file out",
        ));
    }
    Ok(first)
}

/// Adds to a bundle what a user's files need from the lock. Only an action can read those files, and
/// an action cannot add to a folder of declared files, so the additions form a bundle inside it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Extend {
    lock: PathBuf,
    arch: String,
    /// The user's libraries and programs.
    srcs: Vec<PathBuf>,
    /// The keys that the outer bundle has.
    present: BTreeSet<PartKey>,
    /// By package, then by path in it: where the action finds each file that it may add.
    optional: BTreeMap<String, BTreeMap<String, PathBuf>>,
    out: PathBuf,
}

impl Extend {
    /// The files at or under a source, each with its path relative to that.
    fn files(&self, source: PackagePath) -> Vec<(&str, &Path)> {
        let top = in_repository(source.path);
        let files = (self.optional.get(source.package).into_iter().flatten())
            .filter_map(|(path, file)| Some((below(&top, path)?, file.as_path())));
        files.collect()
    }

    fn write(&self, part: &Part, manifest: &Manifest) -> Result<()> {
        match part {
            Part::Linked {
                path,
                sources,
                edits,
                ..
            } => {
                let files = sources.iter().flat_map(|source| self.files(*source));
                let file =
                    first_if_identical(path, &files.map(|(_, file)| file).collect::<Vec<_>>())?;
                let outer = elf::origin::entry(&format!("nested/{path}"), "lib");
                let edits = elf::Edits {
                    add_rpath: vec![outer],
                    ..edits.clone()
                };
                file::make_parent(self.out.join(path))?;
                gpu::patch(file, &self.out.join(path), &edits, manifest.prune_to()).map(drop)
            }
            // Only `programs` asks for one, so the outer bundle has it.
            Part::Static { .. } => Ok(()),
            Part::Stub { path, stub } => file::write_output(self.out.join(path), stub.to_bytes()?),
            Part::Data {
                path,
                sources,
                linked,
            } => self.write_files(path, sources, |path| {
                linked.contains(path) || !gpu::keeps(manifest.gpu_targets(), path)
            }),
            Part::Headers {
                path,
                package,
                folders,
            } => {
                let sources = folders.iter().map(|path| PackagePath { package, path });
                self.write_files(path, &Vec::from_iter(sources), |_| false)
            }
        }
    }

    /// Copies the files under `sources` into the folder `path`, but for those that `skips` names.
    fn write_files(
        &self,
        path: &str,
        sources: &[PackagePath],
        skips: impl Fn(&String) -> bool,
    ) -> Result<()> {
        let mut claims: BTreeMap<String, Vec<&Path>> = BTreeMap::new();
        for (inner, file) in sources.iter().flat_map(|source| self.files(*source)) {
            let path = format!("{path}/{inner}").trim_end_matches('/').to_owned();
            claims.entry(path).or_default().push(file);
        }
        claims.retain(|path, _| !skips(path));
        (claims.iter())
            .try_for_each(|(to, files)| copy(first_if_identical(to, files)?, &self.out.join(to)))
    }
}

/// Writes the nested bundle, and a list of its entries, which may be empty.
pub fn extend(request: Extend) -> Result<()> {
    let lock = Lock::load(&request.lock)?.context("the hub's lock is empty")?;
    let manifest = lock.manifest.clone().unwrap_or_default();
    let rules = sdk::rules(&manifest.runtime);
    let catalog = Catalog::new(&lock, &request.arch, &rules).context("the lock is not scanned")?;
    let plan = Plan::new(catalog, &request.arch)?;
    let mut start = Vec::new();
    for src in &request.srcs {
        if let Some(linkage) = elf::scan_file(src)? {
            let name = src.to_string_lossy();
            let soname = linkage.soname.as_deref().unwrap_or(base_name(&name));
            start.extend(plan.needs_of(soname, &linkage.needed));
        }
    }
    let lacking = plan.closure(start, &request.present);
    let list: String = lacking.iter().map(|key| format!("{key}\n")).collect();
    file::write_output(request.out.join("added.txt"), list)?;
    let mut parts = plan.parts().filter(|(key, _)| lacking.contains(*key));
    parts.try_for_each(|(_, part)| request.write(part, &manifest))
}
