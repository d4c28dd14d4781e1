//! Reading debs, tarballs and zips, and the one place that writes their members to disk.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

mod codec;
pub mod compress;
mod holes;
mod links;
pub mod names;
mod pipe;
mod publish;
pub(crate) mod read;
pub(crate) mod select;
mod sparse;
pub(crate) mod stage;
mod tarball;
mod thin;
mod unpack;
mod xz;
pub(crate) mod zipped;

#[cfg(feature = "lock")]
pub use publish::Workspace;
#[cfg(feature = "lock")]
pub use read::decompressed;
pub use thin::{Thinner, unpack_thinned};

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
    /// Globs over the stripped path. One that matches a folder matches all that is in it.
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

/// Unpacks into `out`. If that exists, folders are merged, and a file that differs is refused.
pub fn unpack(archive: &Path, out: &Path, options: &Options) -> Result<Unpacked> {
    unpack::run(archive, out, options)
        .with_context(|| format!("cannot unpack {}", archive.display()))
}

/// Refuses a prefix that no member is under, as [`unpack`] would, but writes nothing.
pub fn check_prefix(archive: &Path, strip_prefix: &str) -> Result<()> {
    let mut paths = Vec::new();
    visit(archive, &mut |member, _| {
        paths.push(member.path.clone());
        Ok(())
    })?;
    let options = Options {
        strip_prefix,
        ..Options::default()
    };
    select::Selection::new(&options)?
        .review(paths.iter().map(String::as_str))
        .map(drop)
}

/// Streams the members of a deb's payload, a tarball or a zip, writing nothing.
///
/// `each` may read as little of a member as it likes. What it read is known to be sound only
/// once this function has returned `Ok`.
pub fn visit(
    archive: &Path,
    each: &mut dyn FnMut(&Member, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    read::members(archive, &mut |member, content| each(member, content))
        .map(drop)
        .with_context(|| format!("cannot read {}", archive.display()))
}
