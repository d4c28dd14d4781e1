//! Unpacks an archive into a repository, leaving only what Bazel can load.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::io::Errno;
use serde::Deserialize;
use walkdir::WalkDir;

use super::Reply;
use crate::archive;
use crate::gpu;
use crate::gpu::Gfx;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    archive: PathBuf,
    strip_prefix: String,
    prefix_may_be_absent: bool,
    add_prefix: String,
    includes: Vec<String>,
    excludes: Vec<String>,
    gfx: Vec<Gfx>,
    /// Whether `gfx` applies to embedded code too. Only for an archive whose hash was verified.
    prune: bool,
}

pub fn answer(request: Request) -> Result<Reply> {
    let root = Path::new(".");
    let for_chosen_gpus = |path: &str| gpu::keeps(&request.gfx, path);
    let options = archive::Options {
        strip_prefix: &request.strip_prefix,
        prefix_may_be_absent: request.prefix_may_be_absent,
        add_prefix: &request.add_prefix,
        include: &request.includes,
        exclude: &request.excludes,
        keep: Some(&for_chosen_gpus),
    };
    let unpacked = if request.prune {
        archive::unpack_thinned(
            &request.archive,
            root,
            &options,
            &mut gpu::Pruner::new(&request.gfx),
        )
    } else {
        archive::unpack(&request.archive, root, &options)
    };
    let mut warnings = unpacked?.warnings;
    let name = request.archive.file_name().unwrap_or_default();
    warnings.extend(make_loadable(&name.to_string_lossy())?);
    Ok(Reply {
        warnings,
        ..Reply::default()
    })
}

/// Renames or removes what Bazel cannot load of the repository. Returns warnings about `source`.
pub(super) fn make_loadable(source: &str) -> Result<Vec<String>> {
    let root = Path::new(".");
    let changes = [
        (
            "were renamed, because Bazel cannot name them or would load them",
            rename_for_bazel(root)?,
        ),
        (
            "were removed, because they are links that lead back to themselves",
            remove_loops(root)?,
        ),
    ];
    let made = changes.iter().filter(|(_, paths)| !paths.is_empty());
    let warning = |(what, paths): &(_, Vec<String>)| {
        format!("these files of {source} {what}:\n  {}", paths.join("\n  "))
    };
    Ok(made.map(warning).collect())
}

/// The name to use instead, if a label cannot hold this one or it would start a Bazel package.
fn name_for_bazel(name: &str, is_file: bool) -> Option<String> {
    if is_file && matches!(name, "BUILD" | "BUILD.bazel" | "REPO.bazel") {
        return Some(format!("{name}.upstream"));
    }
    Some(in_repository(name)).filter(|new| new != name)
}

/// Where a path of an archive is in its repository. A label cannot hold some characters.
pub(super) fn in_repository(path: &str) -> String {
    let escape = |c: char| {
        if c == ':' || c == '\\' || c.is_control() {
            format!("%{:02X}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    path.chars().map(escape).collect()
}

fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

fn rename_for_bazel(root: &Path) -> Result<Vec<String>> {
    let mut renames = Vec::new();
    for entry in WalkDir::new(root).min_depth(1).contents_first(true) {
        let entry = entry.context("cannot list the unpacked files")?;
        let is_file = !entry.file_type().is_dir();
        if let Some(name) = name_for_bazel(&entry.file_name().to_string_lossy(), is_file) {
            renames.push((entry.into_path(), name));
        }
    }
    let mut done = Vec::new();
    for (path, mut name) in renames {
        while fs::symlink_metadata(path.with_file_name(&name)).is_ok() {
            name.push('_');
        }
        fs::rename(&path, path.with_file_name(&name))
            .with_context(|| format!("cannot rename {} to {name}", shown(&path)))?;
        done.push(format!("{} -> {name}", shown(&path)));
    }
    done.sort();
    Ok(done)
}

/// Bazel's `glob` fails on a link that it could follow for ever, such as Debian's `bin/X11 -> .`.
fn remove_loops(root: &Path) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for step in crate::file::walk(root)? {
        let Err(error) = step? else { continue };
        let endless = error.io_error().and_then(Errno::from_io_error) == Some(Errno::LOOP);
        if let Some(link) = error
            .path()
            .filter(|_| endless || error.loop_ancestor().is_some())
        {
            fs_err::remove_file(link)?;
            removed.push(shown(link));
        }
    }
    Ok(removed)
}
