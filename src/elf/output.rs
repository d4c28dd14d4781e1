//! A copy of a file that appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use rustix::fs::SeekFrom::{Data, Hole};
use rustix::fs::seek;
use rustix::io::Errno;
use tempfile::{NamedTempFile, TempPath};

/// A shorter copy is not worth reserving disk space for.
const WORTH_RESERVING: u64 = 1 << 20;

/// A file that is being written, in its destination's folder.
pub(super) struct Output<'a> {
    pub file: File,
    destination: &'a Path,
    /// `None` while it has no name, so that a killed process leaves nothing behind.
    name: Option<TempPath>,
}

fn folder(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

impl<'a> Output<'a> {
    /// An empty file with the permissions of `input`.
    pub fn create(destination: &'a Path, input: &File) -> Result<Self> {
        ensure!(
            destination.metadata().map_or(true, |found| found.is_file()),
            "it exists and is not a regular file"
        );
        std::fs::create_dir_all(folder(destination))?;
        let (file, name) = match unnamed::create(folder(destination)) {
            Some(file) => (file, None),
            None => {
                let (file, name) = NamedTempFile::new_in(folder(destination))?.into_parts();
                (file, Some(name))
            }
        };
        let mode = input.metadata()?.permissions().mode() & 0o755 | 0o600;
        file.set_permissions(Permissions::from_mode(mode))?;
        Ok(Self {
            file,
            destination,
            name,
        })
    }

    /// Copies a part of `input` to the offset `to`, inside the kernel and keeping holes.
    pub fn copy(&self, mut input: &File, range: Range<u64>, to: u64) -> io::Result<()> {
        let mut file = &self.file;
        let (mut at, end) = (range.start, range.end);
        while at < end {
            let start = match seek(input, Data(at)) {
                Ok(start) => start.min(end),
                Err(Errno::NXIO) => break,
                // The file system knows nothing of holes.
                Err(_) => at,
            };
            let hole = seek(input, Hole(start)).ok();
            at = (hole.filter(|hole| (start + 1..end).contains(hole))).unwrap_or(end);
            input.seek(SeekFrom::Start(start))?;
            let place = to + (start - range.start);
            file.seek(SeekFrom::Start(place))?;
            if at - start >= WORTH_RESERVING {
                crate::file::reserve(file, place..place + (at - start));
            }
            // Between files, this is `copy_file_range`.
            if io::copy(&mut input.take(at - start), &mut file)? < at - start {
                return Err(io::Error::other("the input shrank while it was copied"));
            }
        }
        Ok(())
    }

    pub fn publish(self) -> Result<()> {
        let link = |name: &Path| unnamed::link(&self.file, name);
        let name = match self.name {
            Some(name) => name,
            None if link(self.destination).is_ok() => return Ok(()),
            // Only a rename replaces a file atomically.
            None => tempfile::Builder::new()
                .make_in(folder(self.destination), link)?
                .into_temp_path(),
        };
        Ok(name.persist(self.destination).map_err(io::Error::from)?)
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    use rustix::fs::{AtFlags, CWD, OFlags, linkat};

    use super::{File, Path, io};

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    /// `None` where the file system cannot, or there is no /proc to name the file through.
    pub fn create(folder: &Path) -> Option<File> {
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .custom_flags(OFlags::TMPFILE.bits() as i32);
        (options.open(folder).ok()).filter(|file| Path::new(&handle(file)).exists())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(
            CWD,
            handle(file),
            CWD,
            name,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_folder: &Path) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
