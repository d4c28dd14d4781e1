//! Neuron releases: from an SDK number, through AWS's release map, to package versions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::LATEST;
use crate::apt::Relation;
use crate::model::LockedRelease;
use crate::model::manifest::{AptSource, Neuron};
use crate::net::Client;
use crate::report::{self, with_hint};
use crate::sdk::release::{
    self, Implied, Index, Lookup, Release, ReleaseWheels, Sdk, Selection, StarterKey,
};
use crate::sdk::{table, ubuntu};
use crate::text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Facts {
    map: String,
    wheel_index: String,
    runtime: String,
    companions: Vec<String>,
    system: Vec<String>,
    undeclared: BTreeMap<String, Vec<String>>,
    source: BTreeMap<String, AptSource>,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| table::facts(include_str!("../neuron.toml")));

/// The parts of AWS's `n2-manifest.json` that are reliable.
#[derive(Deserialize)]
struct Map {
    #[serde(default)]
    latest_release: Vec<Latest>,
    neuron_releases: Vec<MapRelease>,
}

#[derive(Deserialize)]
struct Latest {
    instance: String,
    version: String,
}

#[derive(Deserialize)]
struct MapRelease {
    neuron_version: String,
    packages: Vec<MapPackage>,
}

#[derive(Clone, Deserialize)]
struct MapPackage {
    name: String,
    version: String,
    #[serde(default)]
    supported_instances: Vec<String>,
}

impl MapPackage {
    /// With no instance named, anything but the first generation, which has its own packages.
    fn serves(&self, instance: Option<&str>) -> bool {
        (self.supported_instances.iter())
            .any(|family| instance.map_or(family != "inf1", |wanted| family == wanted))
    }
}

/// AWS's own repository.
pub fn sources(distro: &str) -> Vec<Implied> {
    release::fill(&FACTS.source, &[("distro", distro)])
}

impl Sdk for Neuron {
    fn open(&self, lookup: &Lookup) -> Result<Box<dyn Release>> {
        Ok(Box::new(open(lookup.client, self, lookup.kept)?))
    }

    fn release_key(&self) -> Value {
        json!(self)
    }

    fn brings_packages(&self) -> bool {
        true
    }

    fn starter_keys(&self) -> Vec<StarterKey> {
        vec![
            StarterKey {
                name: "release",
                comment: "The SDK version, or \"latest\". It brings the runtime, collectives and tools.",
                value: json!(self.release),
                ..StarterKey::default()
            },
            StarterKey {
                name: "distro",
                comment: ubuntu::DISTRO_COMMENT,
                value: json!(self.distro),
                ..StarterKey::default()
            },
            StarterKey {
                name: "instance",
                value: json!(self.instance),
                ..StarterKey::default()
            },
        ]
    }
}

struct NeuronRelease {
    version: String,
    distro: String,
    snapshot: String,
    instance: Option<String>,
    entries: Vec<MapPackage>,
}

/// Takes a normalised table that has a `release`.
fn open(client: &Client, neuron: &Neuron, kept: Option<&LockedRelease>) -> Result<NeuronRelease> {
    let url = neuron.release_map.as_ref().unwrap_or(&FACTS.map);
    let read = || -> Result<Map> {
        let body = client.get(std::slice::from_ref(url))?;
        let body = body.ok_or_else(|| {
            with_hint(
                "it does not exist",
                "set `release_map` in [neuron] to its new URL",
            )
        })?;
        Ok(serde_json::from_str(&text::decode(&body)?)?)
    };
    let map = read().with_context(|| format!("cannot read AWS's release map, {url}"))?;

    let instance = neuron.instance.as_deref();
    let wanted = kept
        .map(|kept| kept.version.as_str())
        .or(neuron.release.as_deref());
    let sdk = map.find(wanted.unwrap_or(LATEST), instance)?;
    if neuron.release.as_deref() == Some(LATEST) {
        let latest = &map.find(LATEST, instance)?.neuron_version;
        if *latest != sdk.neuron_version {
            report::note(format_args!(
                "Keeping Neuron {}; `accel-repo lock --update` moves to {latest}",
                sdk.neuron_version
            ));
        }
    }
    let snapshot = (neuron.snapshot.as_deref()).or(kept.and_then(|kept| kept.snapshot.as_deref()));
    Ok(NeuronRelease {
        version: sdk.neuron_version.clone(),
        distro: ubuntu::codename(neuron.distro.as_deref())?,
        snapshot: ubuntu::snapshot(snapshot.unwrap_or(ubuntu::SNAPSHOT))?,
        instance: neuron.instance.clone(),
        entries: sdk.packages.clone(),
    })
}

impl MapRelease {
    fn numbers(&self) -> Vec<u32> {
        table::number(&self.neuron_version, "", "").unwrap_or_default()
    }

    fn runtimes(&self) -> impl Iterator<Item = &MapPackage> {
        self.packages
            .iter()
            .filter(|package| package.name == FACTS.runtime)
    }

