//! Finds what each package holds, reading it at most once on a machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::progress::Bar;
use crate::model::{Artifact, Contents, Lock, Rules};
use crate::net::{Client, Download, Downloaded};
use crate::runtime::scan::{identity, scan};
use crate::{file, report, text};

/// Gives each artifact the contents that the last lock has for the same file.
pub fn carry_over(lock: &mut Lock, old: &Lock) {
    let scanned = old.artifacts.iter().filter(|_| old.scan != 0);
    let known: BTreeMap<_, _> = scanned
        .filter_map(|old| Some((&old.sha256, old.contents.as_ref()?)))
        .collect();
    for artifact in lock
        .artifacts
        .iter_mut()
        .filter(|artifact| artifact.needs_scan())
    {
        artifact.contents = known.get(&artifact.sha256).copied().cloned();
        if artifact.contents.is_some() {
            lock.scan = old.scan;
        }
    }
}

/// Scans the artifacts whose contents are unknown, or were found under other rules.
/// On an error the lock is as it was.
pub fn complete(client: &Client, lock: &mut Lock, rules: &Rules) -> Result<()> {
    let identity = identity(rules);
    let folder = cache_folder(client, rules);
    let outdated = (lock.artifacts.iter())
        .filter(|artifact| artifact.needs_scan())
        .filter(|artifact| artifact.contents.is_none() || lock.scan != identity);
    // One file may serve several arches.
    let files: BTreeMap<_, _> = outdated
        .map(|artifact| (&artifact.sha256, artifact))
        .collect();
    let (mut found, mut missing) = (BTreeMap::new(), Vec::new());
    for (sha256, artifact) in files {
        match read_entry(&folder, sha256) {
            Some(contents) => drop(found.insert(sha256.clone(), contents)),
            None => missing.push(artifact),
        }
    }
    if !missing.is_empty() {
        let size = report::size(missing.iter().filter_map(|artifact| artifact.size).sum());
        let count = text::count(missing.len(), "package");
        report::note(format_args!("Scanning {count} ({size}) for libraries"));
        let downloads: Vec<Download> = missing.iter().map(|artifact| artifact.download()).collect();
        let scanned = client.download_all(&downloads, &Bar::new(&downloads), |index, file| {
            scan_and_cache(&folder, missing[index], file, rules)
        })?;
        found.extend(
            missing
                .iter()
                .map(|artifact| artifact.sha256.clone())
                .zip(scanned),
        );
    }
    for artifact in lock
        .artifacts
        .iter_mut()
        .filter(|artifact| artifact.needs_scan())
    {
        if let Some(contents) = found.get(&artifact.sha256) {
            artifact.contents = Some(contents.clone());
            lock.scan = identity;
        }
    }
    Ok(())
}

fn cache_folder(client: &Client, rules: &Rules) -> PathBuf {
    client
        .cache_dir()
        .join(format!("scans/v{}", identity(rules)))
}

/// The result of an earlier scan of the same file.
pub fn cached(client: &Client, artifact: &Artifact, rules: &Rules) -> Option<Contents> {
    let sha256 = Some(&artifact.sha256).filter(|sha256| !sha256.is_empty())?;
    read_entry(&cache_folder(client, rules), sha256)
}

/// Scans artifacts that need not be in a lock, nor have a SHA-256 yet. Each may fail on its own.
pub fn each(
    client: &Client,
    artifacts: &[&Artifact],
    rules: &Rules,
) -> Result<Vec<Result<Contents>>> {
    let folder = cache_folder(client, rules);
    let downloads = artifacts.iter().map(|artifact| Download {
        sha256: Some(artifact.sha256.clone()).filter(|sha256| !sha256.is_empty()),
        sha512: artifact.sha512.clone(),
        ..artifact.download()
    });
    let downloads: Vec<Download> = downloads.collect();
    client.download_each(&downloads, &Bar::new(&downloads), |index, file| {
        scan_and_cache(&folder, artifacts[index], file, rules)
    })
}

/// Caches each result at once, so that an interrupted run resumes where it stopped.
fn scan_and_cache(
    folder: &Path,
    artifact: &Artifact,
    file: &Downloaded,
    rules: &Rules,
) -> Result<Contents> {
    let contents = scan(&file.path, rules)
        .with_context(|| format!("cannot scan `{}` {}", artifact.name, artifact.version))?;
    let json = serde_json::to_string(&contents)?;
    let entry = format!("{}\n{json}", checksum(&file.sha256, &json));
    file::replace(&folder.join(&file.sha256), entry.as_bytes())?;
    Ok(contents)
}

/// An entry's first line, which ties the rest to the package and shows any damage.
fn checksum(sha256: &str, json: &str) -> String {
    text::hex(
        &Sha256::new()
            .chain_update(sha256)
            .chain_update(json)
            .finalize(),
    )
}

fn read_entry(folder: &Path, sha256: &str) -> Option<Contents> {
    let path = folder.join(sha256);
    let entry = crate::limits::FILE_SIZE.read(&path).ok()?;
    let entry = String::from_utf8_lossy(&entry);
    let whole = entry
        .split_once('\n')
        .filter(|(first, json)| *first == checksum(sha256, json));
    let contents = whole.and_then(|(_, json)| serde_json::from_str(json).ok());
    if contents.is_none() {
        report::warn(format_args!(
            "{} is damaged, so its package is scanned again",
            path.display()
        ));
    }
    contents
}
