//! Converts rules_distroless's files, without the network.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::starter;
use crate::apt::{Dependency, Relation};
use crate::lock::sources::is_under;
use crate::model::Role;
use crate::model::{Artifact, Lock, Manifest};
use crate::sdk::release::{self, Release};
use crate::sdk::{self, known};
use crate::{report, text};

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
        .for_each(|source| source.trusted = source.keyring.is_none());
    let release = known::take_release(&mut draft).with_context(context)?;
    let text = starter::render(&draft);
    let manifest = Manifest::parse(&text, sdk::normalise).with_context(context)?;
    for source in manifest.sources.iter().filter(|source| source.trusted) {
        report::warn(format_args!(
            "{} {} is marked `trusted`, so its signature stays unchecked; set `keyring` if it has one",
            source.urls[0], source.suite
        ));
    }
    let lock = packages
        .map(|packages| lock(&manifest, packages, release.as_deref()))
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
) -> Result<(Manifest, Option<Vec<Artifact>>)> {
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
    Ok((manifest, lock.map(|lock| lock.artifacts)))
}

fn lock(
    manifest: &Manifest,
    mut packages: Vec<Artifact>,
    release: Option<&dyn Release>,
) -> Result<Lock> {
    let implied = release.map(Release::sources).unwrap_or_default();
    let sources = release::sources(implied, &manifest.sources, &Default::default())?;
    let roots: Vec<Dependency> =
        (manifest.packages.iter().map(|root| root.parse())).collect::<Result<_>>()?;
    packages.retain(|package| manifest.arches.contains(&package.arch));

    let mut asked: BTreeMap<&str, Vec<&Relation>> = BTreeMap::new();
    // Only a family's name, which stands for itself too, has to be tried against every package.
    let mut families = Vec::new();
    for relation in roots.iter().flat_map(|root| &root.alternatives) {
        asked.entry(&relation.name).or_default().push(relation);
        if sdk::stands_for(&relation.name, &relation.name) {
            families.push(relation);
        }
    }
    for package in &mut packages {
        let holds = |base: &String| package.urls.iter().any(|url| is_under(url, base));
        let source = sources.iter().find(|source| source.urls.iter().any(holds));
        package.strip_prefix = source
            .and_then(|source| source.strip_prefix.clone())
            .unwrap_or_default();
        let by_name = asked.get(&*package.name).into_iter().flatten();
        let by_family =
            (families.iter()).filter(|family| sdk::stands_for(&family.name, &package.name));
        if (by_name.chain(by_family)).any(|relation| relation.applies_to(&package.arch)) {
            package.role = Role::Root;
        }
    }
    let mut lock = Lock {
        artifacts: packages,
        release: release.map(Release::locked),
        ..Lock::default()
    };
    lock.sort();
    lock.set_manifest(manifest);
    lock.record_expectations(manifest);
    if let Some(defect) = lock.defect() {
        report::warn(format_args!(
            "the imported lock is stale until the next `lock`: {defect}"
        ));
    }
    Ok(lock)
}
