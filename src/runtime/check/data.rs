//! The folders that libraries read data from.

use anyhow::Result;

use super::setting::Setting;
use crate::file::{BrokenLinks, files_under};
use crate::model::rules::Data;
use crate::path::{join, parent, simplify};
use crate::runtime::loader::file::File;
use crate::runtime::loader::tree::Id;

/// A folder that a library reads data from.
pub(super) struct DataFolder {
    /// As shown, with a final slash.
    pub folder: String,
    pub reader: Id,
}

/// The way from a library's folder to a path of its runtime.
pub(super) fn way_to(path: &str) -> String {
    (path.strip_prefix("lib/")).map_or_else(|| format!("../{path}"), str::to_owned)
}

pub(super) fn shown_folder(rule: &Data, library: &File) -> String {
    simplify(&join(parent(&library.path), &way_to(&rule.to))) + "/"
}

/// Whether a file is the library itself, and not a stub that only needs it.
pub(super) fn is_real(library: &File) -> bool {
    let numbered = format!("{}.so.", library.stem());
    !(library.dependencies.iter()).any(|dependency| dependency.name.starts_with(&numbered))
}

pub(super) fn reads(rule: &Data, library: &File) -> bool {
    rule.by.iter().any(|stem| stem == library.stem()) && is_real(library)
}

impl Setting<'_> {
    pub fn data_folders(&self) -> Vec<DataFolder> {
        let mut folders = Vec::new();
        for rule in &self.options.rules.data {
            for (reader, library) in self.tree.files.iter().enumerate() {
                if library.cpu == self.tree.cpu && reads(rule, library) {
                    folders.push(DataFolder {
                        folder: shown_folder(rule, library),
                        reader,
                    });
                }
            }
        }
        folders
    }

    /// The files in a library's data folder, by their paths below it.
    pub fn data_files(&self, rule: &Data, library: &File) -> Result<Vec<String>> {
        let folder = self
            .tree
            .folders
            .on_disk(library.folder)
            .join(way_to(&rule.to));
        // A folder that is absent has none, which the caller reports.
        if !folder.is_dir() {
            return Ok(Vec::new());
        }
        let files = files_under(&folder, BrokenLinks::Skip)?;
        Ok((files.iter().map(|(path, _)| path.to_string_lossy().into())).collect())
    }
}
