//! Folders, and the search paths that lead to them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::file::{Escape, File, Folder, SearchPath};
use crate::elf::Cpu;
use crate::elf::origin;
use crate::path::{self, simplify};

/// A kind of machine, by the subfolders that its loader tries before a folder itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variant {
    /// A CPU of this level of x86-64.
    Level(u32),
    /// glibc up to 2.36.
    OldLoader,
}

impl Variant {
    /// Every CPU is of this level, which has no subfolder.
    pub const BASELINE: Self = Self::Level(1);

    fn tries(self, subfolder: Self) -> bool {
        match (self, subfolder) {
            (Self::Level(own), Self::Level(needed)) => needed <= own,
            _ => self == subfolder,
        }
    }
}

/// In the order in which they are tried.
const SUBFOLDERS: [(Variant, &str); 7] = [
    (Variant::Level(4), "glibc-hwcaps/x86-64-v4"),
    (Variant::Level(3), "glibc-hwcaps/x86-64-v3"),
    (Variant::Level(2), "glibc-hwcaps/x86-64-v2"),
    (Variant::OldLoader, "tls"),
    (Variant::OldLoader, "haswell"),
    (Variant::OldLoader, "x86_64"),
    (Variant::OldLoader, "aarch64"),
];

struct Place {
    real: PathBuf,
    shown: String,
    /// Those of [`SUBFOLDERS`] that it has.
    variants: Vec<(Variant, Folder)>,
}

#[derive(Default)]
pub struct Folders {
    all: Vec<Place>,
    by_real_path: HashMap<PathBuf, Folder>,
}

/// Replaces `$LIB` as Debian and Ubuntu do. `$PLATFORM` differs between CPUs, and stays.
fn expand_lib(mut text: &str, cpu: Cpu) -> String {
    let mut expanded = String::new();
    while let Some(dollar) = text.find('$') {
        expanded += &text[..dollar];
        match origin::after_token(&text[dollar..], "LIB") {
            Some(rest) => {
                (expanded, text) = (format!("{expanded}lib/{}-linux-gnu", cpu.name()), rest)
            }
            None => (expanded, text) = (expanded + "$", &text[dollar + 1..]),
        }
    }
    expanded + text
}

fn has_hosts_token(entry: &str) -> bool {
    let mut tokens = entry.match_indices('$').map(|(dollar, _)| &entry[dollar..]);
    tokens.any(|token| {
        origin::after_token(token, "LIB")
            .or(origin::after_token(token, "PLATFORM"))
            .is_some()
    })
}

/// A file's DT_RUNPATH or else its DT_RPATH, and whether it is DT_RUNPATH.
fn search_path(file: &File) -> (Vec<String>, bool) {
    let runpath = file.loadable.tables.runpath();
    let is_runpath = runpath.is_some();
    let path = runpath.or(file.loadable.tables.rpath()).unwrap_or_default();
    let entries = path.split(':').filter(|_| !path.is_empty());
    (entries.map(str::to_owned).collect(), is_runpath)
}

/// A need with a slash in it is a path, which no search precedes.
fn folders_of_needs(file: &File) -> impl Iterator<Item = &str> {
    (file.dependencies.iter()).filter_map(|dependency| Some(dependency.name.rsplit_once('/')?.0))
}

impl Folders {
    /// Adds a folder, unless it is known already.
    pub fn add(&mut self, real: &Path, shown: String) -> Folder {
        *self.by_real_path.entry(real.to_owned()).or_insert_with(|| {
            self.all.push(Place {
                real: real.to_owned(),
                shown,
                variants: Vec::new(),
            });
            self.all.len() - 1
        })
    }

    /// Adds the folders that a file names through `$ORIGIN`, and returns them.
    pub fn add_reached_from(&mut self, file: &File) -> Vec<Folder> {
        let (entries, _) = search_path(file);
        let entries = entries
            .iter()
            .map(String::as_str)
            .chain(folders_of_needs(file));
        let mut reached = Vec::new();
        for rest in entries.filter_map(origin::after) {
            let Some(real) = self.real(file, rest).filter(|real| real.is_dir()) else {
                continue;
            };
            let shown = simplify(&self.show(file.folder, &expand_lib(rest, file.cpu)));
            reached.push(self.add(&real, shown.clone()));
            for (_, name) in SUBFOLDERS
                .iter()
                .filter(|(_, name)| real.join(name).is_dir())
            {
                let subfolder = real.join(name).canonicalize();
                reached.extend(subfolder.map(|real| self.add(&real, path::join(&shown, name))));
            }
        }
        reached
    }

    /// Notes each folder's subfolders for some machines, once all are added.
    pub fn link_variants(&mut self) {
        for place in &mut self.all {
            let find = |(variant, name)| {
                let path = Some(place.real.join(name)).filter(|path| path.is_dir())?;
                Some((variant, *self.by_real_path.get(&path.canonicalize().ok()?)?))
            };
            place.variants = SUBFOLDERS.into_iter().filter_map(find).collect();
        }
    }

