//! The lock stage: from a manifest and the last lock to the next lock.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::packages::{self, Causes, MirrorId, Notes, Solution};
use super::undeclared::{self, ForCompiler};
use super::{Previous, Update, archives, review, scan, sources, wheels};
use crate::model::{Lock, Manifest};
use crate::net::{Client, FailedDownload};
use crate::report::{self, ErrorKind, is_kind, with_hint};
use crate::sdk::release::Release;
use crate::sdk::{self, release::Lookup, release::Sdk};
use crate::text;

pub struct Stage<'a> {
    pub client: &'a Client,
    pub manifest: &'a Manifest,
    /// The manifest's folder, where its relative paths start.
    pub folder: &'a Path,
    pub previous: &'a Previous,
    pub update: &'a Update,
    pub scan: bool,
}

/// One of the SDK's keys, if the manifest names a release.
fn sdk_key<'a>(manifest: &'a Manifest, key: impl Fn(&'a dyn Sdk) -> Value) -> Option<Value> {
    sdk::release::sdk_of(manifest)
        .filter(|_| manifest.has_release())
        .map(key)
}

impl Stage<'_> {
    /// The next lock, and why the pins that nobody asked to move did so.
    pub fn run(&self) -> Result<(Lock, Causes)> {
        let mut avoided: Vec<MirrorId> = Vec::new();
        let (mut first_error, mut for_compiler) = (None, ForCompiler::new());
        loop {
            let (mut lock, notes) = match self.pin(&avoided, &for_compiler) {
                Ok(pinned) => pinned,
                Err(error) => return Err(first_error.unwrap_or(error)),
            };
            let scanned = if self.scan {
                self.scan(&mut lock)
            } else {
                Ok(())
            };
            let Err(error) = scanned else {
                if self.scan && undeclared::find(self, &lock, &mut for_compiler)? {
                    continue;
                }
                for mirror in avoided {
                    report::warn(format_args!(
                        "skipping the mirror {}: its index lists packages that cannot be downloaded",
                        mirror.shown
                    ));
                }
                lock.set_manifest(self.manifest);
                review::review(self.client, &lock, &self.previous.lock)?;
                review::warn_of_unused_values(&lock);
                return Ok((lock, notes.causes));
            };
            // A mirror in mid-update has its new indexes before its new packages.
            let failed = error.downcast_ref::<FailedDownload>();
            let culprit = failed.and_then(|download| notes.listed_by.get(&download.url));
            match culprit.filter(|_| !is_kind(&error, ErrorKind::Unreachable)) {
                Some(mirror) => avoided.push(mirror.clone()),
                None => return Err(first_error.unwrap_or(error)),
            }
            first_error.get_or_insert(error);
        }
    }

    /// The next lock before its scan.
    fn pin(&self, avoided: &[MirrorId], for_compiler: &ForCompiler) -> Result<(Lock, Notes)> {
        let old = &self.previous.lock;
        let (mut lock, notes) = match self.keeps_every_pin() && for_compiler.is_empty() {
            true if old.manifest.as_ref() != Some(self.manifest) => (old.clone(), Notes::default()),
            // With nothing to change, the sources are read only to learn of republished packages.
            true => self.resolve(avoided, for_compiler).or_else(|error| {
                if !is_kind(&error, ErrorKind::Unreachable) {
                    return Err(error);
                }
                let cause = error.root_cause();
                report::warn(format_args!(
                    "could not look for republished packages: {cause}"
                ));
                Ok((old.clone(), Notes::default()))
            })?,
            false => self.resolve(avoided, for_compiler)?,
        };
        // Mistakes come to light before the long download.
        self.match_tables(&mut lock)?;
        Ok((lock, notes))
    }

    /// Whether nothing that decides the pins has changed since the last lock.
    fn keeps_every_pin(&self) -> bool {
        let old = &self.previous.lock;
        let asks_the_same = |locked: &Manifest| {
            locked.pin_inputs() == self.manifest.pin_inputs()
                && locked.asks_for_compiler() == self.manifest.asks_for_compiler()
                && locked.asks_for_simulator() == self.manifest.asks_for_simulator()
                && sdk_key(locked, Sdk::selection_key) == sdk_key(self.manifest, Sdk::selection_key)
        };
        *self.update == Update::Nothing
            && !self.previous.is_merged()
            && old.defect().is_none()
            && old.manifest.as_ref().is_some_and(asks_the_same)
            && self.has_same_release()
            && (old.is_scanned() || !self.scan)
    }

    /// Whether the last lock was made for the SDK release that the manifest names.
    pub(super) fn has_same_release(&self) -> bool {
        let old = self.previous.lock.manifest.as_ref();
        old.is_some_and(|old| {
            sdk_key(old, Sdk::release_key) == sdk_key(self.manifest, Sdk::release_key)
        })
    }

    /// The SDK release that the manifest names, if it names one.
    pub fn open_release(&self) -> Result<Option<Box<dyn Release>>> {
        let (manifest, old) = (self.manifest, &self.previous.lock);
        let keeps_release = *self.update != Update::Everything && self.has_same_release();
        let lookup = Lookup {
            client: self.client,
            sources: &manifest.sources,
            kept: old.release.as_ref().filter(|_| keeps_release),
            exists: &|source| sources::exists(self.client, source, self.folder),
        };
        sdk::release::sdk_of(manifest)
            .filter(|_| manifest.has_release())
            .map(|sdk| sdk.open(&lookup))
            .transpose()
    }

    fn resolve(&self, avoided: &[MirrorId], for_compiler: &ForCompiler) -> Result<(Lock, Notes)> {
        let (manifest, old, sdk) = (
            self.manifest,
            &self.previous.lock,
            sdk::release::sdk_of(self.manifest),
        );
        if manifest.packages.is_empty()
            && manifest.wheels.is_empty()
            && manifest.archives.is_empty()
            && !sdk.is_some_and(Sdk::brings_packages)
            && !manifest.asks_for_compiler()
        {
            return Err(with_hint(
                "the manifest asks for nothing",
                "list names under `packages`, above the first [table]",
            ));
        }
        let release = self.open_release()?;
        let Solution {
            packages,
            keys,
            notes,
        } = packages::resolve(self, release.as_deref(), avoided, for_compiler)?;
        let mut lock = Lock {
            artifacts: packages,
            keys,
            release: release.as_ref().map(|release| release.locked()),
            ..Lock::default()
        };

        let offered = release.map(|release| release.wheels()).unwrap_or_default();
        lock.artifacts.extend(wheels::resolve(self, &offered)?);
        archives::add(self, &mut lock)?;
        lock.sort();

        sdk::check_wheels(&lock)?;
        self.update.check(old, &lock)?;
        wheels::check_names_differ(&lock)?;
        scan::carry_over(&mut lock, old);
        lock.record_expectations(manifest);
        Ok((lock, notes))
    }

    /// An earlier scan stays if it is whole, covers the manifest's own rules, and cannot be repeated now.
    fn scan(&self, lock: &mut Lock) -> Result<()> {
        let locked = self.previous.lock.manifest.as_ref();
        let has_same_rules =
            locked.is_some_and(|locked| locked.runtime.data == self.manifest.runtime.data);
        match scan::complete(self.client, lock, &sdk::rules(&self.manifest.runtime)) {
            Err(error) if lock.is_scanned() && has_same_rules => {
                report::warn(format_args!(
                    "keeping the scan of an earlier rules_accel: {error:#}"
                ));
                Ok(())
            }
            result => result,
        }
    }

    /// Finds the package of each `[package.NAME]`. One for no locked package would have no effect.
    fn match_tables(&self, lock: &mut Lock) -> Result<()> {
        let (tables, short_names) = (&self.manifest.package, sdk::short_names(lock));
        let mut table_of = BTreeMap::new();
        for name in tables.keys() {
            let package = short_names.get(name).unwrap_or(name);
            if let Some(other) = table_of.insert(package, name) {
                return Err(with_hint(
                    format!("[package.{other}] and [package.{name}] are both for `{package}`"),
                    "merge them into one table",
                ));
            }
        }
        for artifact in &mut lock.artifacts {
            let table = table_of.get(&artifact.name).copied();
            artifact.table = table.filter(|name| **name != artifact.name).cloned();
        }
        let mut tables = tables
            .keys()
            .filter(|name| !short_names.contains_key(*name));
        let Some(name) = tables.find(|name| lock.named(name).is_empty()) else {
            return Ok(());
        };
        Err(crate::report::with_guess(
            format!("the manifest has [package.{name}], but nothing brings in `{name}`"),
            text::did_you_mean(name, lock.names()),
            "add it to `packages`, or remove the table",
        ))
    }
}

#[cfg(test)]
mod tests;
