//! Opens a manifest's sources, and solves its packages in them.

mod pins;
mod solver;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;

use super::progress::Bar;
use super::sources::{self, Keys};
use super::undeclared::ForCompiler;
use super::{Stage, review};
use crate::model::Artifact;
use crate::model::manifest::{AptSource, SDK_TABLES};
use crate::net::Download;
use crate::report::{self, ErrorKind, is_kind, with_hint};
use crate::repository::{self, AptCatalog, FailedSource};
use crate::sdk;
use crate::sdk::release::{self, Release, Sdk};
use solver::Solver;

/// Why a pin moved, by its package's name and arch.
pub type Causes = BTreeMap<(String, String), String>;

/// One mirror of one source.
#[derive(Debug, Clone)]
pub struct MirrorId {
    source: usize,
    number: usize,
    pub shown: String,
}

#[derive(Default)]
pub struct Solution {
    pub packages: Vec<Artifact>,
    pub keys: Keys,
    pub notes: Notes,
}

/// What solving learnt that the lock does not record.
#[derive(Default)]
pub struct Notes {
    pub causes: Causes,
    /// By a package's first URL, the mirror whose index listed it, where its source has another.
    pub listed_by: HashMap<String, MirrorId>,
}

/// Reads no index from the mirrors in `avoided`.
pub fn resolve(
    stage: &Stage,
    release: Option<&dyn Release>,
    avoided: &[MirrorId],
    for_compiler: &ForCompiler,
) -> Result<Solution> {
    let manifest = stage.manifest;
    let brings_packages =
        release.is_some() && sdk::release::sdk_of(manifest).is_some_and(Sdk::brings_packages);
    if manifest.packages.is_empty() && !brings_packages && !manifest.asks_for_compiler() {
        return Ok(Default::default());
    }
    let offered = open(stage, release, avoided)?;
    let (mut packages, mut notes) = (Vec::new(), Notes::default());
    for arch in &manifest.arches {
        let more = for_compiler.get(arch).cloned().unwrap_or_default();
        packages.extend(offered.solve(stage, release, arch, more, &mut notes)?);
    }
    find_sha256_hashes(stage, &mut packages)?;
    review::warn_of_unknown_names(manifest, &offered.catalog, &packages);
    Ok(Solution {
        packages,
        keys: offered.keys,
        notes,
    })
}

/// A manifest's sources with their indexes, in which any number of package lists can be solved.
pub struct Offered {
    pub catalog: AptCatalog,
    /// `tables` and `sources` are the same list, before and after opening.
    pub tables: Vec<AptSource>,
    sources: Vec<repository::Repository>,
    keys: Keys,
}

pub fn open(stage: &Stage, release: Option<&dyn Release>, avoided: &[MirrorId]) -> Result<Offered> {
    let manifest = stage.manifest;
    let implied = release.map(|release| release.sources()).unwrap_or_default();
    let tables = release::sources(implied, &manifest.sources, &stage.previous.lock.keys)?;
    if tables.is_empty() {
        return Err(with_hint(
            "the manifest lists packages, but no source to take them from",
            format!("add a [[source]], or a `release` in {SDK_TABLES}"),
        ));
    }
    let (mut sources, keys) = sources::open(
        stage.client,
        &tables,
        stage.folder,
        &stage.previous.lock.keys,
    )?;
    for mirror in avoided {
        sources[mirror.source].avoided.push(mirror.number);
    }
    let catalog = AptCatalog::load(stage.client, &sources, &manifest.arches).map_err(|error| {
        // A release's own repository is the first source.
        let is_first = matches!(error.downcast_ref(), Some(FailedSource { place: 0, .. }));
        let Some(release) = release.filter(|_| is_first && is_kind(&error, ErrorKind::NotFound))
        else {
            return error;
        };
        let hint = "check `release` and `distro`; if the repository has moved, \
            give its `urls` in a [[source]] with `overrides`";
        with_hint(
            format!("cannot find {}\n  {error:#}", release.title()),
            hint,
        )
    })?;
    Ok(Offered {
        catalog,
        tables,
        sources,
        keys,
    })
}

impl Offered {
    /// `for_compiler` are further packages to lock for the build only.
    pub fn solve(
        &self,
        stage: &Stage,
        release: Option<&dyn Release>,
        arch: &str,
        for_compiler: BTreeSet<String>,
        notes: &mut Notes,
    ) -> Result<Vec<Artifact>> {
        let Self {
            catalog,
            tables,
            sources,
            ..
        } = self;
        Solver {
            stage,
            catalog,
            tables,
            sources,
            arch,
        }
        .solve(release, for_compiler, notes)
    }
}

/// Bazel and the cache need a SHA-256, so a package whose index has only a SHA-512 is downloaded.
pub fn find_sha256_hashes(stage: &Stage, packages: &mut [Artifact]) -> Result<()> {
    let mut unhashed: Vec<&mut Artifact> = packages
        .iter_mut()
        .filter(|package| package.sha256.is_empty())
        .collect();
    if unhashed.is_empty() {
        return Ok(());
    }
    let count = crate::text::count(unhashed.len(), "package");
    report::note(format_args!(
        "Downloading {count} for which the index gives no SHA-256"
    ));
    let downloads: Vec<Download> = (unhashed.iter())
        .map(|package| Download {
            sha256: None,
            sha512: package.sha512.clone(),
            ..package.download()
        })
        .collect();
    let hashes = (stage.client).download_all(&downloads, &Bar::new(&downloads), |_, file| {
        Ok(file.sha256.clone())
    })?;
    for (package, sha256) in unhashed.iter_mut().zip(hashes) {
        package.sha256 = sha256;
    }
    Ok(())
}
