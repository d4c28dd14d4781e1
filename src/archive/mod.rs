//! Reading debs, tarballs and zips, and the one place that writes their members to disk.

use std::io::Read;
use std::path::Path;

use anyhow::Result;

/// What kind of thing a member is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    /// Holds the target as the link stores it.
    Symlink(String),
    /// Holds the normalised path of the member that has the content.
    HardLink(String),
}

/// One member. Its path is relative, `/`-separated, and has no `.` or `..`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub path: String,
    pub kind: Kind,
    pub size: u64,
    pub executable: bool,
}

/// Which members [`unpack`] writes, and under what names.
#[derive(Default)]
pub struct Options<'a> {
    /// Removed from each path; members outside it are left out. `./opt/x` is `opt/x`.
    pub strip_prefix: &'a str,
    /// Accepts a `strip_prefix` that matches nothing, as a vendor's does in an empty package.
    pub prefix_may_be_absent: bool,
    pub add_prefix: &'a str,
    /// Globs over the stripped path.
    pub include: &'a [String],
    pub exclude: &'a [String],
    /// A last filter over the stripped path.
    pub keep: Option<&'a (dyn Fn(&str) -> bool + Sync)>,
}

/// What [`unpack`] wrote.
#[derive(Debug, Default)]
pub struct Unpacked {
    /// Files and symlinks as they now are on disk, relative to the output and sorted by path.
    pub members: Vec<Member>,
    pub warnings: Vec<String>,
}

/// Unpacks into `out`, which may exist as long as it holds no name that the archive brings.
pub fn unpack(_archive: &Path, _out: &Path, _options: &Options) -> Result<Unpacked> {
    todo!()
}

/// Streams the members of a deb's payload, a tarball or a zip, writing nothing.
pub fn visit(
    _archive: &Path,
    _each: &mut dyn FnMut(&Member, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    todo!()
}

/// Decompresses xz, gzip, zstd or bzip2, told apart by their first bytes; other data passes through.
pub fn decompress<'a>(_input: impl Read + Send + 'a) -> Result<Box<dyn Read + Send + 'a>> {
    todo!()
}
