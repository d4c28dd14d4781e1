//! Makes the native files of installed wheels load from a runtime.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::archive::names::relative;
use crate::elf::{Class, origin};
use crate::elf::{Edits, Identity, Image, Tables};
use crate::model::Lock;
use crate::path::{join, parent, simplify};
use crate::wheel::install::record;
use crate::{file, gpu, report};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runtime {
    /// The wheels' folder and a library folder of the runtime, below one root. There is a pair for
    /// runfiles and one for Bazel's output tree, since the runfiles may hold only a link to the wheels' folder.
    routes: Vec<(String, String)>,
    /// The hub's lock, which says which GPUs to keep code for.
    lock: PathBuf,
}

/// Edits every library and program under `folder` in place, and brings each RECORD up to date.
pub fn link(folder: &Path, runtime: &Runtime) -> Result<()> {
    let manifest = Lock::require(&runtime.lock)?.manifest.unwrap_or_default();
    let files = WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    let (mut edited, mut records) = (BTreeMap::new(), Vec::new());
    for file in files
        .iter()
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.path())
    {
        let path = file.strip_prefix(folder)?.to_string_lossy().into_owned();
        if path.ends_with(".dist-info/RECORD") {
            records.push(file);
        }
        let Some(old) = search_path(file).with_context(|| format!("cannot read {path}"))? else {
            continue;
        };
        let edits = Edits {
            set_rpath: Some(new_search_path(&path, &old, &runtime.routes)),
            ..Edits::default()
        };
        gpu::patch(file, file, &edits, manifest.prune_to())?
            .iter()
            .for_each(report::warn);
        edited.insert(path, record::measure(File::open(file)?)?);
    }
    for path in records {
        file::replace(
            path,
            record::with_rows_replaced(&fs::read_to_string(path)?, &edited).as_bytes(),
        )?;
    }
    Ok(())
}

/// `None` unless the file is dynamically linked for a supported CPU.
fn search_path(file: &Path) -> Result<Option<String>> {
    let mut start = Vec::new();
    File::open(file)?
        .take(Identity::SIZE as u64)
        .read_to_end(&mut start)?;
    if !matches!(Class::of(&start), Class::Linked(_)) {
        return Ok(None);
    }
    let tables = Tables::read(&Image::open(file)?)?;
    Ok(tables.map(|tables| tables.runpath().or(tables.rpath()).unwrap_or_default()))
}

/// The runtime comes first, so that all wheels share its copy of a library. Of the old entries,
/// only those stay that lead to a place among the installed wheels.
fn new_search_path(path: &str, old: &str, routes: &[(String, String)]) -> String {
    let to_runtime = routes
        .iter()
        .map(|(own, runtime)| origin::at(&relative(&join(own, path), runtime)));
    let is_inside = |entry: &&str| {
        let rest = origin::after(entry);
        rest.is_some_and(|rest| {
            simplify(&format!("{}/{rest}", parent(path)))
                .split('/')
                .next()
                != Some("..")
        })
    };
    let mut entries: Vec<String> = to_runtime
        .chain(old.split(':').filter(is_inside).map(str::to_owned))
        .collect();
    entries.dedup();
    entries.join(":")
}
