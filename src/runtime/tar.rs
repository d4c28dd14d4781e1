//! Writes a runtime as tars, which depend on nothing but its files' paths and contents.

mod equal;
mod split;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::archive::compress::Compression;
use crate::{file, gpu, parallel};

/// Some of a runtime's files, and the tars to spread them over.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The runtime's folder in the tars: a relative path without `..`, or empty.
    prefix: String,
    /// Each file or folder by its path in the runtime.
    files: BTreeMap<String, PathBuf>,
    /// The keys of `files` that were declared as symbolic links, and so stay links.
    #[serde(default)]
    links: BTreeSet<String>,
    /// The keys of `files` that may have been, on a Bazel that does not tell. The links that Bazel
    /// makes of its own accord are absolute, so only a relative one stays.
    #[serde(default)]
    possible_links: BTreeSet<String>,
    /// The key of `files` that is executable, however its content starts.
    program: Option<String>,
    /// The lowest layer comes first.
    layers: Vec<PathBuf>,
    compression: Option<Compression>,
}

/// What each symbolic link holds, by its path in the runtime.
type Links = BTreeMap<String, PathBuf>;

impl Request {
    /// Takes the links that stay links out of `files`.
    fn take_links(&mut self) -> Result<Links> {
        let mut links = Links::new();
        for (path, source) in &self.files {
            let target = if self.links.contains(path) {
                Some(fs_err::read_link(source)?)
            } else if self.possible_links.contains(path) {
                (fs::read_link(source).ok()).filter(|target| target.is_relative())
            } else {
                None
            };
            links.extend(target.map(|target| (path.clone(), target)));
        }
        self.files.retain(|path, _| !links.contains_key(path));
        Ok(links)
    }
}

/// A regular file on its way into a tar.
struct Member {
    /// The file's path in the runtime.
    path: OsString,
    /// The GPU that it is for alone.
    gpu: Option<String>,
    source: PathBuf,
    size: u64,
    is_program: bool,
}

impl Member {
    fn new(path: &Path, source: &Path, metadata: &fs::Metadata) -> Result<Self> {
        let shown = source.display();
        ensure!(
            metadata.is_file(),
            "{shown} is not a regular file or a folder"
        );
        let path: PathBuf = path.components().collect();
        Ok(Self {
            gpu: gpu::target_of(&path.to_string_lossy()).map(str::to_owned),
            path: path.into(),
            source: source.to_owned(),
            size: metadata.len(),
            is_program: false,
        })
    }
}

/// Members that have the same bytes, sorted by path. There is always at least one.
type Copies<'a> = Vec<&'a Member>;

pub fn run(mut request: Request) -> Result<()> {
    ensure!(!request.layers.is_empty(), "there is no layer to write");
    let links = request.take_links()?;
    let listed = parallel::map(&Vec::from_iter(&request.files), |(path, source)| {
        list(path, source)
    });
    let mut members = Vec::new();
    for some in listed {
        members.extend(some?);
    }
    for member in &mut members {
        member.is_program = request
            .program
            .as_ref()
            .is_some_and(|path| member.path == **path);
    }
    members.sort_by(|a, b| a.path.cmp(&b.path));
    let layers = split::into_layers(equal::group(&members)?, request.layers.len());

    // A compressor uses every core by itself.
    let threads = request.compression.map_or(layers.len(), |_| 1);
    let layers = Vec::from_iter(layers.iter().zip(&request.layers).enumerate());
    let written = parallel::map_on(threads, &layers, |(index, (files, out))| {
        let links = links.iter().filter(|_| *index == 0);
        let entries = write::entries(&request.prefix, files, links);
        write::layer(&request.prefix, &entries, request.compression, out)
            .with_context(|| format!("cannot write {}", out.display()))
    });
    written.into_iter().collect()
}

/// The files at or under `source`, which is at `path` in the runtime.
fn list(path: &str, source: &Path) -> Result<Vec<Member>> {
    let unreadable = || format!("cannot read {}", source.display());
    // Most sources are single files, for which a walk would ask the kernel twice more.
    let metadata = fs::metadata(source).with_context(unreadable)?;
    if !metadata.is_dir() {
        return Ok(vec![Member::new(path.as_ref(), source, &metadata)?]);
    }
    let mut members = Vec::new();
    for step in file::walk(source)? {
        let entry = step?.with_context(unreadable)?;
        if !entry.file_type().is_dir() {
            let path = Path::new(path).join(entry.path().strip_prefix(source)?);
            let metadata = fs_err::metadata(entry.path())?;
            members.push(Member::new(&path, entry.path(), &metadata)?);
        }
    }
    Ok(members)
}
