//! What any vendor's release gives to the lock stage: sources, roots and wheel versions.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::apt::relation::{Constraint, Operator};
use crate::apt::{Dependency, Relation, Version};
use crate::model::LockedRelease;
use crate::model::manifest::AptSource;
use crate::report::{self, with_hint};
use crate::text;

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
    /// Its name in messages, such as `ROCm 7.2.2 for jammy`.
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

/// The `[release]` section of a vendor's table.
pub(in crate::sdk) fn facts<T: DeserializeOwned>(table: &str) -> T {
    #[derive(Deserialize)]
    struct Table<T> {
        release: T,
    }
    let table: Table<T> = toml::from_str(table).expect("the embedded tables are valid");
    table.release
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

/// The numbers of a release as people write it: `7.2`, `v7.2.2` or `rocm-7.2.2`.
pub(in crate::sdk) fn number(text: &str, vendor: &str, example: &str) -> Result<Vec<u32>> {
    let lower = text.trim().to_lowercase();
    let digits = lower
        .trim_start_matches(vendor)
        .trim_start_matches(['-', ' ', 'v']);
    let numbers: Option<Vec<u32>> = digits.split('.').map(|part| part.parse().ok()).collect();
    numbers
        .filter(|numbers| matches!(numbers.len(), 2 | 3))
        .ok_or_else(|| {
            with_hint(
                format!("`{text}` is not a release number"),
                format!("write two or three numbers, such as \"{example}\""),
            )
        })
}

pub(in crate::sdk) fn dotted(numbers: &[u32]) -> String {
    let parts: Vec<String> = numbers.iter().map(u32::to_string).collect();
    parts.join(".")
}

/// Refuses keys that mean nothing without a release.
pub(in crate::sdk) fn forbid(keys: &[(&str, &Option<String>)]) -> Result<()> {
    match keys.iter().find(|(_, value)| value.is_some()) {
        Some((key, _)) => Err(with_hint(
            format!("`{key}` has no effect without `release`"),
            format!("add `release`, or remove `{key}` to use only the listed sources"),
        )),
        None => Ok(()),
    }
}
