//! What locking starts from: the last lock, in whatever state, and the pins to let go of.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};

use super::repair::{self, Salvaged};
use crate::model::Lock;
use crate::model::lock::has_conflict_markers;
use crate::report::{self, with_hint};
use crate::{sdk, text};

/// The last lock; an empty one if there is none.
#[derive(Debug, Default)]
pub struct Previous {
    pub lock: Lock,
    /// Set if a merge has mixed the lock's entries, so that only these can be believed.
    pub(super) salvaged: Option<Salvaged>,
}

impl Previous {
    pub fn read(path: &Path) -> Result<Self> {
        if matches!(path.try_exists(), Ok(false)) {
            return Ok(Self::default());
        }
        Self::parse(&text::read(path)?, path)
            .with_context(|| format!("cannot use the lock {}", path.display()))
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let path = path.display();
        if has_conflict_markers(text) {
            report::note(format_args!("Repairing the merge conflict in {path}"));
            let (lock, salvaged) = repair::from_conflict(text)?;
            return Ok(Self {
                lock,
                salvaged: Some(salvaged),
            });
        }
        let mut lock = Lock::parse_unchecked(text)?.unwrap_or_default();
        lock.sort();
        lock.check_forms()?;
        if let Some(defect) = lock.defect() {
            report::note(format_args!("Repairing {path}: {defect}"));
        }
        Ok(match lock.contradiction() {
            Some(_) => Self {
                salvaged: Some(Salvaged::of(text, std::slice::from_ref(&lock))),
                lock: repair::unite(vec![lock]),
            },
            None => Self {
                lock,
                salvaged: None,
            },
        })
    }

    /// What is left of the entries of one name, if a merge may have mixed them.
    pub(super) fn salvaged_for(&self, name: &str) -> Option<&Salvaged> {
        self.salvaged
            .as_ref()
            .filter(|salvaged| !salvaged.is_untouched(name))
    }

    /// Whether a merge has mixed its entries.
    pub fn is_merged(&self) -> bool {
        self.salvaged.is_some()
    }
}

/// Which pins may move.
#[derive(Debug, Default, PartialEq)]
pub enum Update {
    #[default]
    Nothing,
    Only(Names),
    Everything,
}

/// Names from the command line. Most are exact, and those are looked up, not matched one by one.
#[derive(Debug, PartialEq)]
pub struct Names {
    /// Each in its plain form, with the form that was written.
    exact: BTreeMap<String, String>,
    /// Globs, and an SDK's short names.
    patterns: Vec<String>,
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}

/// Whether a name or glob from the command line stands for a locked package or wheel.
pub fn names_package(name: &str, package: &str) -> bool {
    let pattern = glob::Pattern::new(&plain(name));
    pattern.is_ok_and(|pattern| pattern.matches(&plain(package))) || sdk::stands_for(name, package)
}

impl Update {
    pub fn only(names: Vec<String>) -> Self {
        let is_pattern =
            |name: &String| name.contains(['*', '?', '[']) || sdk::stands_for(name, name);
        let (patterns, exact): (Vec<_>, Vec<_>) = names.into_iter().partition(is_pattern);
        let exact = exact.into_iter().map(|name| (plain(&name), name)).collect();
        Self::Only(Names { exact, patterns })
    }

    pub fn moves(&self, package: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::Only(Names { exact, patterns }) => {
                exact.contains_key(&plain(package))
                    || patterns.iter().any(|name| names_package(name, package))
            }
            Self::Everything => true,
        }
    }

    /// Refuses a name that is in neither lock, which would otherwise update nothing in silence.
    pub(super) fn check(&self, old: &Lock, new: &Lock) -> Result<()> {
        let Self::Only(Names { exact, patterns }) = self else {
            return Ok(());
        };
        let known = || old.names().chain(new.names());
        let locked: BTreeSet<String> = known().map(plain).collect();
        let absent = exact
            .iter()
            .filter(|(name, _)| !locked.contains(*name))
            .map(|(_, written)| written);
        let unmatched = patterns
            .iter()
            .filter(|name| !known().any(|locked| names_package(name, locked)));
        match absent.chain(unmatched).next() {
            Some(name) => Err(not_locked(name, known()).context("cannot update")),
            None => Ok(()),
        }
    }
}

pub fn not_locked<'a>(name: &str, locked: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let hint = text::did_you_mean(name, locked)
        .unwrap_or_else(|| "to lock it, add it to `packages` in the manifest".into());
    with_hint(format!("`{name}` is not in the lock"), hint)
}