    /// The folders that the loader of a machine tries in place of one.
    pub fn with_variants(&self, folder: Folder, machine: Variant) -> impl Iterator<Item = Folder> {
        let variants = self.all[folder].variants.iter();
        let usable = variants.filter(move |(variant, _)| machine.tries(*variant));
        usable.map(|(_, subfolder)| *subfolder).chain([folder])
    }

    /// Each such subfolder, as (the machines that it is for, the subfolder, the folder above).
    pub fn variants(&self) -> impl Iterator<Item = (Variant, Folder, Folder)> {
        (self.all.iter().enumerate()).flat_map(|(folder, place)| {
            (place.variants.iter()).map(move |&(variant, subfolder)| (variant, subfolder, folder))
        })
    }

    pub fn on_disk(&self, folder: Folder) -> &Path {
        &self.all[folder].real
    }

    /// How a file in a folder is shown.
    pub fn show(&self, folder: Folder, name: &str) -> String {
        path::join(&self.all[folder].shown, name)
    }

    /// The real path of what follows `$ORIGIN` in one of a file's entries.
    fn real(&self, file: &File, rest: &str) -> Option<PathBuf> {
        let mut path = self.on_disk(file.folder).as_os_str().to_owned();
        if rest.is_empty() {
            return Some(path.into());
        }
        path.push(expand_lib(rest, file.cpu));
        Path::new(&path).canonicalize().ok()
    }

    /// The folder that an entry of a file's search path names, if it is one of these.
    pub fn find(&self, file: &File, entry: &str) -> Option<Folder> {
        let real = match origin::after(entry) {
            Some(rest) => self.real(file, rest)?,
            None => PathBuf::from(entry),
        };
        self.by_real_path.get(&real).copied()
    }

    /// Whether a file is in a runfiles tree that is under check, or is the program beside one.
    fn has_runfiles(&self, file: &File) -> bool {
        let is_runfiles = |name: &str| name.ends_with(".runfiles");
        let own = |name: &String| {
            self.on_disk(file.folder)
                .join(format!("{name}.runfiles"))
                .is_dir()
        };
        self.on_disk(0).to_str().is_some_and(is_runfiles)
            || file.path.split('/').any(is_runfiles)
            || (file.is_program && file.names.iter().any(own))
    }

    /// How an entry makes the result depend on the host, if it does.
    fn escape(&self, file: &File, entry: &str, has_boundary: bool) -> Option<Escape> {
        let Some(rest) = origin::after(entry) else {
            return Some(if entry.starts_with('/') {
                Escape::Absolute
            } else {
                Escape::WorkingDirectory
            });
        };
        match self.real(file, rest) {
            _ if has_hosts_token(rest) && self.find(file, entry).is_some() => {
                Some(Escape::HostsToken)
            }
            Some(real)
                if has_boundary && real.is_dir() && !self.by_real_path.contains_key(&real) =>
            {
                Some(Escape::Outside)
            }
            None if has_boundary
                && simplify(&self.show(file.folder, rest)).split('/').next() == Some("..") =>
            {
                Some(Escape::Nowhere)
            }
            _ => has_hosts_token(rest).then_some(Escape::HostsToken),
        }
    }
}

impl SearchPath {
    pub fn of(file: &File, folders: &Folders, has_boundary: bool) -> Self {
        let (entries, is_runpath) = search_path(file);
        let find = |entry: &'_ String| Some((entry.clone(), folders.find(file, entry)?));
        let (live, found): (Vec<String>, Vec<Folder>) = entries.iter().filter_map(find).unzip();
        let all = entries
            .iter()
            .map(String::as_str)
            .chain(folders_of_needs(file));
        let escape =
            |entry: &str| Some((entry.to_owned(), folders.escape(file, entry, has_boundary)?));
        let mut escapes: Vec<(String, Escape)> = all.filter_map(escape).collect();
        // Bazel runs a file from several places, so its rules and ours write one entry for each
        // place, all for the same folder. Those for the other places do no harm.
        if !escapes.is_empty() {
            let has_runfiles = folders.has_runfiles(file);
            escapes.retain(|(entry, escape)| match escape {
                Escape::Outside => !has_runfiles,
                Escape::Nowhere => {
                    !has_runfiles && !live.iter().any(|other| end_alike(entry, other))
                }
                _ => true,
            });
        }
        Self {
            folders: found,
            is_runpath,
            escapes,
        }
    }

    /// The folders that the libraries which the file loads search too.
    pub fn inheritable(&self) -> &[Folder] {
        if self.is_runpath { &[] } else { &self.folders }
    }
}

/// Whether two entries end in the same two folders.
fn end_alike(one: &str, other: &str) -> bool {
    let pairs = path::parts(one).rev().zip(path::parts(other).rev());
    pairs
        .take(2)
        .filter(|(one, other)| one == other && *one != "..")
        .count()
        == 2
}
