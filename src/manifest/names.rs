//! The forms that text must have before it can reach a path, a URL or a BUILD file.

use anyhow::{Result, bail, ensure};

use crate::net::redact;
use crate::report::with_hint;

const SECRETS: &str = "put credentials in ~/.netrc, or use `--credential-helper`";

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
    let is_hex = hash.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
    ensure!(hash.len() == 64 && is_hex, "`{hash}` is not a SHA-256 hash");
    Ok(())
}

/// Refuses credentials too, and does not repeat them.
pub fn check_url(url: &str) -> Result<()> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let authority = rest.split('/').next().unwrap_or_default();
    let shown = redact(url);
    if shown.split('?').next() != url.split('?').next() {
        return Err(with_hint(
            format!("the URL {shown} holds credentials, which the lock would publish"),
            SECRETS,
        ));
    }
    let has_place = match scheme {
        "http" | "https" => !authority.is_empty(),
        "file" => rest.starts_with('/') || authority == "localhost",
        _ => false,
    };
    if !has_place || url.contains(char::is_control) {
        return Err(with_hint(
            format!("`{shown}` is not a URL"),
            "start it with https://, http:// or file:///",
        ));
    }
    Ok(())
}

/// Also refuses a query, which is where tokens go.
pub fn check_manifest_url(url: &str) -> Result<()> {
    check_url(url)?;
    if url.contains('?') {
        return Err(with_hint(
            format!(
                "the URL {} has a query, which the lock would publish",
                redact(url)
            ),
            SECRETS,
        ));
    }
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

/// Debian's name for an architecture, given that or the kernel's.
pub fn arch(text: &str) -> Result<String> {
    let arch = match text.trim().to_lowercase().as_str() {
        "x86_64" | "x86-64" | "x64" => "amd64".into(),
        "aarch64" => "arm64".into(),
        other => other.to_string(),
    };
    let others = [
        "armel", "armhf", "i386", "loong64", "mips64el", "ppc64el", "riscv64", "s390x",
    ];
    if arch != "amd64" && arch != "arm64" && !others.contains(&arch.as_str()) {
        return Err(with_hint(
            format!("`{text}` is not a Debian architecture"),
            "write `amd64` or `arm64`",
        ));
    }
    Ok(arch)
}
