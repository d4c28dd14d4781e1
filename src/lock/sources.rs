//! A manifest's sources as apt's, with their keys.

use std::collections::BTreeMap;

use std::path::Path;

use anyhow::{Context, Result};

use crate::model::manifest::{AptSource, DEFAULT_PRIORITY, names};
use crate::net::Client;
use crate::report::{self, with_hint};
use crate::repository::{self, Keyring, Trust};
use crate::sdk::ubuntu;

/// Fingerprints by keyring URL.
pub type Keys = BTreeMap<String, Vec<String>>;

/// Whether any mirror has the source's release file.
pub fn exists(client: &Client, source: &AptSource, folder: &Path) -> Result<bool> {
    to_apt(source, folder, Trust::Unsigned)?.exists(client)
}

/// The sources, and the first-seen keys that they rest on. `seen` holds those of the last lock.
pub(super) fn open(
    client: &Client,
    sources: &[AptSource],
    folder: &Path,
    seen: &Keys,
) -> Result<(Vec<repository::Repository>, Keys)> {
    let mut keyrings: BTreeMap<&str, Keyring> = BTreeMap::new();
    let mut keys = Keys::new();
    let mut opened = Vec::new();
    for source in sources {
        let Some(place) = source.keyring.as_deref() else {
            opened.push(to_apt(source, folder, Trust::Unsigned)?);
            continue;
        };
        if !keyrings.contains_key(place) {
            let keyring = read_keyring(client, place, folder);
            keyrings.insert(
                place,
                keyring.with_context(|| format!("cannot read the keyring {place}"))?,
            );
        }
        let keyring = keyrings[place].clone();
        let offered = keyring.fingerprints();
        let mut fingerprints = source.fingerprints.clone();
        if fingerprints.is_empty() && place.contains("://") {
            let first_seen = || {
                seen.get(place)
                    .cloned()
                    .unwrap_or_else(|| trust_first(place, &offered))
            };
            fingerprints = keys.entry(place.into()).or_insert_with(first_seen).clone();
        }
        check_pins(place, &fingerprints, &offered)?;
        for absent in (source.fingerprints.iter()).filter(|key| !offered.contains(key)) {
            report::warn(format_args!(
                "the keyring {place} has no key {absent}; it has {}",
                offered.join(", ")
            ));
        }
        opened.push(to_apt(
            source,
            folder,
            Trust::Signed {
                keyring,
                fingerprints,
            },
        )?);
    }
    Ok((opened, keys))
}

fn trust_first(place: &str, offered: &[String]) -> Vec<String> {
    let mut fingerprints = offered.to_vec();
    fingerprints.sort();
    report::note(format_args!(
        "Trusting {} from {place}, seen for the first time. The lock records it, and a change will be refused.",
        fingerprints.join(" and ")
    ));
    fingerprints
}

fn check_pins(place: &str, pinned: &[String], offered: &[String]) -> Result<()> {
    if pinned.is_empty() || pinned.iter().any(|key| offered.contains(key)) {
        return Ok(());
    }
    Err(with_hint(
        format!(
            "the key at {place} is not the pinned one\n  pinned: {}\n  found:  {}",
            pinned.join(", "),
            offered.join(", ")
        ),
        "if its publisher confirms the new key, list it under `fingerprints` in that [[source]]; \
         for a release's source, add a [[source]] with `overrides`",
    ))
}

fn read_keyring(client: &Client, place: &str, folder: &Path) -> Result<Keyring> {
    if place == ubuntu::KEYRING_NAME {
        return Keyring::parse(ubuntu::KEYRING.as_bytes());
    }
    if place.contains("://") {
        return Keyring::parse(&client.get(&[place.into()])?.context("it does not exist")?);
    }
    let path = folder.join(place);
    let file = std::fs::File::open(&path).map_err(|error| {
        with_hint(
            format!("{}: {error}", path.display()),
            "`keyring` is a URL, or a path from the manifest's folder",
        )
    })?;
    Keyring::parse(&crate::limits::FILE_SIZE.read_from(file)?)
}

fn to_apt(source: &AptSource, folder: &Path, trust: Trust) -> Result<repository::Repository> {
    Ok(repository::Repository {
        urls: (source.urls.iter().map(|location| url(location, folder))).collect::<Result<_>>()?,
        suite: source.suite.clone(),
        components: source.components.clone(),
        priority: source.priority.unwrap_or(DEFAULT_PRIORITY),
        trust,
        ignore_valid_until: source.check_valid_until == Some(false),
        avoided: Vec::new(),
    })
}

/// A source's URL, or the `file://` URL of its path.
fn url(location: &str, folder: &Path) -> Result<String> {
    if !names::is_path(location) {
        return Ok(location.into());
    }
    let path = folder.join(location).canonicalize();
    let path = path.with_context(|| {
        format!("cannot find the source {location}, from the manifest's folder")
    })?;
    Ok(crate::net::url::of_path(&path))
}

/// Whether `url` is a file of the repository at `base`.
pub fn is_under(url: &str, base: &str) -> bool {
    url.strip_prefix(base)
        .is_some_and(|rest| rest.starts_with('/'))
}
