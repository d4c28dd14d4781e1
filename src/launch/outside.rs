//! Which of the SDK's files a program took from the machine, where its runtime should have had them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::runfiles::Runfiles;
use crate::model::Rules;
use crate::model::contents::stem;
use crate::path::{base_name, lineage};
use crate::runtime::layout;
use crate::sdk;

/// What to report if a file is the SDK's: the file, or the folder of data or headers that it is in.
fn sdk_place<'p>(path: &'p str, rules: &Rules) -> Option<&'p str> {
    let (device, name) = (sdk::device(), base_name(path));
    let is_installed = device.installs.iter().any(|start| path.starts_with(start));
    if layout::is_library_name(name) {
        return (is_installed || device.knows(stem(name), rules)).then_some(path);
    }
    if let Some((root, _)) = layout::data_root(rules, path) {
        return Some(root);
    }
    let is_header_folder =
        |folder: &&str| device.header_folders.iter().any(|known| known == folder);
    (lineage(path).find(is_header_folder)).or(is_installed.then_some(path))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Runfiles are links, and a library's own path may lead past them. So a file is the program's if
/// its runfiles lead to that very file.
pub fn taken(files: &BTreeSet<PathBuf>, runfiles: &Runfiles, rules: &Rules) -> BTreeSet<String> {
    // By identity, with the file's name. A file that is gone was a temporary one of the program's.
    let mut suspects: HashMap<(u64, u64), (&OsStr, String)> = HashMap::new();
    for file in files.iter().filter(|file| file.is_file()) {
        let plain = format!("/{}", crate::path::simplify(&file.to_string_lossy()));
        if let Some(place) = sdk_place(&plain, rules)
            && let Some((identity, name)) = identity(file).zip(file.file_name())
        {
            suspects.insert(identity, (name, place.to_owned()));
        }
    }
    let names: BTreeSet<&OsStr> = suspects.values().map(|(name, _)| *name).collect();
    let given = runfiles
        .folders()
        .flat_map(|folder| WalkDir::new(folder).follow_links(true));
    for file in given
        .flatten()
        .filter(|file| names.contains(file.file_name()))
    {
        identity(file.path()).and_then(|identity| suspects.remove(&identity));
    }
    suspects.into_values().map(|(_, place)| place).collect()
}
