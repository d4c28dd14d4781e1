//! The lock: what a manifest was resolved to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::targets;
use super::{Artifact, Contents, Kind, Manifest, WheelFile, is_default};
use crate::file;
use crate::report::{ErrorKind, Problem, with_hint};

mod distroless;
mod format;
mod fresh;
mod text;
mod validity;

use format::{FORMAT, LockFile};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lock {
    /// The manifest that was locked. A rules_distroless lock has none.
    pub manifest: Option<Manifest>,
    /// Sorted by [`Artifact::key`].
    pub artifacts: Vec<Artifact>,
    /// The fingerprints first seen at each keyring URL for which none are pinned.
    pub keys: BTreeMap<String, Vec<String>>,
    pub release: Option<LockedRelease>,
    /// The identity of the scan that found the artifacts' contents; 0 if there was none.
    pub scan: u32,
    /// By arch, the debs that are roots or the compiler. The manifest does not name the roots that a
    /// release implies, so only this list shows that one was deleted. Old locks: it is empty in the first release's.
    pub roots: BTreeMap<String, BTreeSet<String>>,
    /// The manifest's roots that are met under another name, as a virtual package is.
    pub indirect_roots: BTreeSet<String>,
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
            lock.check_forms()?;
            if let Some(repeat) = validity::repeated_entry(&lock.artifacts) {
                let hint = "lock again, which repairs it";
                return Err(with_hint(format!("it is damaged: {repeat}"), hint));
            }
        }
        Ok(lock)
    }

    /// Like [`Lock::parse`], but neither sorts nor validates.
    pub fn parse_unchecked(text: &str) -> Result<Option<Self>> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let top: BTreeMap<String, Value> = serde_json::from_str(text).map_err(damaged)?;
        let number = |key: &str| top.get(key).and_then(Value::as_u64);
        match (number("format"), number("version")) {
            _ if top.is_empty() => Ok(None),
            (Some(format), _) if format > FORMAT.into() => Err(too_new(format)),
            (Some(1..), _) => serde_json::from_str::<LockFile>(text)
                .map(|file| Some(file.into()))
                .map_err(damaged),
            (None, Some(1)) => distroless::version_1(text).map(Some).map_err(damaged),
            (None, Some(2)) => Err(with_hint(
                "it is a rules_distroless version 2 lock",
                "convert it with `accel-repo import`",
            )),
            _ => Err(damaged("it has no `format` number")),
        }
    }

    /// Replaces the file in one step, unless it already says the same. Refuses an invalid lock.
    pub fn save(&self, path: &Path) -> Result<()> {
        match self.defect() {
            Some(defect) => Err(anyhow!(defect).context("cannot record what was resolved")),
            None => self.save_incomplete(path),
        }
    }

    /// Like [`Lock::save`], for pins that the next `lock` will complete.
    pub fn save_incomplete(&self, path: &Path) -> Result<()> {
        self.validate().context("cannot record what was resolved")?;
        let text = text::json(&serde_json::to_value(LockFile::from(self))?);
        if crate::text::read(path).is_ok_and(|old| old == text) && encoding_fault(path).is_none() {
            return Ok(());
        }
        file::replace(path, text.as_bytes())
    }

    pub fn debs(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts
            .iter()
            .filter(|artifact| artifact.kind == Kind::Deb)
    }

    pub fn wheels(&self) -> impl Iterator<Item = (&Artifact, &WheelFile)> {
        (self.artifacts.iter()).filter_map(|artifact| Some((artifact, artifact.wheel()?)))
    }

    /// The artifacts that a runtime is made from.
    pub fn suppliers(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts
            .iter()
            .filter(|artifact| artifact.supplies_runtime())
    }

    /// The artifact of that name and arch, unless it is a wheel.
    pub fn package(&self, name: &str, arch: &str) -> Option<&Artifact> {
        let place = self
            .artifacts
            .binary_search_by_key(&(name, "", arch), Artifact::key);
        Some(&self.artifacts[place.ok()?])
    }

    /// The artifacts' names, some perhaps repeated.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.artifacts.iter().map(|artifact| artifact.name.as_str())
    }

    /// Whether it knows the libraries of everything that supplies the runtime.
    pub fn is_scanned(&self) -> bool {
        self.suppliers().all(|artifact| artifact.contents.is_some())
    }

    /// Records a manifest that asks for these same artifacts, and applies its prefixes.
    pub fn set_manifest(&mut self, manifest: &Manifest) {
        for artifact in &mut self.artifacts {
            let source = artifact.source_prefix.take();
            let source = source.unwrap_or_else(|| artifact.strip_prefix.clone());
            let table = manifest.package.get(artifact.table_name());
            let archive = manifest
                .archive(&artifact.name, &artifact.arch)
                .map(|table| table.strip_prefix.clone());
            let own = table
                .and_then(|table| table.strip_prefix.clone())
                .or(archive);
            // A source's prefix does not apply to a package that installs elsewhere.
            let is_elsewhere = |contents: &Contents| contents.is_all_outside(&source);
            let inherited =
                (!artifact.contents.as_ref().is_some_and(is_elsewhere)).then(|| source.clone());
            artifact.strip_prefix = own.or(inherited).unwrap_or_default();
            artifact.source_prefix = (artifact.strip_prefix != source).then_some(source);
        }
        self.manifest = Some(manifest.clone());
    }

    pub fn sort(&mut self) {
        self.artifacts.sort_by(|a, b| a.key().cmp(&b.key()));
    }

    /// Checks the form of all that becomes a path, a label or a download.
    pub fn check_forms(&self) -> Result<()> {
        (self.validate()).map_err(|error| damaged(format!("{error:#}")))
    }

    fn validate(&self) -> Result<()> {
        self.manifest.iter().try_for_each(targets::validate)?;
        for artifact in &self.artifacts {
            let noun = artifact.wheel().map_or("package", |_| "wheel");
            (artifact.validate()).with_context(|| format!("{noun} `{}`", artifact.name))?;
        }
        Ok(())
    }
}

/// Why Bazel cannot read a lock file that we can, if it cannot.
pub fn encoding_fault(path: &Path) -> Option<String> {
    let (encoding, _) = Encoding::for_bom(&crate::limits::FILE_SIZE.read(path).ok()?)?;
    (encoding != UTF_8).then(|| "it is saved as UTF-16, which Bazel cannot read".to_owned())
}

pub fn has_conflict_markers(text: &str) -> bool {
    let is_marker = |line: &str| line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>");
    text.lines().any(is_marker)
}

fn damaged(cause: impl std::fmt::Display) -> anyhow::Error {
    with_hint(
        format!("it is damaged: {cause}"),
        "restore it from version control, or empty it and lock again; if a later rules_accel wrote it, upgrade",
    )
}

fn too_new(format: u64) -> anyhow::Error {
    let message = format!("it has format {format}, and this version reads up to format {FORMAT}");
    Problem::new(message, "upgrade rules_accel")
        .with_kind(ErrorKind::NewerFormat)
        .into()
}
