//! The Ubuntu release under a vendor's packages.

use anyhow::Result;

use crate::report::with_hint;

/// How a manifest names [`KEYRING`].
pub const KEYRING_NAME: &str = "builtin:ubuntu";
/// Ubuntu's 2018 archive key, F6ECB3762474EDA9D21B7022871920D1991BC93C.
pub const KEYRING: &str = include_str!("ubuntu.asc");
pub const SNAPSHOTS: &str = "https://snapshot.ubuntu.com/ubuntu/";
/// Moving it changes no lock until its owner updates or changes release.
pub const SNAPSHOT: &str = "20261001T000000Z";

/// The comment on `distro` in a new manifest.
pub const DISTRO_COMMENT: &str = "The Ubuntu release that supplies the system libraries.";

const RELEASES: [(&str, &str); 4] = [
    ("focal", "2004"),
    ("jammy", "2204"),
    ("noble", "2404"),
    ("resolute", "2604"),
];

/// The codename for `jammy`, `22.04` or `ubuntu2204`. With none given, `jammy`.
pub fn codename(distro: Option<&str>) -> Result<String> {
    let distro = distro.unwrap_or("jammy");
    let text = distro.to_lowercase().replace(['.', ' ', '-'], "");
    let text = text.trim_start_matches("ubuntu");
    let known = RELEASES
        .iter()
        .find(|names| text == names.0 || text == names.1);
    known.map(|names| names.0.into()).ok_or_else(|| {
        with_hint(
            format!("`{distro}` is not an Ubuntu release"),
            format!(
                "`distro` is one of {}",
                crate::text::quoted(RELEASES.map(|names| names.0))
            ),
        )
    })
}

/// `2204` for `jammy`.
pub fn number(codename: &str) -> &'static str {
    let known = RELEASES.iter().find(|names| names.0 == codename);
    known.map_or("", |names| names.1)
}

/// Ubuntu's spelling of a time, given that or a date.
pub fn snapshot(text: &str) -> Result<String> {
    let mut time = text.trim().to_uppercase().replace(['-', ':'], "");
    if time.len() == 8 {
        time += "T000000Z";
    }
    if time.replace(|c: char| c.is_ascii_digit(), "0") != "00000000T000000Z" {
        return Err(with_hint(
            format!("`{text}` is not the time of a snapshot"),
            format!("write it like \"{SNAPSHOT}\", or as a date: \"2026-10-01\""),
        ));
    }
    Ok(time)
}
