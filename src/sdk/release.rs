//! What any vendor's release gives to the lock stage: sources, roots and wheel versions.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::ubuntu::{self, SNAPSHOTS};
use crate::apt::relation::{Constraint, Operator};
use crate::apt::{Dependency, Relation, Version};
use crate::model::LockedRelease;
use crate::model::Manifest;
use crate::model::manifest::AptSource;
use crate::model::manifest::SdkTable;
use crate::net::Client;
use crate::report::{self, with_hint};
use crate::text;

/// What the lock stage asks of an SDK's table in the manifest.
pub trait Sdk {
    /// Finds the release that the table names. It is called only if there is one.
    fn open(&self, lookup: &Lookup) -> Result<Box<dyn Release>>;
    /// The values that name the release. While they stay, so does what the lock recorded of it.
    fn release_key(&self) -> Value;
    /// The further values that decide which of the release's packages are pinned.
    fn selection_key(&self) -> Value {
        Value::Null
    }
    /// Whether a release brings packages that the manifest does not list.
    fn brings_packages(&self) -> bool {
        false
    }
    /// The table's keys for a new manifest.
    fn starter_keys(&self) -> Vec<StarterKey>;
}

/// What an SDK may use to find a release.
pub struct Lookup<'a> {
    pub client: &'a Client,
    /// The manifest's `[[source]]` tables.
    pub sources: &'a [AptSource],
    /// What the last lock recorded, if the release is to stay as it was.
    pub kept: Option<&'a LockedRelease>,
    /// Whether any mirror has a source's release file.
    pub exists: &'a dyn Fn(&AptSource) -> Result<bool>,
}

/// A key of an SDK's table, as a new manifest shows it.
#[derive(Default)]
pub struct StarterKey {
    pub name: &'static str,
    pub comment: &'static str,
    /// Null or an empty list if the key is not set.
    pub value: Value,
    /// TOML to show in a comment if the key is not set. Empty leaves the key out.
    pub example: &'static str,
}

pub fn sdk_of(manifest: &Manifest) -> Option<&dyn Sdk> {
    Some(match manifest.sdk()? {
        SdkTable::Rocm(table) => table,
        SdkTable::Neuron(table) => table,
    })
}

/// A source that a release implies, under the name by which a manifest overrides it.
#[derive(Debug, Clone)]
pub struct Implied {
    pub name: String,
    pub source: AptSource,
    /// Existing locks may have recorded its key on first use, and go on trusting that key.
    pub yields_to_recorded_key: bool,
}

/// The packages on offer for one arch.
pub trait Index {
    /// Sorted.
    fn names(&self) -> Vec<&str>;
    /// The versions of a package, the preferred one first.
    fn versions(&self, name: &str) -> Result<Vec<Version>>;
    fn depends(&self, name: &str, version: &Version) -> Result<Vec<Dependency>>;
}

/// What to ask the solver for.
#[derive(Debug, Default)]
pub struct Selection {
    pub roots: Vec<Dependency>,
    /// Packages to lock that are not roots of the runtime.
    pub also: Vec<String>,
    pub exclude: Vec<String>,
    /// The only versions that may be taken of these packages, whatever brings them in.
    pub only_versions: BTreeMap<String, Vec<Version>>,
}

impl Selection {
    pub fn excludes(&self, name: &str) -> bool {
        let mut patterns = self
            .exclude
            .iter()
            .flat_map(|text| glob::Pattern::new(text));
        patterns.any(|pattern| pattern.matches(name))
    }
}

/// What a release says of wheels.
#[derive(Debug, Clone, Default)]
pub struct ReleaseWheels {
    pub index: Option<String>,
    /// Upstream versions by normalised name. A release may list several.
    pub versions: BTreeMap<String, Vec<String>>,
}

