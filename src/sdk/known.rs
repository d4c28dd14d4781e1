//! Recognises well-known repositories by their URLs.

use super::release::Release;
use super::rocm::therock::Name;
use super::rocm::{self, release::RocmRelease};
use super::{neuron, ubuntu};
use crate::model::LockedRelease;
use crate::model::manifest::{AptSource, Manifest, Neuron, Rocm};

const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

fn host(source: &AptSource) -> &str {
    let url = source.urls.first().map_or("", String::as_str);
    url.split('/').nth(2).unwrap_or_default()
}

/// The path segment that follows `marker` in some source's URL.
fn after<'a>(sources: &'a [AptSource], marker: &str) -> Option<&'a str> {
    let mut urls = sources.iter().flat_map(|source| &source.urls);
    urls.find_map(|url| url.split_once(marker)?.1.split('/').next())
}

/// Fills in what is known of a manifest's sources that name no keys: their keys, priorities and
/// prefixes, and the vendor's table. Sources that are just those of a ROCm release give way to it.
pub fn recognise(manifest: &mut Manifest) {
    let mut known: Vec<AptSource> = neuron::release::sources("")
        .into_iter()
        .map(|implied| implied.source)
        .collect();
    if manifest
        .sources
        .iter()
        .any(|source| known.iter().any(|known| known.urls == source.urls))
    {
        manifest.neuron.get_or_insert_with(Neuron::default);
    } else if let Some((table, implied)) = rocm_release(manifest) {
        let is_same = |a: &AptSource, b: &AptSource| {
            (&a.urls, &a.suite) == (&b.urls, &b.suite)
                && b.components
                    .iter()
                    .all(|component| a.components.contains(component))
        };
        if implied
            .iter()
            .all(|a| manifest.sources.iter().any(|b| is_same(a, b)))
        {
            manifest
                .sources
                .retain(|b| !implied.iter().any(|a| is_same(a, b)));
            drop_series(&mut manifest.packages);
            let gfx = manifest.rocm.take().unwrap_or_default().gfx;
            manifest.rocm = Some(Rocm { gfx, ..table });
        }
        manifest.rocm.get_or_insert_with(Rocm::default);
        known = implied;
    }
    for source in &mut manifest.sources {
        let host = host(source).to_string();
        let mut facts = known
            .iter()
            .find(|known| known.urls == source.urls)
            .cloned()
            .unwrap_or_default();
        if host.ends_with(".ubuntu.com") {
            facts.keyring = Some(ubuntu::KEYRING_NAME.into());
        } else if host.ends_with(".debian.org") {
            facts.keyring = Some(DEBIAN_KEYRING.into());
        }
        if host.starts_with("snapshot") {
            facts.check_valid_until = Some(false);
        }
        facts.components.clear();
        facts.apply(source);
        *source = facts;
    }
}

/// Removes from a recognised manifest what is better left to the lock, and returns the release as
/// far as it is known without the network.
pub fn take_release(manifest: &mut Manifest) -> anyhow::Result<Option<Box<dyn Release>>> {
    let Some(table) = manifest
        .rocm
        .as_mut()
        .filter(|table| table.release.is_some())
    else {
        return Ok(None);
    };
    let kept = LockedRelease {
        graphics: rocm::release::take_ordinary_graphics(table),
        ..LockedRelease::default()
    };
    Ok(Some(Box::new(RocmRelease::new(table, Some(&kept))?)))
}

/// The release whose main repository is among the sources, and all that it implies.
fn rocm_release(manifest: &Manifest) -> Option<(Rocm, Vec<AptSource>)> {
    let sources = &manifest.sources;
    let mut table = Rocm {
        snapshot: after(sources, ubuntu::SNAPSHOTS).map(String::from),
        ..Rocm::default()
    };
    if let Some(release) = after(sources, "repo.radeon.com/rocm/apt/") {
        let graphics = ["repo.radeon.com/graphics/", "repo.radeon.com/amdgpu/"]
            .iter()
            .find_map(|marker| after(sources, marker));
        table.release = Some(release.into());
        table.graphics = Some(graphics.unwrap_or(rocm::NO_GRAPHICS).into());
        table.distro = Some(
            sources
                .iter()
                .find(|source| host(source) == "repo.radeon.com")?
                .suite
                .clone(),
        );
    } else {
        let main = sources
            .iter()
            .find(|source| host(source).ends_with("repo.amd.com"))?;
        let names = manifest
            .packages
            .iter()
            .filter_map(|root| Name::parse(root.split(' ').next()?));
        table.release = Some(names.filter_map(|name| name.series).next()?.into());
        table.distro = Some(crate::path::base_name(&main.urls[0]).into());
    }
    rocm::normalise(&mut table).ok()?;
    let implied = RocmRelease::new(&table, None).ok()?.sources();
    Some((
        table,
        implied.into_iter().map(|implied| implied.source).collect(),
    ))
}

/// Removes the series from TheRock's names, so that moving to another release edits one line.
fn drop_series(packages: &mut [String]) {
    for package in packages
        .iter_mut()
        .filter(|package| !package.contains(['(', '|', '[']))
    {
        if let Some(name) = Name::parse(package) {
            *package = name.in_series("");
        }
    }
}
