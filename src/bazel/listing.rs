//! The files of an unpacked package, as a manifest's paths and globs see them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use glob::Pattern;

use crate::file::{BrokenLinks, files_under};
use crate::path::{GLOB_OPTIONS, base_name, parent};
use crate::report::with_hint;
use crate::text::nearest;

/// Every path that leads to a file. Dangling links are left out.
pub struct Listing {
    pub files: BTreeSet<String>,
}

/// The same path on the other side of merged /usr.
fn across_usr(path: &str) -> String {
    path.strip_prefix("usr/")
        .map_or_else(|| format!("usr/{path}"), str::to_owned)
}

fn normalise(path: &str) -> &str {
    path.trim_start_matches("./").trim_start_matches('/')
}

impl Listing {
    /// Lists the current folder, which is the repository.
    pub fn of_repository() -> Result<Self> {
        let found = files_under(Path::new("."), BrokenLinks::Skip)
            .context("cannot list the package's files")?;
        let mut files = BTreeSet::from_iter(
            found
                .iter()
                .map(|(path, _)| path.to_string_lossy().into_owned()),
        );
        files.remove(super::REQUEST_FILE);
        Ok(Self { files })
    }

    fn matching(&self, pattern: &str) -> Result<Vec<&str>> {
        if let Some(file) = self.files.get(pattern) {
            return Ok(vec![file]);
        }
        let glob = Pattern::new(pattern).with_context(|| format!("`{pattern}` is not a glob"))?;
        let files = self.files.iter().map(String::as_str);
        Ok(files
            .filter(|file| glob.matches_with(file, GLOB_OPTIONS))
            .collect())
    }

    /// The files that a path or glob names, which may be none.
    pub fn search(&self, pattern: &str) -> Result<Vec<&str>> {
        let found = self.matching(normalise(pattern))?;
        if found.is_empty() {
            self.matching(&across_usr(normalise(pattern)))
        } else {
            Ok(found)
        }
    }

    /// Like [`Listing::search`], but naming nothing is an error.
    pub fn find(&self, pattern: &str) -> Result<Vec<&str>> {
        let found = self.search(pattern)?;
        if found.is_empty() {
            Err(self.not_found(normalise(pattern)))
        } else {
            Ok(found)
        }
    }

    fn not_found(&self, path: &str) -> anyhow::Error {
        if let Ok(target) = std::fs::read_link(path) {
            return with_hint(
                format!(
                    "`{path}` is a link to `{}`, which this package lacks",
                    target.display()
                ),
                "name the file in the package that has it",
            );
        }
        if Path::new(path).is_dir() {
            return with_hint(
                format!("`{path}` is a folder"),
                format!("write `{path}/**`"),
            );
        }
        let files = || self.files.iter().map(String::as_str);
        let mut near: Vec<&str> = files()
            .filter(|file| base_name(file) == base_name(path))
            .collect();
        near.extend(nearest(path, files(), 5));
        if near.is_empty() {
            let names = nearest(base_name(path), files().map(base_name), 5);
            near.extend(files().filter(|file| names.contains(&base_name(file))));
        }
        let lead = if near.is_empty() {
            near.extend(files().map(parent).filter(|folder| !folder.is_empty()));
            "check `strip_prefix`; the package's folders include"
        } else {
            "the nearest paths are"
        };
        let mut seen = BTreeSet::new();
        near.retain(|path| seen.len() < 5 && seen.insert(*path));
        with_hint(
            format!("the package has no `{path}`"),
            format!("{lead}\n  {}", near.join("\n  ")),
        )
    }
}
