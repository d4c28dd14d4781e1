//! A copy of a file that appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::{NamedTempFile, TempPath};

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
            let start = match seek(input, at, libc::SEEK_DATA) {
                Ok(start) => start.min(end),
                Err(error) if error.raw_os_error() == Some(libc::ENXIO) => break,
                // The file system knows nothing of holes.
                Err(_) => at,
            };
            let hole = seek(input, start, libc::SEEK_HOLE).ok();
            at = (hole.filter(|hole| (start + 1..end).contains(hole))).unwrap_or(end);
            input.seek(SeekFrom::Start(start))?;
            file.seek(SeekFrom::Start(to + (start - range.start)))?;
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

fn seek(file: &File, offset: u64, whence: libc::c_int) -> io::Result<u64> {
    // SAFETY: the descriptor is open, and no memory is passed.
    let found = unsafe { libc::lseek(file.as_raw_fd(), offset as libc::off_t, whence) };
    u64::try_from(found).map_err(|_| io::Error::last_os_error())
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::ffi::CString;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;

    use super::{AsRawFd, File, Path, io};

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    /// `None` where the file system cannot, or there is no /proc to name the file through.
    pub fn create(folder: &Path) -> Option<File> {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_TMPFILE);
        (options.open(folder).ok()).filter(|file| Path::new(&handle(file)).exists())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let from = CString::new(handle(file))?;
        let to = CString::new(name.as_os_str().as_bytes())?;
        let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
        // SAFETY: both strings end in NUL and outlive the call.
        match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), follow) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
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
