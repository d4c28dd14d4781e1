//! The libraries and programs among a user's data or a wheel's files, and their search paths.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::elf::{Class, Edits, Image, Tables, origin};
use crate::file::{self, BrokenLinks};
use crate::gpu::{self, Gfx};
use crate::path::{join, parent, simplify};
use crate::runtime::host::is_system_library;

/// A dynamically linked file for a supported CPU.
pub struct Native {
    pub needed: Vec<String>,
    search_path: String,
}

/// `None` for any other file.
pub fn read(file: &Path) -> Result<Option<Native>> {
    let read = || match Class::of_file(file)? {
        Class::Linked(_) => Tables::read(&Image::open(file)?),
        _ => Ok(None),
    };
    let tables = read().with_context(|| format!("cannot read {}", file.display()))?;
    Ok(tables.map(|tables| Native {
        needed: tables.needed(),
        search_path: tables.runpath().or(tables.rpath()).unwrap_or_default(),
    }))
}

impl Native {
    /// The entries of its search path that stay in the tree in which the file is at `path`, each
    /// with the folder that it leads to.
    pub fn entries_inside(&self, path: &str) -> Vec<(String, String)> {
        let inside = |entry: &str| {
            let folder = simplify(&format!("{}/{}", parent(path), origin::after(entry)?));
            (folder.split('/').next() != Some("..")).then(|| (entry.to_owned(), folder))
        };
        self.search_path.split(':').filter_map(inside).collect()
    }
}

/// The place of `inside` under `top`, which is `top` itself if `inside` is empty.
pub fn under(top: &Path, inside: impl AsRef<Path>) -> PathBuf {
    top.join(inside).components().collect()
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    file::make_parent(to)?;
    fs_err::copy(from, to)?;
    Ok(())
}

/// A file or a folder of a bundle's `data`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlaceData {
    file: PathBuf,
    /// The path of `out` in the bundle.
    path: String,
    /// The bundle's folders of libraries.
    folders: Vec<String>,
    /// The GPUs to keep embedded code for; empty for all.
    gfx: Vec<Gfx>,
    out: PathBuf,
}

/// Copies it. A file that needs more than the host's libraries also comes to search its own folder
/// and the bundle's libraries.
pub fn place_data(request: PlaceData) -> Result<()> {
    for (inside, file) in file::files_under(&request.file, BrokenLinks::Refuse)? {
        let path = join(&request.path, &inside.to_string_lossy());
        let out = under(&request.out, &inside);
        // The check reports a damaged file, and may have been told to allow it.
        let native = read(&file).ok().flatten();
        let Some(native) =
            native.filter(|it| !it.needed.iter().all(|name| is_system_library(name)))
        else {
            copy(&file, &out)?;
            continue;
        };
        let mut entries = native.entries_inside(&path);
        for folder in [parent(&path)]
            .into_iter()
            .chain(request.folders.iter().map(String::as_str))
        {
            if entries.iter().all(|(_, known)| known != folder) {
                entries.push((origin::entry(&path, folder), folder.to_owned()));
            }
        }
        let edits = Edits {
            set_rpath: Some(Vec::from_iter(entries.into_iter().map(|(entry, _)| entry)).join(":")),
            ..Edits::default()
        };
        gpu::patch(&file, &out, &edits, &request.gfx)?;
    }
    Ok(())
}
