//! The lock file's format.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{distroless, write};
use crate::bundle::Contents;
use crate::manifest::targets::{self, is_default};
use crate::manifest::{Manifest, names};
use crate::report::with_hint;
use crate::wheel::pin::LockedWheel;

/// The newest format that this version reads, and the one that it writes.
pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    pub format: u32,
    /// The manifest that was locked. A rules_distroless lock has none.
    pub manifest: Option<Manifest>,
    /// Sorted by name, then arch.
    pub packages: Vec<LockedPackage>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wheels: Vec<LockedWheel>,
    /// The fingerprints first seen at each keyring URL for which none are pinned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<LockedRelease>,
    /// The `SCAN_VERSION` that found the packages' `contents`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scan: u32,
}

/// What the vendor's servers said of the manifest's release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LockedRelease {
    /// A number, even where the manifest says `latest`.
    pub version: String,
    /// The version of AMD's graphics repository.
    #[serde(skip_serializing_if = "is_default")]
    pub graphics: Option<String>,
    /// The time of the Ubuntu snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshot: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LockedPackage {
    pub name: String,
    /// The requested arch, even for an `Architecture: all` package.
    pub arch: String,
    pub version: String,
    pub urls: Vec<String>,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    /// The manifest or the vendor's release asks for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root: bool,
    /// The locked packages that satisfy its own `Depends` and `Pre-Depends`, sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends: Vec<String>,
    /// The manifest's prefix for this package, else its source's. No leading `./` or `/`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strip_prefix: String,
    /// Its source's prefix, where the manifest's differs, so that undoing that needs no network.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_prefix: Option<String>,
    /// Absent until the package is scanned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contents: Option<Contents>,
}

impl Lock {
    /// Reads and validates our format, or rules_distroless's version 1.
    /// `None` if the file is missing, blank or `{}`.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        if matches!(path.try_exists(), Ok(false)) {
            return Ok(None);
        }
        Self::parse(&crate::text::read(path)?)
            .with_context(|| format!("cannot use the lock {}", path.display()))
    }

    /// Like [`Lock::load`], for a command that cannot work without one.
    pub fn require(path: &Path) -> Result<Self> {
        Self::load(path)?.ok_or_else(|| {
            with_hint(
                format!("the lock {} is missing or empty", path.display()),
                "`accel-repo lock` writes it",
            )
        })
    }

    /// Like [`Lock::load`], for text already in memory.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        if has_conflict_markers(text) {
            return Err(with_hint(
                "it has merge-conflict markers",
                "lock again, which repairs it and keeps the pins of both sides",
            ));
        }
        let mut lock = Self::parse_unchecked(text)?;
        if let Some(lock) = &mut lock {
            lock.sort();
            lock.validate()
                .map_err(|error| damaged(format!("{error:#}")))?;
        }
        Ok(lock)
    }

    pub(super) fn parse_unchecked(text: &str) -> Result<Option<Self>> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let top: BTreeMap<String, Value> = serde_json::from_str(text).map_err(damaged)?;
        let number = |key: &str| top.get(key).and_then(Value::as_u64);
        match (number("format"), number("version")) {
            _ if top.is_empty() => Ok(None),
            (Some(format), _) if format > FORMAT.into() => Err(TooNew(format).into()),
            (Some(1..), _) => serde_json::from_str(text).map(Some).map_err(damaged),
            (None, Some(1)) => distroless::version_1(text).map(Some).map_err(damaged),
            (None, Some(2)) => Err(with_hint(
                "it is a rules_distroless version 2 lock",
                "convert it with `accel-repo import`",
            )),
            _ => Err(damaged("it has no `format` number")),
        }
    }

    /// Replaces the file in one step, unless it already says the same.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.validate().context("cannot record what was resolved")?;
        let text = write::json(&serde_json::to_value(self)?);
        if crate::text::read(path).is_ok_and(|old| old == text) {
            return Ok(());
        }
        write::replace(path, text.as_bytes())
    }

    pub fn package(&self, name: &str, arch: &str) -> Option<&LockedPackage> {
        (self.packages.iter()).find(|it| it.name == name && it.arch == arch)
    }

    /// The names of its packages and wheels, some perhaps repeated.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let packages = self.packages.iter().map(|it| it.name.as_str());
        packages.chain(self.wheels.iter().map(|it| it.name.as_str()))
    }

    /// Whether it knows the libraries of everything in it.
    pub fn is_scanned(&self) -> bool {
        self.packages.iter().all(|it| it.contents.is_some())
    }

    /// Makes it the lock of a manifest that asks for these same packages.
    pub fn adopt(&mut self, manifest: &Manifest) {
        for package in &mut self.packages {
            let source = package.source_prefix.take();
            let source = source.unwrap_or_else(|| package.strip_prefix.clone());
            let own = manifest
                .package
                .get(&package.name)
                .and_then(|it| it.strip_prefix.clone());
            let misses = |contents: &Contents| contents.lie_outside(&source);
            let fitting = (!package.contents.as_ref().is_some_and(misses)).then(|| source.clone());
            package.strip_prefix = own.or(fitting).unwrap_or_default();
            package.source_prefix = (package.strip_prefix != source).then_some(source);
        }
        self.manifest = Some(manifest.clone());
    }

    pub(super) fn sort(&mut self) {
        self.packages.sort_by(|a, b| a.key().cmp(&b.key()));
    }

    fn validate(&self) -> Result<()> {
        self.manifest.iter().try_for_each(targets::validate)?;
        for package in &self.packages {
            (package.validate()).with_context(|| format!("package `{}`", package.name))?;
        }
        for wheel in &self.wheels {
            (wheel.validate())
                .and_then(|()| {
                    validate_pin(&wheel.name, &wheel.version, &wheel.urls, &wheel.sha256)
                })
                .with_context(|| format!("wheel `{}`", wheel.name))?;
        }
        let twice = (self.packages.windows(2)).find(|pair| pair[0].key() == pair[1].key());
        if let Some([package, _]) = twice {
            bail!("it has `{}` twice for {}", package.name, package.arch);
        }
        Ok(())
    }
}

impl LockedPackage {
    /// What no two packages of a lock share.
    pub fn key(&self) -> (&str, &str) {
        (&self.name, &self.arch)
    }

    pub(super) fn validate(&self) -> Result<()> {
        validate_pin(&self.name, &self.version, &self.urls, &self.sha256)?;
        names::check_arch(&self.arch)?;
        names::prefix(&self.strip_prefix)?;
        (self.depends.iter()).try_for_each(|name| names::check_package(name))
    }
}

fn validate_pin(name: &str, version: &str, urls: &[String], sha256: &str) -> Result<()> {
    names::check_package(name)?;
    names::check_version(version)?;
    names::check_sha256(sha256)?;
    ensure!(!urls.is_empty(), "it has no URL");
    urls.iter().try_for_each(|url| names::check_url(url))
}

pub(super) fn has_conflict_markers(text: &str) -> bool {
    let is_marker = |line: &str| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>");
    text.lines().any(is_marker)
}

fn damaged(cause: impl std::fmt::Display) -> anyhow::Error {
    with_hint(
        format!("it is damaged: {cause}"),
        "restore it from version control, or empty it and lock again; if a later rules_accel wrote it, upgrade",
    )
}

/// The format of a lock that a later version wrote.
#[derive(Debug)]
pub(super) struct TooNew(u64);

impl std::fmt::Display for TooNew {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let problem = format!(
            "it has format {}, and this version reads up to format {FORMAT}",
            self.0
        );
        write!(f, "{}", with_hint(problem, "upgrade rules_accel"))
    }
}

impl std::error::Error for TooNew {}
