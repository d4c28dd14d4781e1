//! The lock stage: from a manifest and the last lock to the next lock.

use std::path::Path;

use anyhow::Result;

use super::{FORMAT, Lock, Previous, Update, packages, scan};
use crate::bundle::SCAN_VERSION;
use crate::manifest::Manifest;
use crate::net::{Client, Unreachable};
use crate::report::{self, with_hint};
use crate::vendor::{self, release};
use crate::{text, wheel};

pub struct Stage<'a> {
    pub client: &'a Client,
    pub manifest: &'a Manifest,
    /// The manifest's folder, where its relative paths start.
    pub folder: &'a Path,
    pub previous: &'a Previous,
    pub update: &'a Update,
    pub scan: bool,
}

/// The part of a manifest that decides what is pinned.
fn inputs(manifest: &Manifest) -> Manifest {
    let mut rocm = manifest.rocm.clone();
    if let Some(rocm) = &mut rocm {
        let layout = rocm.release.as_deref().map(vendor::rocm::layout);
        if !matches!(layout, Some(Ok(layout)) if layout.therock) {
            rocm.gfx.clear();
        }
    }
    Manifest {
        packages: manifest.packages.clone(),
        arches: manifest.arches.clone(),
        exclude: manifest.exclude.clone(),
        rocm: rocm.filter(|it| it.release.is_some()),
        neuron: manifest.neuron.clone().filter(|it| it.release.is_some()),
        sources: manifest.sources.clone(),
        wheels: manifest.wheels.clone(),
        ..Manifest::default()
    }
}

impl Stage<'_> {
    pub fn run(&self) -> Result<Lock> {
        let old = &self.previous.lock;
        let is_settled = *self.update == Update::Nothing
            && !self.previous.is_merged
            && old.hole().is_none()
            && (old.manifest.as_ref()).is_some_and(|it| inputs(it) == inputs(self.manifest))
            && (old.is_scanned() || !self.scan);
        let mut lock = match is_settled {
            true if old.manifest.as_ref() != Some(self.manifest) => old.clone(),
            // With nothing to change, the sources are read only to learn of republished packages.
            true => self.resolve().or_else(|error| {
                if !error.is::<Unreachable>() {
                    return Err(error);
                }
                report::warn(format_args!(
                    "could not look for republished packages: {}",
                    without_hint(&error)
                ));
                Ok(old.clone())
            })?,
            false => self.resolve()?,
        };
        lock.adopt(self.manifest);
        self.check_tables(&lock)?;
        Ok(lock)
    }

    fn resolve(&self) -> Result<Lock> {
        let (manifest, old) = (self.manifest, &self.previous.lock);
        if manifest.packages.is_empty() && manifest.wheels.is_empty() && manifest.neuron.is_none() {
            return Err(with_hint(
                "the manifest asks for nothing",
                "list names under `packages`, above the first [table]",
            ));
        }
        let keeps_release = *self.update != Update::Everything && self.has_same_release();
        let kept = old.release.as_ref().filter(|_| keeps_release);
        let release = release::open(self.client, manifest, self.folder, kept)?;
        let (packages, keys) = packages::resolve(self, release.as_deref())?;
        let mut lock = Lock {
            format: FORMAT,
            packages,
            keys,
            release: release.as_ref().map(|it| it.locked()),
            ..Lock::default()
        };
        lock.sort();

        let mut kept_wheels = old.wheels.clone();
        kept_wheels.retain(|it| !self.update.moves(&it.name));
        let offered = release.map(|it| it.wheels()).unwrap_or_default();
        lock.wheels = wheel::pin::resolve(self.client, manifest, &offered, &kept_wheels)?;

        // Mistakes come to light before the long download.
        self.update.check(old, &lock)?;
        wheel::pin::check_apart(&lock)?;
        self.check_tables(&lock)?;
        scan::carry_over(&mut lock.packages, old);
        if self.scan {
            scan::complete(self.client, &mut lock.packages)?;
        }
        if lock.packages.iter().any(|it| it.contents.is_some()) {
            lock.scan = SCAN_VERSION;
        }
        Ok(lock)
    }

    /// Whether the last lock was made for the vendor's release that the manifest names.
    pub(super) fn has_same_release(&self) -> bool {
        let release = |manifest: &Manifest| {
            let mut manifest = inputs(manifest);
            manifest.rocm.iter_mut().for_each(|it| it.gfx.clear());
            (manifest.rocm, manifest.neuron)
        };
        let old = self.previous.lock.manifest.as_ref();
        old.is_some_and(|old| release(old) == release(self.manifest))
    }

    /// A `[package.NAME]` for a package that is not locked would have no effect.
    fn check_tables(&self, lock: &Lock) -> Result<()> {
        let mut tables = self.manifest.package.keys();
        let Some(name) = tables.find(|name| !lock.names().any(|it| it == *name)) else {
            return Ok(());
        };
        let hint = match text::nearest(name, lock.names(), 3) {
            near if near.is_empty() => "add it to `packages`, or remove the table".into(),
            near => format!(
                "add it to `packages`, or rename the table: the lock has {}",
                text::quoted(near)
            ),
        };
        Err(with_hint(
            format!("the manifest has [package.{name}], but nothing brings in `{name}`"),
            hint,
        ))
    }
}

fn without_hint(error: &anyhow::Error) -> String {
    error
        .root_cause()
        .to_string()
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .into()
}

#[cfg(test)]
mod tests;
