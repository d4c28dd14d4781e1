//! The forms that text must have before it can reach a path, a URL or a BUILD file.

use anyhow::{Result, bail, ensure};

fn is_word(text: &str, punctuation: &str) -> bool {
    text.len() <= 200
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub fn check_package(name: &str) -> Result<()> {
    ensure!(
        crate::apt::relation::is_name(name),
        "`{name}` is not a package name"
    );
    Ok(())
}

/// Takes Debian and Python versions.
pub fn check_version(version: &str) -> Result<()> {
    ensure!(is_word(version, "+-._:~!"), "`{version}` is not a version");
    Ok(())
}

pub fn check_arch(arch: &str) -> Result<()> {
    ensure!(is_word(arch, "-"), "`{arch}` is not an architecture");
    Ok(())
}

pub fn check_sha256(hash: &str) -> Result<()> {
    let is_normal = crate::text::sha256(hash).is_some_and(|normal| normal == hash);
    ensure!(is_normal, "`{hash}` is not a SHA-256 hash");
    Ok(())
}

/// Whether a source's URL is a path: absolute, or relative to the manifest.
pub fn is_path(location: &str) -> bool {
    matches!(location.split('/').next(), Some("" | "." | "..")) && !location.is_empty()
}

/// A folder inside a package, with no leading `./` or `/` and no trailing slash.
pub fn prefix(text: &str) -> Result<String> {
    let parts = text.split('/').filter(|part| !matches!(*part, "" | "."));
    let parts: Vec<&str> = parts.collect();
    if parts.contains(&"..") || text.contains(char::is_control) {
        bail!("the prefix `{text}` is not a folder inside a package");
    }
    Ok(parts.join("/"))
}
