//! Folders, and the search paths that lead to them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::tree::File;
use crate::path::simplify;

/// An index into [`Folders`].
pub(super) type Folder = usize;

#[derive(Default)]
pub(super) struct Folders {
    /// Each one's real path, and its path as shown.
    all: Vec<(PathBuf, String)>,
    by_real_path: HashMap<PathBuf, Folder>,
}

/// What follows `$ORIGIN`, if an entry starts with it.
fn after_origin(entry: &str) -> Option<&str> {
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let bare = entry.strip_prefix("$ORIGIN").filter(|rest| !goes_on(rest));
    bare.or(entry.strip_prefix("${ORIGIN}"))
}

impl Folders {
    /// `None` if it is known already.
    pub fn add(&mut self, real: PathBuf, shown: String) -> Option<Folder> {
        if self.by_real_path.contains_key(&real) {
            return None;
        }
        self.by_real_path.insert(real.clone(), self.all.len());
        self.all.push((real, shown));
        Some(self.all.len() - 1)
    }

    /// Adds the folders that a file names through `$ORIGIN`, and returns them.
    pub fn add_reached_from(&mut self, file: &File) -> Vec<Folder> {
        let path = file
            .tables
            .runpath()
            .or(file.tables.rpath())
            .unwrap_or_default();
        let of_needs = file
            .needed
            .iter()
            .filter_map(|it| Some(it.rsplit_once('/')?.0));
        let mut reached = Vec::new();
        for rest in path.split(':').chain(of_needs).filter_map(after_origin) {
            if let Some(real) = self.real(file.folder, rest).filter(|it| it.is_dir()) {
                self.add(real.clone(), simplify(&self.show(file.folder, rest)));
                reached.push(self.by_real_path[&real]);
            }
        }
        reached
    }

    pub fn on_disk(&self, folder: Folder) -> &Path {
        &self.all[folder].0
    }

    /// How a file in a folder is shown.
    pub fn show(&self, folder: Folder, name: &str) -> String {
        match &*self.all[folder].1 {
            "" => name.to_owned(),
            folder => format!("{folder}/{name}"),
        }
    }

    fn real(&self, origin: Folder, rest: &str) -> Option<PathBuf> {
        let mut path = self.on_disk(origin).as_os_str().to_owned();
        path.push(rest);
        Path::new(&path).canonicalize().ok()
    }

    /// The folder that an entry of a search path names, if it is one of these.
    pub fn find(&self, origin: Folder, entry: &str) -> Option<Folder> {
        let real = match after_origin(entry) {
            Some(rest) => self.real(origin, rest)?,
            None => PathBuf::from(entry),
        };
        self.by_real_path.get(&real).copied()
    }

    /// Why an entry makes the result depend on the host, if it does.
    fn leak(&self, origin: Folder, entry: &str, has_boundary: bool) -> Option<&'static str> {
        let Some(rest) = after_origin(entry) else {
            return Some(match entry.starts_with('/') {
                true => "a folder of the host",
                false => "which depends on the working directory",
            });
        };
        let is_outside = match self.real(origin, rest) {
            Some(real) => real.is_dir() && !self.by_real_path.contains_key(&real),
            None => simplify(&self.show(origin, rest)).split('/').next() == Some(".."),
        };
        (has_boundary && is_outside).then_some("which is outside the bundle")
    }
}

/// A file's DT_RUNPATH, else its DT_RPATH.
#[derive(Default)]
pub(super) struct SearchPath {
    pub folders: Vec<Folder>,
    /// It is DT_RUNPATH, which serves this file alone and shuts out what it would inherit.
    pub is_runpath: bool,
    /// The entries that leave the bundle, each with the reason.
    pub leaks: Vec<(String, &'static str)>,
}

impl SearchPath {
    pub fn of(file: &File, folders: &Folders, has_boundary: bool) -> Self {
        let runpath = file.tables.runpath();
        let is_runpath = runpath.is_some();
        let path = runpath.or(file.tables.rpath()).unwrap_or_default();
        let entries = path.split(':').filter(|_| !path.is_empty());
        // A need with a slash in it is a path, which no search precedes.
        let of_needs = file
            .needed
            .iter()
            .filter_map(|it| Some(it.rsplit_once('/')?.0));
        let leak = |entry: &str| {
            Some((
                entry.to_owned(),
                folders.leak(file.folder, entry, has_boundary)?,
            ))
        };
        Self {
            folders: (entries
                .clone()
                .filter_map(|it| folders.find(file.folder, it)))
            .collect(),
            is_runpath,
            leaks: entries.chain(of_needs).filter_map(leak).collect(),
        }
    }
}
