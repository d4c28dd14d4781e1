//! Finds what each package holds, reading it at most once on a machine.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::{Lock, LockedPackage, write};
use crate::bundle::{self, Contents, SCAN_VERSION};
use crate::net::{Client, Download, Downloaded};
use crate::{report, text};

/// Gives each package the contents that the last lock has for the same file.
pub fn carry_over(packages: &mut [LockedPackage], old: &Lock) {
    let scanned = old.packages.iter().filter(|_| old.scan == SCAN_VERSION);
    let known: BTreeMap<_, _> = scanned
        .filter_map(|it| Some((&it.sha256, it.contents.as_ref()?)))
        .collect();
    for package in packages {
        package.contents = known.get(&package.sha256).copied().cloned();
    }
}

/// Scans the packages that have no contents yet.
pub fn complete(client: &Client, packages: &mut [LockedPackage]) -> Result<()> {
    let folder = client.cache_dir().join(format!("scans/v{SCAN_VERSION}"));
    // An `Architecture: all` package is one file under several arches.
    let unscanned = packages.iter().filter(|it| it.contents.is_none());
    let files: BTreeMap<_, _> = unscanned.map(|it| (&it.sha256, it)).collect();
    let mut found = BTreeMap::new();
    let mut missing = Vec::new();
    for (sha256, package) in files {
        match read_entry(&folder, sha256) {
            Some(contents) => drop(found.insert(sha256.clone(), contents)),
            None => missing.push(package),
        }
    }
    if !missing.is_empty() {
        let size = report::size(missing.iter().filter_map(|it| it.size).sum());
        report::note(format_args!(
            "Scanning {} ({size}) for libraries",
            text::count(missing.len(), "package")
        ));
        let downloads: Vec<Download> = missing.iter().map(|it| download(it)).collect();
        let scanned = client.download_all(&downloads, |index, file| {
            scan(&folder, missing[index], file)
        })?;
        found.extend(missing.iter().map(|it| it.sha256.clone()).zip(scanned));
    }
    for package in packages.iter_mut().filter(|it| it.contents.is_none()) {
        package.contents = found.get(&package.sha256).cloned();
    }
    Ok(())
}

fn download(package: &LockedPackage) -> Download {
    Download {
        urls: package.urls.clone(),
        sha256: Some(package.sha256.clone()),
        size: package.size,
        ..Download::default()
    }
}

/// Caches each result at once, so that an interrupted run resumes where it stopped.
fn scan(folder: &Path, package: &LockedPackage, file: &Downloaded) -> Result<Contents> {
    let contents = bundle::scan(&file.path)
        .with_context(|| format!("cannot scan `{}` {}", package.name, package.version))?;
    let json = serde_json::to_string(&contents)?;
    let entry = format!("{}\n{json}", seal(&package.sha256, &json));
    write::replace(&folder.join(&package.sha256), entry.as_bytes())?;
    Ok(contents)
}

/// An entry's first line, which ties the rest to the package and shows any damage.
fn seal(sha256: &str, json: &str) -> String {
    text::hex(
        &Sha256::new()
            .chain_update(sha256)
            .chain_update(json)
            .finalize(),
    )
}

fn read_entry(folder: &Path, sha256: &str) -> Option<Contents> {
    let path = folder.join(sha256);
    let entry = std::fs::read(&path).ok()?;
    let entry = String::from_utf8_lossy(&entry);
    let whole = entry
        .split_once('\n')
        .filter(|(first, json)| *first == seal(sha256, json));
    let contents = whole.and_then(|(_, json)| serde_json::from_str(json).ok());
    if contents.is_none() {
        report::warn(format_args!(
            "{} is damaged, so its package is scanned again",
            path.display()
        ));
    }
    contents
}
