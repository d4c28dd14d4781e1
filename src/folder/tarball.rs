//! Writes a folder as one tarball, whose bytes depend only on the folder's names, links and contents.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err::File;
use sha2::Sha256;
use walkdir::WalkDir;

use crate::archive::Workspace;
use crate::archive::compress::{Compression, Compressor};
use crate::file;
use crate::net::url;
use crate::report::with_hint;

/// Bazel tells an archive's format by these endings.
const ENDINGS: [(&str, Compression); 4] = [
    (".tar.zst", Compression::Zstd),
    (".tzst", Compression::Zstd),
    (".tar.gz", Compression::Gzip),
    (".tgz", Compression::Gzip),
];

pub struct Tarball {
    pub path: PathBuf,
    compression: Compression,
}

impl Tarball {
    pub fn new(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy();
        let (_, compression) = (ENDINGS
            .into_iter()
            .find(|(ending, _)| name.ends_with(ending)))
        .ok_or_else(|| {
            with_hint(
                format!("the name {name} does not say how to compress it"),
                "end it in `.tar.zst` or `.tar.gz`",
            )
        })?;
        ensure!(
            !path.is_dir(),
            with_hint(
                format!("{name} is a folder"),
                "give `--tar` the name of a file"
            )
        );
        Ok(Self {
            path: path.to_owned(),
            compression,
        })
    }

    /// An empty folder on the tarball's disk.
    pub fn workspace(&self) -> Result<Workspace> {
        Workspace::beside(&self.path)
    }

    fn pack(&self, root: &Path, out: &Path) -> Result<()> {
        let mut tar = tar::Builder::new(Compressor::new(
            self.compression,
            BufWriter::new(File::create(out)?),
        )?);
        tar.mode(tar::HeaderMode::Deterministic);
        tar.follow_symlinks(false);
        tar.sparse(false);
        for entry in WalkDir::new(root)
            .min_depth(1)
            .sort_by(|a, b| a.file_name().cmp(b.file_name()))
        {
            let entry = entry?;
            tar.append_path_with_name(entry.path(), entry.path().strip_prefix(root)?)?;
        }
        tar.into_inner()?
            .finish()?
            .into_inner()
            .map_err(|error| error.into_error())?;
        Ok(())
    }

    /// Packs the workspace's folder, and replaces the file in one step. Returns its URL, hash and size.
    pub fn write(&self, workspace: &Workspace) -> Result<(String, String, u64)> {
        let staged = workspace.spare();
        (self.pack(&workspace.tree, &staged))
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        let (sha256, size) = file::hash::<Sha256>(File::open(&staged)?)?;
        fs_err::rename(&staged, &self.path)?;
        Ok((url::of_path(&self.path.canonicalize()?), sha256, size))
    }
}
