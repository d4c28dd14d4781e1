//! Small text helpers that every stage shares.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs::UTF_8;

use crate::limits::FILE_SIZE;
use crate::report::with_hint;

/// Reads a text file as [`decode`] does, with `\n` for its line ends.
pub fn read(path: &Path) -> Result<String> {
    let context = || format!("cannot read {}", path.display());
    let text = decode(&FILE_SIZE.read(path)?).with_context(context)?;
    Ok(text.replace("\r\n", "\n"))
}

/// UTF-8, or what a byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(with_hint("it is not UTF-8 text", "save the file as UTF-8"));
    }
    Ok(text.into_owned())
}

/// As [`decode`], for a format of which only the ASCII matters.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// A file's name as text. A byte that is not UTF-8 becomes `%XX`, so that different names stay different.
pub fn of_name(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}

/// Declares a type that is a string with one meaning. It is read and written as that string.
macro_rules! string_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl std::ops::Deref for $name {
            type Target = String;

            fn deref(&self) -> &String {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }
    };
}
pub(crate) use string_type;

/// Offers the candidates that resemble `wanted`, if any do.
pub fn did_you_mean<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let near = nearest(wanted, candidates, 3);
    (!near.is_empty()).then(|| format!("did you mean {}?", quoted(near)))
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
    crate::report::on_one_line(&names.join(", "))
}

/// A number with its noun: `1 package`, `2 packages`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Text as one word of a `.bazelrc`.
pub fn bazelrc_word(text: &str) -> String {
    if text.contains(|c: char| c.is_whitespace() || "#'\"\\".contains(c)) {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        text.to_owned()
    }
}

/// Text as one word of a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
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
