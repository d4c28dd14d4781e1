//! What locking starts from: the last lock, in whatever state, and the pins to let go of.

use std::path::Path;

use anyhow::{Context, Result};

use crate::apt::Version;
use crate::model::lock::has_conflict_markers;
use crate::model::{Artifact, Lock};
use crate::report::{self, ErrorKind, is_kind, with_hint};
use crate::{path, sdk, text};

/// The last lock; an empty one if there is none.
#[derive(Debug, Default)]
pub struct Previous {
    pub lock: Lock,
    /// It was pieced together from a conflict, so it is only a list of pins.
    pub is_merged: bool,
}

impl Previous {
    pub fn read(path: &Path) -> Result<Self> {
        let text = path.is_file().then(|| text::read(path)).transpose()?;
        let Some(text) = text.filter(|text| has_conflict_markers(text)) else {
            let lock = Lock::load(path)?.unwrap_or_default();
            return Ok(Self {
                lock,
                is_merged: false,
            });
        };
        report::note(format_args!(
            "Repairing the merge conflict in {}",
            path.display()
        ));
        let mut sides = Vec::new();
        for side in split_conflict(&text) {
            match Lock::parse_unchecked(&side) {
                Ok(lock) => sides.extend(lock),
                Err(error) if is_kind(&error, ErrorKind::NewerFormat) => {
                    return Err(error).context(format!("cannot use the lock {}", path.display()));
                }
                Err(_) => {
                    report::warn("one side of the conflict is not a lock, so its pins are lost")
                }
            }
        }
        Ok(Self {
            lock: merge(sides),
            is_merged: true,
        })
    }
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

/// The pins of both sides, and the newer one where they differ.
fn merge(sides: Vec<Lock>) -> Lock {
    let mut sides = sides.into_iter();
    let mut lock = sides.next().unwrap_or_default();
    for other in sides {
        lock.artifacts.extend(other.artifacts);
        for (url, fingerprints) in other.keys {
            lock.keys.entry(url).or_insert(fingerprints);
        }
    }
    let version = |package: &Artifact| package.version.parse::<Version>().ok();
    // Git aligns equal lines of different packages, so a side can have one package's version or
    // contents under another's name. Only lines that are unique, such as URLs, are sure.
    lock.scan = 0;
    let debs = lock
        .artifacts
        .iter_mut()
        .filter(|artifact| artifact.wheel().is_none());
    debs.for_each(take_version_from_url);
    lock.artifacts
        .retain(|artifact| artifact.validate().is_ok());
    (lock.artifacts).sort_by(|a, b| {
        a.key()
            .cmp(&b.key())
            .then_with(|| version(b).cmp(&version(a)))
    });
    lock.artifacts.dedup_by(|a, b| a.key() == b.key());
    lock
}

/// Believes a file named `name_version_arch.deb` over the `version` line. It lacks the epoch.
fn take_version_from_url(package: &mut Artifact) {
    let file = package.urls.first().map_or("", |url| path::base_name(url));
    let file = file.replace("%2B", "+").replace("%7E", "~");
    if let [name, version, _] = file.split('_').collect::<Vec<_>>()[..]
        && name == package.name
        && version.parse::<Version>().is_ok()
        && !version.contains(':')
    {
        let epoch = package.version.find(':').map_or(0, |colon| colon + 1);
        package.version.replace_range(epoch.., version);
    }
}

/// Which pins may move.
#[derive(Debug, Default, PartialEq)]
pub enum Update {
    #[default]
    Nothing,
    /// Names or globs.
    Only(Vec<String>),
    Everything,
}

/// Whether a name or glob from the command line stands for a locked package or wheel.
pub fn names_package(name: &str, package: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace('_', "-");
    let pattern = glob::Pattern::new(&plain(name));
    pattern.is_ok_and(|pattern| pattern.matches(&plain(package))) || sdk::stands_for(name, package)
}

impl Update {
    pub fn moves(&self, package: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::Only(names) => names.iter().any(|name| names_package(name, package)),
            Self::Everything => true,
        }
    }

    /// Refuses a name that is in neither lock, which would otherwise update nothing in silence.
    pub(super) fn check(&self, old: &Lock, new: &Lock) -> Result<()> {
        let Self::Only(names) = self else {
            return Ok(());
        };
        let known = || old.names().chain(new.names());
        match names
            .iter()
            .find(|name| !known().any(|locked| names_package(name, locked)))
        {
            Some(name) => Err(not_locked(name, known()).context("cannot update")),
            None => Ok(()),
        }
    }
}

pub(super) fn not_locked<'a>(name: &str, locked: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let hint = match text::nearest(name, locked, 3) {
        near if near.is_empty() => "to lock it, add it to `packages` in the manifest".into(),
        near => format!("did you mean {}?", text::quoted(near)),
    };
    with_hint(format!("`{name}` is not in the lock"), hint)
}
