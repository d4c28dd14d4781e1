//! Lists a folder as Bazel's `glob` does: through links, of which a sandbox is made.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use crate::limits::MEMBERS;

/// Each entry at or under `top`, in order. Links can multiply a tree, so the outer error is the bound on their number.
pub fn walk(top: &Path) -> Result<impl Iterator<Item = Result<Result<DirEntry, walkdir::Error>>>> {
    let bound = MEMBERS.get()?;
    let steps = WalkDir::new(top).follow_links(true).sort_by_file_name();
    Ok(steps.into_iter().zip(0..).map(move |(step, count)| {
        if count > bound {
            Err(MEMBERS.exceeded(bound)).with_context(|| format!("cannot list {}", top.display()))
        } else {
            Ok(step)
        }
    }))
}

/// What to do at a link that leads nowhere, or to a folder above itself.
#[derive(Clone, Copy, PartialEq)]
pub enum BrokenLinks {
    Refuse,
    Skip,
}

/// The regular files at or under `top`, in order, each as its path from there and its whole path.
pub fn files_under(top: &Path, broken: BrokenLinks) -> Result<Vec<(PathBuf, PathBuf)>> {
    let is_link =
        |error: &walkdir::Error| error.depth() > 0 && error.path().is_some_and(Path::is_symlink);
    let mut files = Vec::new();
    for step in walk(top)? {
        match step? {
            Ok(entry) if entry.file_type().is_file() => {
                files.push((entry.path().strip_prefix(top)?.into(), entry.into_path()));
            }
            Ok(_) => {}
            Err(error) if broken == BrokenLinks::Skip && is_link(&error) => {}
            Err(error) => {
                let context = format!("cannot read {}", error.path().unwrap_or(top).display());
                let cause = error
                    .io_error()
                    .map_or(error.to_string(), ToString::to_string);
                return Err(anyhow::Error::msg(cause).context(context));
            }
        }
    }
    Ok(files)
}
