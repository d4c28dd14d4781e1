//! Paths that start at `$ORIGIN`, the folder of the file that holds them.

use crate::path::{parent, parts};

pub const OWN_FOLDER: &str = "$ORIGIN";

/// A path that is relative to the file's folder.
pub fn at(relative: &str) -> String {
    format!("{OWN_FOLDER}/{relative}")
}

/// The entry that leads from a file to a folder, both given from the top of one tree.
/// Mirrors `origin_entry` in `bazel/private/patchelf.bzl`.
pub fn entry(file: &str, folder: &str) -> String {
    if parent(file) == folder {
        return OWN_FOLDER.to_owned();
    }
    at(&("../".repeat(parts(parent(file)).count()) + folder))
}

/// What follows `$ORIGIN`, if an entry starts with it.
pub fn after(entry: &str) -> Option<&str> {
    after_token(entry.trim_start_matches('/'), "ORIGIN")
}

/// What follows the token `$NAME` or `${NAME}`, if `text` starts with it.
pub fn after_token<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    let rest = text.strip_prefix('$')?;
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let bare = rest.strip_prefix(name).filter(|rest| !goes_on(rest));
    bare.or_else(|| {
        rest.strip_prefix('{')?
            .strip_prefix(name)?
            .strip_prefix('}')
    })
}
