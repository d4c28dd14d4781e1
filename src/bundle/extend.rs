//! The bundle's build actions, other than editing one library.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::layout::below;
use super::{Catalog, Entry, Plan, Source};
use crate::elf;
use crate::lock::Lock;
use crate::repo::package_repository;
use crate::report::with_hint;
use crate::text::base_name;

/// Files of different packages that claim one path in the bundle.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agree {
    path: String,
    files: Vec<PathBuf>,
    out: PathBuf,
}

/// Copies the file, if they all have the same bytes.
pub fn agree(request: Agree) -> Result<()> {
    let files: Vec<&Path> = request.files.iter().map(PathBuf::as_path).collect();
    copy(agreed(&request.path, &files)?, &request.out)
}

fn agreed<'a>(path: &str, files: &[&'a Path]) -> Result<&'a Path> {
    let (first, others) = files
        .split_first()
        .with_context(|| format!("no file for `{path}`"))?;
    for other in others {
        if !same_bytes(first, other)
            .with_context(|| format!("cannot compare copies of `{path}`"))?
        {
            return Err(with_hint(
                format!(
                    "two packages disagree on `{path}` in the bundle:\n  {}\n  {}",
                    first.display(),
                    other.display()
                ),
                "keep only one of them in `packages`, or put the other in `exclude`",
            ));
        }
    }
    Ok(first)
}

fn same_bytes(a: &Path, b: &Path) -> std::io::Result<bool> {
    let (mut a, mut b) = (
        BufReader::new(File::open(a)?),
        BufReader::new(File::open(b)?),
    );
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}

fn make_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    make_parent(path)?;
    fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    make_parent(to)?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}

/// What a user's files need from the lock and a bundle lacks. Only an action can read those files,
/// and it cannot add to a folder of declared files, so the answer is a nested bundle.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Extend {
    lock: PathBuf,
    arch: String,
    /// The user's libraries and programs.
    srcs: Vec<PathBuf>,
    /// The keys that the outer bundle has.
    present: BTreeSet<String>,
    /// By repository, then by path in it: where the action finds each file that it may add.
    spare: BTreeMap<String, BTreeMap<String, PathBuf>>,
    out: PathBuf,
}

impl Extend {
    /// The files at or under a source, each with its path relative to that.
    fn files(&self, source: Source) -> Vec<(&str, &Path)> {
        let ending = package_repository("", source.package, &self.arch);
        let repositories = self
            .spare
            .iter()
            .filter(|(name, _)| name.ends_with(&ending));
        let files = repositories
            .flat_map(|(_, files)| files)
            .filter_map(|(path, file)| {
                let inner = if path == source.path {
                    Some("")
                } else {
                    below(path, source.path)
                };
                Some((inner?, file.as_path()))
            });
        files.collect()
    }

    fn write(&self, entry: &Entry) -> Result<()> {
        match entry {
            Entry::Library {
                path,
                sources,
                edits,
            } => {
                let files = sources.iter().flat_map(|source| self.files(*source));
                let file = agreed(path, &files.map(|(_, file)| file).collect::<Vec<_>>())?;
                let outer = format!("$ORIGIN/{}lib", "../".repeat(path.split('/').count()));
                let edits = elf::Edits {
                    add_rpath: vec![outer],
                    ..edits.clone()
                };
                make_parent(&self.out.join(path))?;
                elf::patch(file, &self.out.join(path), &edits).map(drop)
            }
            Entry::Stub { path, stub } => write(&self.out.join(path), &stub.to_bytes()?),
            Entry::Data {
                path,
                sources,
                plugins,
            } => {
                let mut claims: BTreeMap<String, Vec<&Path>> = BTreeMap::new();
                for (inner, file) in sources.iter().flat_map(|source| self.files(*source)) {
                    let path = format!("{path}/{inner}").trim_end_matches('/').to_owned();
                    claims.entry(path).or_default().push(file);
                }
                claims.retain(|path, _| !plugins.contains(path));
                claims
                    .iter()
                    .try_for_each(|(to, files)| copy(agreed(to, files)?, &self.out.join(to)))
            }
        }
    }
}

/// Writes the nested bundle, and a list of its entries, which may be empty.
pub fn extend(request: Extend) -> Result<()> {
    let lock = Lock::load(&request.lock)?.context("the hub's lock is empty")?;
    let runtime = lock.manifest.clone().unwrap_or_default().runtime;
    let catalog =
        Catalog::new(&lock, &request.arch, &runtime).context("the lock is not scanned")?;
    let plan = Plan::new(catalog, &request.arch)?;
    let mut start = Vec::new();
    for src in &request.srcs {
        let context = || format!("cannot read {}", src.display());
        let mut file = File::open(src).with_context(context)?;
        if let Some(linkage) = elf::scan(&mut file).with_context(context)? {
            let name = src.to_string_lossy();
            let soname = linkage.soname.as_deref().unwrap_or(base_name(&name));
            start.extend(plan.needs_of(soname, &linkage.needed));
        }
    }
    let lacking = plan.closure(start, &request.present);
    let list: String = lacking.iter().map(|key| format!("{key}\n")).collect();
    write(&request.out.join("added.txt"), list.as_bytes())?;
    let mut entries = plan.entries().filter(|(key, _)| lacking.contains(*key));
    entries.try_for_each(|(_, entry)| request.write(entry))
}