/// One release of one SDK.
pub trait Release {
    /// The release's name in messages, such as `ROCm 7.2.2 for jammy`.
    fn title(&self) -> String;
    fn sources(&self) -> Vec<Implied>;
    /// What the lock must remember, to find the same release again.
    fn locked(&self) -> LockedRelease;
    /// Turns the manifest's own roots and exclusions into those of the release.
    fn select(&self, _index: &dyn Index, _selection: &mut Selection) -> Result<()> {
        Ok(())
    }
    /// What a package needs and does not declare. Each entry has the names that it may go by, with `|` between.
    fn undeclared(&self, _package: &str) -> Vec<String> {
        Vec::new()
    }
    /// What a manifest should list to get a package's libraries. `None` if it should not ask for it.
    fn root_for(&self, package: &str) -> Option<String> {
        Some(package.into())
    }
    /// What is known of a library that the release lacks.
    fn why_absent(&self, _soname: &str) -> Option<&'static str> {
        None
    }
    fn wheels(&self) -> ReleaseWheels {
        ReleaseWheels::default()
    }
}

/// A table's sources, with each `{placeholder}` filled in.
pub(in crate::sdk) fn fill(
    templates: &BTreeMap<String, AptSource>,
    values: &[(&str, &str)],
) -> Vec<Implied> {
    let implied = templates.iter().map(|(name, template)| {
        let mut source = template.clone();
        source.components = vec!["main".into()];
        let texts = source.urls.iter_mut().chain(&mut source.strip_prefix);
        for text in texts.chain([&mut source.suite]) {
            for (placeholder, value) in values {
                *text = text.replace(&format!("{{{placeholder}}}"), value);
            }
        }
        let name = name.clone();
        Implied {
            name,
            source,
            yields_to_recorded_key: false,
        }
    });
    implied.collect()
}

/// Every source of a manifest: the implied ones with their overrides, then its own.
/// `recorded` holds the last lock's fingerprints, by keyring URL.
pub fn sources(
    mut implied: Vec<Implied>,
    tables: &[AptSource],
    recorded: &BTreeMap<String, Vec<String>>,
) -> Result<Vec<AptSource>> {
    for Implied { source, .. } in implied
        .iter_mut()
        .filter(|known| known.yields_to_recorded_key)
    {
        if let Some(keys) = source.keyring.as_ref().and_then(|url| recorded.get(url)) {
            let published = std::mem::take(&mut source.fingerprints);
            if !published.is_empty() && !keys.iter().any(|key| published.contains(key)) {
                report::warn_once(format!(
                    "the lock has recorded the key {}, but the published key is {}; delete `keys` from the lock to trust only that one",
                    keys.join(" and "),
                    published.join(" and ")
                ));
            }
        }
    }
    for table in tables {
        let Some(name) = &table.overrides else {
            continue;
        };
        if !implied.iter().any(|known| known.name == *name) {
            implied.dedup_by(|a, b| a.name == b.name);
            let names = text::quoted(implied.iter().map(|known| &known.name));
            return Err(with_hint(
                format!("a [[source]] overrides `{name}`, which this release does not have"),
                format!("its sources are {names}"),
            ));
        }
        for known in implied.iter_mut().filter(|known| known.name == *name) {
            known.source.apply(table);
        }
    }
    let own = tables
        .iter()
        .filter(|table| table.overrides.is_none())
        .cloned();
    let mut all: Vec<AptSource> = implied
        .into_iter()
        .map(|known| known.source)
        .chain(own)
        .collect();
    all.dedup();
    Ok(all)
}

/// Asks for any build of one upstream version of a package.
pub(in crate::sdk) fn builds_of(relation: &Relation, upstream: &str) -> Result<[Dependency; 2]> {
    // In Debian's order `~` sorts before the end of a version, and `+` after any revision.
    let bound = |operator, suffix: &str| -> Result<Dependency> {
        let version: Version = format!("{upstream}{suffix}").parse()?;
        let constraint = Some(Constraint { operator, version });
        Ok(Relation {
            constraint,
            ..relation.clone()
        }
        .into())
    };
    Ok([bound(Operator::AtLeast, "~")?, bound(Operator::Less, "+")?])
}

/// The release with its updates, as they were at that time.
pub(super) fn ubuntu_sources(codename: &str, snapshot: &str) -> [Implied; 3] {
    ["", "-updates", "-security"].map(|pocket| Implied {
        yields_to_recorded_key: false,
        name: "ubuntu".into(),
        source: AptSource {
            urls: vec![format!("{SNAPSHOTS}{snapshot}")],
            suite: format!("{codename}{pocket}"),
            components: vec!["main".into(), "universe".into()],
            keyring: Some(ubuntu::KEYRING_NAME.into()),
            check_valid_until: Some(false),
            ..AptSource::default()
        },
    })
}