    fn serves(&self, instance: Option<&str>) -> bool {
        self.runtimes().any(|runtime| runtime.serves(instance))
    }
}

impl Map {
    fn find(&self, wanted: &str, instance: Option<&str>) -> Result<&MapRelease> {
        let mut all: Vec<&MapRelease> = self.neuron_releases.iter().collect();
        all.sort_by_key(|sdk| sdk.numbers());
        let serving: Vec<&MapRelease> = all
            .iter()
            .copied()
            .filter(|sdk| sdk.serves(instance))
            .collect();
        let chips = instance.unwrap_or("current instances");
        let (Some(oldest), Some(newest)) = (serving.first(), serving.last()) else {
            let runtimes = all.iter().flat_map(|sdk| sdk.runtimes());
            let known: BTreeSet<_> = runtimes
                .flat_map(|runtime| &runtime.supported_instances)
                .collect();
            return Err(with_hint(
                format!("no Neuron release has a runtime for {chips}"),
                format!("`instance` is one of {}", text::quoted(known)),
            ));
        };
        if wanted == LATEST {
            let is_stated = |sdk: &&&MapRelease| {
                let mut stated = self
                    .latest_release
                    .iter()
                    .filter(|latest| latest.version == sdk.neuron_version);
                stated.any(|latest| instance.is_none_or(|wanted| latest.instance == wanted))
            };
            return Ok(serving.iter().rfind(is_stated).unwrap_or(newest));
        }
        match all.iter().find(|sdk| sdk.neuron_version == wanted) {
            Some(sdk) if sdk.serves(instance) => Ok(sdk),
            Some(_) => Err(with_hint(
                format!("Neuron {wanted} has no runtime for {chips}"),
                format!(
                    "the first release that has one is {}, and the last is {}",
                    oldest.neuron_version, newest.neuron_version
                ),
            )),
            None => {
                let numbers = table::number(wanted, "", "2.24.0")?;
                let place = all.partition_point(|sdk| sdk.numbers() < numbers);
                let near = all.iter().skip(place.saturating_sub(2)).take(4);
                Err(with_hint(
                    format!("AWS's release map has no Neuron {wanted}"),
                    format!(
                        "the nearest releases are {}",
                        text::quoted(near.map(|sdk| &sdk.neuron_version))
                    ),
                ))
            }
        }
    }
}

impl NeuronRelease {
    fn version_of(&self, name: &str) -> Option<&str> {
        let mut entries = self.entries.iter();
        let entry =
            entries.find(|entry| entry.name == name && entry.serves(self.instance.as_deref()))?;
        // The map also has `na` and `14.09.x`.
        let is_number = entry
            .version
            .chars()
            .all(|c| c.is_ascii_digit() || c == '.');
        is_number.then_some(&entry.version)
    }
}

impl Release for NeuronRelease {
    fn title(&self) -> String {
        format!("Neuron {} for {}", self.version, self.distro)
    }

    fn sources(&self) -> Vec<Implied> {
        let mut sources = sources(&self.distro);
        sources.extend(release::ubuntu_sources(&self.distro, &self.snapshot));
        sources
    }

    fn locked(&self) -> LockedRelease {
        LockedRelease {
            version: self.version.clone(),
            snapshot: Some(self.snapshot.clone()),
            ..LockedRelease::default()
        }
    }

    fn undeclared(&self, package: &str) -> Vec<String> {
        FACTS.undeclared.get(package).cloned().unwrap_or_default()
    }

    fn select(&self, _index: &dyn Index, selection: &mut Selection) -> Result<()> {
        let mut roots = std::mem::take(&mut selection.roots);
        let companions = (FACTS.companions.iter()).filter(|name| self.version_of(name).is_some());
        for name in companions.chain([&FACTS.runtime]).chain(&FACTS.system) {
            let is_named = (roots.iter().flat_map(|root| &root.alternatives))
                .any(|relation| relation.name == *name);
            if !is_named && !selection.excludes(name) {
                roots.push(Relation::any(name).into());
            }
        }
        for root in roots {
            match &root.alternatives[..] {
                // A version in the manifest overrides the release's.
                [only]
                    if only.constraint.is_none()
                        && let Some(version) = self.version_of(&only.name) =>
                {
                    selection.roots.extend(release::builds_of(only, version)?);
                }
                _ => selection.roots.push(root),
            }
        }
        Ok(())
    }

    fn wheels(&self) -> ReleaseWheels {
        let serves = |entry: &MapPackage| entry.serves(self.instance.as_deref());
        let mut versions: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for entry in &self.entries {
            // Instance lists are incomplete, so they only choose among entries of one name.
            let mut namesakes = self.entries.iter().filter(|other| other.name == entry.name);
            if serves(entry) || !namesakes.any(serves) {
                let name = entry.name.to_lowercase().replace(['_', '.'], "-");
                versions
                    .entry(name)
                    .or_default()
                    .push(entry.version.clone());
            }
        }
        ReleaseWheels {
            index: Some(FACTS.wheel_index.clone()),
            versions,
        }
    }
}
