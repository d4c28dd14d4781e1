//! Writes a runtime as plain tars, which depend on nothing but its files' paths and contents.

mod equal;
mod split;
mod write;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{parallel, path};

/// Some of a runtime's files, and the tars to spread them over.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The runtime's folder in the tars: a relative path without `..`, or empty.
    prefix: String,
    /// Each file or folder by its path in the runtime.
    files: BTreeMap<String, PathBuf>,
    /// The lowest layer comes first.
    layers: Vec<PathBuf>,
}

/// A regular file on its way into a tar.
struct Member {
    /// The file's path in the runtime.
    path: String,
    source: PathBuf,
    size: u64,
}

/// Members that have the same bytes, sorted by path. There is always at least one.
type Copies<'a> = Vec<&'a Member>;

pub fn run(request: Request) -> Result<()> {
    ensure!(!request.layers.is_empty(), "there is no layer to write");
    let listed = parallel::map(&Vec::from_iter(&request.files), |(path, source)| {
        let mut members = Vec::new();
        (list(path, source, &mut members).map(|()| members))
            .with_context(|| format!("cannot read {}", source.display()))
    });
    let mut members = Vec::new();
    for some in listed {
        members.extend(some?);
    }
    members.sort_by(|a, b| a.path.cmp(&b.path));
    let layers = split::into_layers(equal::group(&members)?, request.layers.len());

    let layers = Vec::from_iter(layers.iter().zip(&request.layers));
    let written = parallel::map_on(layers.len(), &layers, |(layer, out)| {
        write::layer(&request.prefix, layer, out)
            .with_context(|| format!("cannot write {}", out.display()))
    });
    written.into_iter().collect()
}

/// Adds the files at or under `source`. Links are followed, since a sandbox is made of them.
fn list(path: &str, source: &Path, members: &mut Vec<Member>) -> Result<()> {
    let metadata = fs::metadata(source)?;
    if metadata.is_file() {
        members.push(Member {
            path: path.to_owned(),
            source: source.to_owned(),
            size: metadata.len(),
        });
        return Ok(());
    }
    ensure!(metadata.is_dir(), "it is not a regular file or a folder");
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (name, inner) = (entry.file_name(), entry.path());
        let context = || format!("cannot read {}", inner.display());
        let name = name.to_str().context("its name is not UTF-8");
        list(
            &path::join(path, name.with_context(context)?),
            &inner,
            members,
        )
        .with_context(context)?;
    }
    Ok(())
}
