//! What can be saved from a lock that a merge has damaged.
//!
//! Git aligns equal lines of different entries, so one package's version or hash can end up under
//! another's name, and a side of a conflict need not even be JSON. But each hash, URL and wheel's
//! file name still stands for one file, wherever it is. The indexes say which versions those are.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use serde_json::Value;

use crate::apt::Version;
use crate::model::{Artifact, Lock};
use crate::report::{self, ErrorKind, is_kind};
use crate::wheel::name::WheelName;

/// The values in a lock's text that mean the same wherever they are.
#[derive(Debug, Default)]
pub struct Salvaged {
    /// Every string, which takes in the hashes and URLs.
    strings: HashSet<String>,
    /// The names of the packages.
    pub names: BTreeSet<String>,
    /// The names whose entries the merge left alone, so that they can be believed as they are.
    untouched: HashSet<String>,
    /// The versions of each project's wheels.
    pub wheel_versions: BTreeMap<String, BTreeSet<pep440_rs::Version>>,
}

impl Salvaged {
    /// `sides` are the sorted locks that the text stands for, or none if any is unreadable.
    pub fn of(text: &str, sides: &[Lock]) -> Self {
        let mut salvaged = Self::default();
        let pieces: Vec<&str> = text.split('"').collect();
        for [key, between, value] in pieces.array_windows() {
            match (*key, between.trim()) {
                ("name", ":") => drop(salvaged.names.insert((*value).to_owned())),
                ("filename", ":") => {
                    if let Ok(wheel) = value.parse::<WheelName>() {
                        let versions = salvaged.wheel_versions.entry(wheel.project).or_default();
                        versions.insert(wheel.version);
                    }
                }
                _ => {}
            }
        }
        let is_untouched = |name: &&String| {
            let is_same = |side: &Lock| side.named(name) == sides[0].named(name);
            sides
                .first()
                .is_some_and(|first| !first.named(name).is_empty() && first.is_consistent(name))
                && sides.iter().all(is_same)
        };
        salvaged.untouched = salvaged
            .names
            .iter()
            .filter(is_untouched)
            .cloned()
            .collect();
        salvaged.strings = pieces.into_iter().map(String::from).collect();
        salvaged
    }

    pub fn is_untouched(&self, name: &str) -> bool {
        self.untouched.contains(name)
    }

    /// Whether the lock had this hash or URL.
    pub fn has(&self, value: &str) -> bool {
        self.strings.contains(value)
    }
}

/// Both sides of a conflict as one lock, and what is sure in them.
pub fn from_conflict(text: &str) -> Result<(Lock, Salvaged)> {
    let sides = split_conflict(text);
    let mut locks = Vec::new();
    for side in &sides {
        // Reading it loosely first drops the keys that an entry has twice.
        let loose = serde_json::from_str::<Value>(side).map(|value| value.to_string());
        match Lock::parse_unchecked(loose.as_ref().unwrap_or(side)) {
            Ok(lock) => locks.extend(lock),
            Err(error) if is_kind(&error, ErrorKind::NewerFormat) => return Err(error),
            Err(_) => {
                report::warn("one side of the conflict is not a lock, so only its pins are kept")
            }
        }
    }
    locks.iter_mut().for_each(Lock::sort);
    let both = if locks.len() == sides.len() {
        &locks[..]
    } else {
        &[]
    };
    let salvaged = Salvaged::of(&sides.concat(), both);
    Ok((unite(locks), salvaged))
}

/// The file as each branch had it. The common ancestor's lines of a diff3 conflict go to neither.
fn split_conflict(text: &str) -> [String; 2] {
    let mut sides = [String::new(), String::new()];
    let mut open = [true, true];
    for line in text.lines() {
        match line.get(..7) {
            Some("<<<<<<<") => open = [true, false],
            Some("|||||||") => open = [false, false],
            Some("=======") => open = [false, true],
            Some(">>>>>>>") => open = [true, true],
            _ => {
                for (side, _) in sides.iter_mut().zip(open).filter(|(_, open)| *open) {
                    side.extend([line, "\n"]);
                }
            }
        }
    }
    sides
}

/// One lock with the entries of all, and the newer of any two that are for the same package.
pub fn unite(mut locks: Vec<Lock>) -> Lock {
    let parsed = |version: &str| version.parse::<Version>().ok();
    // What `latest` came to is a pin too.
    locks.sort_by_cached_key(|lock| {
        let release = lock.release.clone().unwrap_or_default();
        let graphics = release.graphics.as_deref().and_then(parsed);
        std::cmp::Reverse((parsed(&release.version), release.snapshot, graphics))
    });
    let mut locks = locks.into_iter();
    let mut lock = locks.next().unwrap_or_default();
    for other in locks {
        lock.artifacts.extend(other.artifacts);
        for (url, fingerprints) in other.keys {
            lock.keys.entry(url).or_insert(fingerprints);
        }
    }
    // The contents may be another package's.
    lock.scan = 0;
    lock.artifacts
        .retain(|artifact| artifact.validate().is_ok());
    let version = |artifact: &Artifact| parsed(&artifact.version);
    (lock.artifacts).sort_by(|a, b| {
        a.key()
            .cmp(&b.key())
            .then_with(|| version(b).cmp(&version(a)))
    });
    lock.artifacts.dedup_by(|a, b| a.key() == b.key());
    lock
}
