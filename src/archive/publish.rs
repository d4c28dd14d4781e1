//! Makes an output appear whole or not at all.
//!
//! Work happens in a hidden folder with a fixed name: beside an output that does not exist yet,
//! which one rename then creates, or inside one that does. A lock says whether that folder is in
//! use or was left by a run that was killed.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::report::with_hint;

const HIDDEN: &str = ".accel-unpack";

pub struct Workspace {
    /// The folder to fill.
    pub tree: PathBuf,
    hidden: PathBuf,
    out: PathBuf,
    _lock: File,
}

impl Workspace {
    pub fn new(out: &Path) -> Result<Self> {
        Self::claim(out).with_context(|| format!("cannot write to {}", out.display()))
    }

    /// Works beside `out` even if that exists, so that [`Self::replace`] can take its place.
    pub fn beside(out: &Path) -> Result<Self> {
        let claim = || {
            let out = absolute(out)?;
            let hidden = hidden_beside(&out).context("it has no folder above it")?;
            crate::file::make_parent(&hidden)?;
            Self::at(hidden, out)
        };
        claim().with_context(|| format!("cannot write beside {}", out.display()))
    }

    /// Whether another run is at work beside `out`, or was killed there.
    pub fn is_left_beside(out: &Path) -> bool {
        let hidden = absolute(out).ok().and_then(|out| hidden_beside(&out));
        hidden.is_some_and(|hidden| hidden.exists())
    }

    /// A place for one more file or folder, which goes when the workspace does.
    pub fn spare(&self) -> PathBuf {
        self.hidden.join("spare")
    }

    /// Puts the tree in the output's place, in one step wherever the file system can swap two folders.
    pub fn replace(&self) -> Result<()> {
        let swapped = renameat_with(CWD, &self.tree, CWD, &self.out, RenameFlags::EXCHANGE);
        match swapped {
            Err(Errno::NOENT) => fs::rename(&self.tree, &self.out),
            // NFS is one that cannot.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::rename(&self.out, self.spare())
                .and_then(|()| {
                    fs::rename(&self.tree, &self.out)
                        .inspect_err(|_| drop(fs::rename(self.spare(), &self.out)))
                }),
            other => other.map_err(io::Error::from),
        }
        .map_err(|error| {
            with_hint(
                format!("cannot replace {}: {error}", self.out.display()),
                "if it is a mount point, name a folder inside it",
            )
        })
    }

    fn claim(out: &Path) -> Result<Self> {
        let out = absolute(out)?;
        let is_new = || out.symlink_metadata().is_err();
        if let Some(beside) = hidden_beside(&out).filter(|beside| is_new() || beside.exists()) {
            fs::create_dir_all(beside.with_file_name(""))?;
            let workspace = Self::at(beside, out.clone())?;
            // The run that this one waited for may have created it.
            if is_new() {
                return Ok(workspace);
            }
        }
        ensure!(out.is_dir(), "it is not a folder");
        Self::at(out.join(HIDDEN), out)
    }

    fn at(hidden: PathBuf, out: PathBuf) -> Result<Self> {
        let workspace = Self {
            _lock: lock(&hidden)?,
            tree: hidden.join("tree"),
            hidden,
            out,
        };
        workspace.clear()?;
        create_folder(&workspace.tree)?;
        Ok(workspace)
    }

    fn clear(&self) -> io::Result<()> {
        let spare = self.spare();
        let remove = if spare.is_dir() {
            fs::remove_dir_all
        } else {
            fs::remove_file
        };
        allow(ErrorKind::NotFound, remove(&spare))?;
        allow(ErrorKind::NotFound, fs::remove_dir_all(&self.tree))
    }

    pub fn publish(&self) -> Result<()> {
        ensure!(
            self.tree.join(HIDDEN).symlink_metadata().is_err(),
            with_hint(format!("the name `{HIDDEN}` is reserved"), "exclude it")
        );
        let mut moves = Vec::new();
        if self.out.is_dir() {
            plan(&self.tree, &self.out, &mut moves)?;
        } else {
            moves.push((self.tree.clone(), self.out.clone()));
        }
        for (done, (from, to)) in moves.iter().enumerate() {
            if let Err(error) = fs::rename(from, to) {
                for (from, to) in &moves[..done] {
                    let _ = fs::rename(to, from);
                }
                return Err(error).with_context(|| format!("cannot create {}", to.display()));
            }
        }
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Whatever cannot be removed now, the next run removes.
        let _ = self.clear();
        let _ = fs::remove_file(self.hidden.join("lock"));
        let _ = fs::remove_dir(&self.hidden);
    }
}

fn absolute(path: &Path) -> io::Result<PathBuf> {
    Ok(std::path::absolute(path)?.components().collect())
}

fn hidden_beside(out: &Path) -> Option<PathBuf> {
    let name = OsString::from_iter([".".as_ref(), out.file_name()?, HIDDEN.as_ref()]);
    Some(out.parent()?.join(name))
}

/// Waits for the hidden folder to be free. Its last owner deletes it, so this may take a few turns.
fn lock(hidden: &Path) -> io::Result<File> {
    let attempt = || {
        allow(ErrorKind::AlreadyExists, create_folder(hidden))?;
        if !hidden.symlink_metadata()?.is_dir() {
            let message = format!("{} is in the way", hidden.display());
            return Err(io::Error::other(message));
        }
        let path = hidden.join("lock");
        let file = File::options().append(true).create(true).open(&path);
        let file = file.inspect_err(|_| drop(fs::remove_dir(hidden)))?;
        file.lock()?;
        if file.metadata()?.ino() != path.metadata()?.ino() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(file)
    };
    let lost_race = |error: &io::Error| error.kind() == ErrorKind::NotFound;
    let mut outcomes = std::iter::repeat_with(attempt).take(1000);
    let settled = outcomes.find(|outcome| !outcome.as_ref().is_err_and(lost_race));
    settled.unwrap_or_else(|| Err(ErrorKind::NotFound.into()))
}

pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o755).create(path)
}

fn allow(harmless: ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == harmless => Ok(()),
        other => other,
    }
}

/// Lists the renames that merge `staged` into `out`. What is there already must be the same.
fn plan(staged: &Path, out: &Path, moves: &mut Vec<(PathBuf, PathBuf)>) -> Result<()> {
    for entry in fs::read_dir(staged)? {
        let entry = entry?;
        let (from, to) = (entry.path(), out.join(entry.file_name()));
        let cannot_read = || format!("cannot read {}", to.display());
        let present = match to.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                moves.push((from, to));
                continue;
            }
            found => found.with_context(cannot_read)?,
        };
        if present.is_dir() && entry.file_type()?.is_dir() {
            plan(&from, &to, moves)?;
        } else if !same(&from, &to, &present).with_context(cannot_read)? {
            return Err(with_hint(
                format!("{} already exists, and differs", to.display()),
                "unpack into an empty folder, or remove or exclude that path",
            ));
        }
    }
    Ok(())
}

fn same(staged: &Path, other: &Path, present: &Metadata) -> io::Result<bool> {
    let ours = staged.symlink_metadata()?;
    if ours.file_type() != present.file_type() || ours.len() != present.len() {
        return Ok(false);
    }
    if ours.is_symlink() {
        return Ok(fs::read_link(staged)? == fs::read_link(other)?);
    }
    crate::file::same_bytes(staged, other)
}
