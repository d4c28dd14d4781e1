//! Listing, comparing and hashing files, reserving space for them, and writing them so that they appear whole or not at all.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::Digest;
use tempfile::NamedTempFile;

use crate::text::hex;

mod turn;
mod walk;

pub use turn::Turn;
pub use walk::{BrokenLinks, files_under, walk};

/// Replaces a file in one step. It keeps its mode, and a symlink keeps pointing at it.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let staged = stage(&path, bytes)?;
        if let Ok(old) = fs::metadata(&path) {
            if !old.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file that must not exist yet.
pub fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    stage(path, bytes)
        .and_then(|staged| Ok(staged.persist_noclobber(path).map(drop)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut staged = tempfile::Builder::new()
        .prefix(".accel-repo-")
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    staged.as_file_mut().write_all(bytes)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

/// Creates the folder that a file goes in.
pub fn make_parent(path: impl AsRef<Path>) -> io::Result<()> {
    path.as_ref()
        .parent()
        .map_or(Ok(()), fs_err::create_dir_all)
}

/// Writes a build's output, which Bazel discards if this fails.
pub fn write_output(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
    make_parent(&path)?;
    Ok(fs_err::write(path, bytes)?)
}

/// The hash of all that is left in a stream, in hexadecimal, and how many bytes that is.
pub fn hash<Hasher: Digest>(stream: impl Read) -> io::Result<(String, u64)> {
    let (mut hasher, mut size) = (Hasher::new(), 0);
    // A `BufReader` does not zero its buffer, which would take longer than hashing a small file.
    let mut stream = BufReader::with_capacity(1 << 17, stream);
    while let count @ 1.. = stream.fill_buf()?.len() {
        hasher.update(stream.buffer());
        stream.consume(count);
        size += count as u64;
    }
    Ok((hex(&hasher.finalize()), size))
}

/// Whether two files have the same content.
pub fn same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    let (mut a, mut b) = (
        BufReader::with_capacity(1 << 17, fs_err::File::open(a)?),
        BufReader::with_capacity(1 << 17, fs_err::File::open(b)?),
    );
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}

/// Of candidates for one place, the first whose file differs from the first candidate's.
pub fn first_different<T>(
    candidates: &[T],
    file_of: impl Fn(&T) -> PathBuf,
) -> io::Result<Option<&T>> {
    for other in candidates.iter().skip(1) {
        if !same_bytes(&file_of(&candidates[0]), &file_of(other))? {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

/// Allocates disk space for a part of a file that is about to be written, without changing its size.
///
/// ext4 otherwise accounts for each block as it is written, which is a quarter of the cost of
/// writing. Other file systems are left alone: btrfs, for one, would stop compressing the file.
#[cfg(target_os = "linux")]
pub fn reserve(file: &fs::File, range: Range<u64>) {
    use rustix::fs::{FallocateFlags, fallocate, fstatfs};
    const EXT4: rustix::fs::FsWord = 0xef53;
    if fstatfs(file).is_ok_and(|system| system.f_type == EXT4) {
        // If there is no room, the write says so.
        let _ = fallocate(
            file,
            FallocateFlags::KEEP_SIZE,
            range.start,
            range.end - range.start,
        );
    }
}

#[cfg(not(target_os = "linux"))]
pub fn reserve(_file: &fs::File, _range: Range<u64>) {}
