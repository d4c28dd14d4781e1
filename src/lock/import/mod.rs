//! Converts rules_distroless's files, without the network.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::sources::is_under;
use super::{FORMAT, Lock, LockedPackage, LockedRelease};
use crate::apt::Dependency;
use crate::manifest::{Manifest, starter};
use crate::report;
use crate::text;
use crate::vendor::release::{self, Release};
use crate::vendor::rocm::{self, RocmRelease};
use crate::vendor::{known, therock};

mod version_2;
mod yaml;

pub struct Imported {
    /// `manifest`, as it is to be saved.
    pub text: String,
    pub manifest: Manifest,
    /// `None` for a YAML manifest that had no lock.
    pub lock: Option<Lock>,
}

pub fn convert(file: &Path, old_lock: Option<&Path>, set: Option<&str>) -> Result<Imported> {
    let context = || format!("cannot import {}", file.display());
    let (mut draft, packages) = read(file, old_lock, set).with_context(context)?;
    for source in &mut draft.sources {
        source
            .urls
            .iter_mut()
            .for_each(|url| *url = url.trim_end_matches('/').into());
        source.urls.dedup();
    }
    known::recognise(&mut draft);
    draft
        .sources
        .iter_mut()
        .for_each(|it| it.trusted = it.keyring.is_none());
    let graphics = draft.rocm.as_mut().and_then(rocm::take_ordinary_graphics);
    let text = starter::render(&draft);
    let manifest = Manifest::parse(&text).with_context(context)?;
    for source in manifest.sources.iter().filter(|it| it.trusted) {
        report::warn(format_args!(
            "{} {} is marked `trusted`, so its signature stays unchecked; set `keyring` if it has one",
            source.urls[0], source.suite
        ));
    }
    let lock = packages
        .map(|packages| lock(&manifest, packages, graphics))
        .transpose()?;
    Ok(Imported {
        text,
        manifest,
        lock,
    })
}

fn read(
    file: &Path,
    old_lock: Option<&Path>,
    set: Option<&str>,
) -> Result<(Manifest, Option<Vec<LockedPackage>>)> {
    let text = text::read(file)?;
    let json = serde_json::from_str::<serde_json::Value>(&text);
    if text.trim_start().starts_with('{') && json?.get("archs").is_none() {
        ensure!(
            old_lock.is_none(),
            "the YAML manifest comes first, and its lock second"
        );
        let (manifest, packages) = version_2::read(&text, set)?;
        return Ok((manifest, Some(packages)));
    }
    ensure!(set.is_none(), "`--set` applies only to a version 2 lock");
    let manifest = yaml::read(&text)?;
    let beside = file.with_extension("lock.json");
    let lock = match old_lock {
        Some(path) => Some(Lock::require(path)?),
        None => Lock::load(&beside)?,
    };
    if lock.is_none() {
        report::warn(format_args!(
            "there is no lock at {}, so there are no pins to keep",
            beside.display()
        ));
    }
    Ok((manifest, lock.map(|it| it.packages)))
}

fn lock(
    manifest: &Manifest,
    mut packages: Vec<LockedPackage>,
    graphics: Option<String>,
) -> Result<Lock> {
    let kept = LockedRelease {
        graphics,
        ..LockedRelease::default()
    };
    let rocm = manifest.rocm.as_ref().filter(|it| it.release.is_some());
    let release = rocm
        .map(|it| RocmRelease::new(it, Some(&kept)))
        .transpose()?;
    let implied = release.as_ref().map(Release::sources).unwrap_or_default();
    let sources = release::sources(implied, &manifest.sources)?;
    let roots: Vec<Dependency> =
        (manifest.packages.iter().map(|it| it.parse())).collect::<Result<_>>()?;
    packages.retain(|it| manifest.arches.contains(&it.arch));
    for package in &mut packages {
        let holds = |base: &String| package.urls.iter().any(|url| is_under(url, base));
        let source = sources.iter().find(|it| it.urls.iter().any(holds));
        package.strip_prefix = source
            .and_then(|it| it.strip_prefix.clone())
            .unwrap_or_default();
        let mut asked = roots
            .iter()
            .flat_map(|it| &it.alternatives)
            .filter(|it| it.applies_to(&package.arch));
        package.root |=
            asked.any(|it| it.name == package.name || therock::stands_for(&it.name, &package.name));
    }
    let mut lock = Lock {
        format: FORMAT,
        packages,
        release: release.as_ref().map(Release::locked),
        ..Lock::default()
    };
    lock.sort();
    lock.adopt(manifest);
    Ok(lock)
}
