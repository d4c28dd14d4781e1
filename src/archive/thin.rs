//! Lets a caller shrink files as they are unpacked, without decoding the parts that it drops.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Options, Unpacked, unpack};

/// Shrinks one file after another.
pub trait Thinner {
    /// Sees the next bytes of a file, which lie at `offset`. Returns the offset from which the
    /// file is wanted again: the end of these bytes, or a later one to leave a gap.
    fn next_wanted(&mut self, offset: u64, bytes: &[u8]) -> u64;

    /// Rewrites the finished file, which has zeros in its `gaps`. The result must not depend on
    /// the gaps, so this returns `false` if it turns out to need their bytes.
    fn finish(&mut self, file: &Path, gaps: &[Range<u64>]) -> Result<bool>;
}

/// A thinner, and whether it may leave gaps.
pub(super) struct Thinning<'a> {
    pub thinner: &'a mut dyn Thinner,
    pub leaves_gaps: bool,
}

/// The error that makes an unpack start again, and leave no gaps.
#[derive(Debug)]
pub(super) struct GapsNeeded;

impl fmt::Display for GapsNeeded {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("bytes that were skipped are needed after all")
    }
}

impl std::error::Error for GapsNeeded {}

/// As [`super::unpack()`], with each file passed through `thinner`.
///
/// An xz block is abandoned where the rest of it is not wanted, before its checksum. The caller
/// must therefore have verified the archive's hash.
pub fn unpack_thinned(
    archive: &Path,
    out: &Path,
    options: &Options,
    thinner: &mut dyn Thinner,
) -> Result<Unpacked> {
    let mut attempt = |leaves_gaps| {
        unpack::run_with(
            archive,
            out,
            options,
            Some(Thinning {
                thinner,
                leaves_gaps,
            }),
        )
    };
    match attempt(true) {
        Err(error) if error.is::<GapsNeeded>() => attempt(false),
        result => result,
    }
    .with_context(|| format!("cannot unpack {}", archive.display()))
}
