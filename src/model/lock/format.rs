//! The lock file's keys, which docs/reference/lock.md describes, and how artifacts map to them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Lock, LockedRelease};
use crate::model::{Artifact, Kind, Manifest, WheelFile, is_default};

/// The newest format that this version reads, and the one that it writes.
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct LockFile {
    format: u32,
    manifest: Option<Manifest>,
    packages: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    wheels: Vec<LockedWheel>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    archives: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "is_default")]
    keys: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    release: Option<LockedRelease>,
    #[serde(default, skip_serializing_if = "is_default")]
    scan: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    roots: BTreeMap<String, BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    indirect_roots: BTreeSet<String>,
}

/// One entry for a wheel's file, whatever arches it serves.
#[derive(Serialize, Deserialize)]
struct LockedWheel {
    #[serde(flatten)]
    artifact: Artifact,
    filename: String,
    #[serde(default, skip_serializing_if = "is_default")]
    member: Option<String>,
    #[serde(default)]
    source: String,
    /// By arch, the Python versions that take this file.
    #[serde(default)]
    serves: BTreeMap<String, Vec<String>>,
}

impl From<LockFile> for Lock {
    fn from(stored: LockFile) -> Self {
        let mut artifacts = stored.packages;
        artifacts.extend(stored.archives.into_iter().map(|archive| Artifact {
            kind: Kind::Archive,
            ..archive
        }));
        for mut wheel in stored.wheels {
            if wheel.serves.is_empty() {
                wheel.serves.insert(String::new(), Vec::new());
            }
            for (arch, pythons) in wheel.serves {
                let (filename, member, source) = (
                    wheel.filename.clone(),
                    wheel.member.clone(),
                    wheel.source.clone(),
                );
                let kind = Kind::Wheel(WheelFile {
                    filename,
                    member,
                    source,
                    pythons,
                });
                artifacts.push(Artifact {
                    arch,
                    kind,
                    ..wheel.artifact.clone()
                });
            }
        }
        Self {
            artifacts,
            manifest: stored.manifest,
            keys: stored.keys,
            release: stored.release,
            scan: stored.scan,
            roots: stored.roots,
            indirect_roots: stored.indirect_roots,
        }
    }
}

impl From<&Lock> for LockFile {
    fn from(lock: &Lock) -> Self {
        let (mut packages, mut archives, mut wheels) = (Vec::new(), Vec::new(), BTreeMap::new());
        for artifact in &lock.artifacts {
            match &artifact.kind {
                Kind::Deb => packages.push(artifact.clone()),
                Kind::Archive => archives.push(artifact.clone()),
                Kind::Wheel(wheel) => {
                    let mut shared = artifact.clone();
                    let arch = std::mem::take(&mut shared.arch);
                    let entry =
                        wheels
                            .entry((&artifact.name, &wheel.filename))
                            .or_insert(LockedWheel {
                                artifact: shared,
                                filename: wheel.filename.clone(),
                                member: wheel.member.clone(),
                                source: wheel.source.clone(),
                                serves: BTreeMap::new(),
                            });
                    entry
                        .serves
                        .extend((!arch.is_empty()).then(|| (arch, wheel.pythons.clone())));
                }
            }
        }
        Self {
            format: FORMAT,
            manifest: lock.manifest.clone(),
            packages,
            archives,
            wheels: wheels.into_values().collect(),
            keys: lock.keys.clone(),
            release: lock.release.clone(),
            scan: lock.scan,
            roots: lock.roots.clone(),
            indirect_roots: lock.indirect_roots.clone(),
        }
    }
}
