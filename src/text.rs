//! Small text helpers that every stage shares.

use std::path::Path;

use anyhow::{Context, Result};

use crate::report::with_hint;

/// Reads a text file as people save it: UTF-8 or UTF-16, with any byte-order mark and CRLF removed.
pub fn read(path: &Path) -> Result<String> {
    let context = || format!("cannot read {}", path.display());
    decode(&std::fs::read(path).with_context(context)?).with_context(context)
}

/// Like [`read`], for bytes already in memory.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // With no byte-order mark, UTF-16 shows by the zeros in its ASCII characters.
        [1..=127, 0, 1..=127, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=127, 0, 1..=127, ..] => utf16(bytes, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    let text = text.ok_or_else(|| with_hint("it is not UTF-8 text", "save the file as UTF-8"))?;
    Ok(text.replace("\r\n", "\n"))
}

/// Up to `count` candidates that resemble `wanted`, nearest first.
pub fn nearest<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    nearest_of(wanted, &mut candidates.into_iter(), count)
}

/// Not generic, so that it is compiled once and not for each caller.
fn nearest_of<'a>(
    wanted: &str,
    candidates: &mut dyn Iterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    let wanted = wanted.to_lowercase();
    let mut scored: Vec<(f64, &str)> = candidates
        .map(|name| {
            let likeness = strsim::normalized_damerau_levenshtein(&wanted, &name.to_lowercase());
            (likeness, name)
        })
        .filter(|(likeness, _)| *likeness >= 0.5)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(count).map(|pair| pair.1).collect()
}

/// Joins names for a message: `` `a`, `b` ``.
pub fn quoted<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    names.join(", ")
}

/// A number with its noun: `1 package`, `2 packages`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lower-case hexadecimal, as hashes are written in locks.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A SHA-256 in lower case, if `text` is one.
pub fn sha256(text: &str) -> Option<String> {
    let valid = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid.then(|| text.to_ascii_lowercase())
}
