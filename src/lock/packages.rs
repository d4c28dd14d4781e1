//! Solves the manifest's packages, keeping the last lock's pins.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};

use super::progress::Bar;
use super::sources::{self, Keys, is_under};
use super::undeclared::{self, ForCompiler};
use super::{Stage, Update, review};
use crate::apt::relation::parse_list;
use crate::apt::release::Checksum;
use crate::apt::{Dependency, Relation, Version};
use crate::hip::packages::CompilerPackages;
use crate::model::Artifact;
use crate::model::Role;
use crate::model::manifest::{AptSource, SDK_TABLES};
use crate::net::Download;
use crate::report::{self, ErrorKind, is_kind, with_hint};
use crate::repository::{self, AptCatalog, FailedSource, Request};
use crate::sdk::release::{self, Index, Release, Selection};
use crate::sdk::{self, release::Sdk};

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
match (release, error.downcast_ref()) {
(Some(release), Some(FailedSource { place: 0, .. })) if is_kind(&error, ErrorKind::NotFound) => with_hint(
                format!("cannot find {}\n  {error:#}", release.title()),
                "check `release` and `distro`; if the repository has moved, give its `urls` in a [[source]] with `overrides`",
            ),
            _ => error,
        }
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

/// The work for one arch.
struct Solver<'a> {
    stage: &'a Stage<'a>,
    catalog: &'a AptCatalog,
    tables: &'a [AptSource],
    sources: &'a [repository::Repository],
    arch: &'a str,
}

impl Index for Solver<'_> {
    fn names(&self) -> Vec<&str> {
        self.catalog.names(self.arch)
    }

    fn versions(&self, name: &str) -> Result<Vec<Version>> {
        self.catalog.versions(self.arch, name)
    }

    fn depends(&self, name: &str, version: &Version) -> Result<Vec<Dependency>> {
        self.catalog.depends(self.arch, name, version)
    }
}

impl Solver<'_> {
    /// Solves again for as long as a solution turns out to need packages that nothing declares.
    fn solve(
        &self,
        release: Option<&dyn Release>,
        mut for_compiler: BTreeSet<String>,
        notes: &mut Notes,
    ) -> Result<Vec<Artifact>> {
        let exclusions = Selection {
            exclude: self.stage.manifest.exclude.clone(),
            ..Selection::default()
        };
        let is_offered = |name: &str| self.versions(name).is_ok_and(|all| !all.is_empty());
        let mut more = BTreeSet::new();
        if self.stage.manifest.asks_for_simulator() {
            let roots = self.roots_in(
                release,
                std::slice::from_ref(&sdk::device().simulator.package),
            )?;
            let names = roots
                .into_iter()
                .flat_map(|root| root.alternatives)
                .map(|relation| relation.name);
            more.extend(names.filter(|name| is_offered(name)));
        }
        loop {
            let mut solved = self.solve_with(release, &more, &for_compiler, notes)?;
            let mut is_whole = true;
            let names: BTreeSet<String> =
                solved.iter().map(|package| package.name.clone()).collect();
            for package in &mut solved {
                for entry in release.map_or(Vec::new(), |release| release.undeclared(&package.name))
                {
                    let needed = entry
                        .split('|')
                        .map(str::trim)
                        .find(|name| is_offered(name));
                    match needed.filter(|name| !exclusions.excludes(name)) {
                        Some(name) if names.contains(name) => package.depends.push(name.into()),
                        Some(name) => is_whole &= !more.insert(name.to_owned()),
                        None => {}
                    }
                }
                package.depends.sort();
                package.depends.dedup();
            }
            if self.stage.manifest.asks_for_compiler() {
                for name in undeclared::of_last_lock(&self.stage.previous.lock, self.arch, &solved)
                {
                    if !names.contains(&name) && is_offered(&name) && !exclusions.excludes(&name) {
                        is_whole &= !for_compiler.insert(name);
                    }
                }
            }
            if is_whole {
                return Ok(solved);
            }
        }
    }

    /// The roots that a release makes of some packages' names.
    fn roots_in(&self, release: Option<&dyn Release>, names: &[String]) -> Result<Vec<Dependency>> {
        let mut selection = Selection {
            roots: names
                .iter()
                .map(|name| Relation::any(name).into())
                .collect(),
            ..Selection::default()
        };
        release.map_or(Ok(()), |release| release.select(self, &mut selection))?;
        Ok(selection.roots)
    }

    /// `more` and `for_compiler` are packages to lock that are not roots.
    fn solve_with(
        &self,
        release: Option<&dyn Release>,
        more: &BTreeSet<String>,
        for_compiler: &BTreeSet<String>,
        notes: &mut Notes,
    ) -> Result<Vec<Artifact>> {
        let mut selection = Selection {
            exclude: self.stage.manifest.exclude.clone(),
            ..Selection::default()
        };
        for root in &self.stage.manifest.packages {
            selection
                .roots
                .extend(root.parse::<Dependency>()?.for_arch(self.arch));
        }
        if let Some(release) = release {
            (release.select(self, &mut selection))
                .with_context(|| format!("cannot lock {} on {}", release.title(), self.arch))?;
        }
        selection.also.extend(more.iter().cloned());
        let mut request = Request {
            arch: self.arch.into(),
            roots: selection.roots.clone(),
            exclude: selection.exclude,
            only_versions: selection.only_versions,
            ..Request::default()
        };
        request
            .roots
            .extend(selection.also.iter().map(|name| Relation::any(name).into()));
        let compiler = self.add_compiler(release, &mut request)?;
        (request.roots).extend(for_compiler.iter().map(|name| Relation::any(name).into()));
        let for_compiler = (compiler.iter().flat_map(|(_, names)| names)).chain(for_compiler);
        let mut unasked: HashSet<&String> = selection.also.iter().chain(for_compiler).collect();
        for relation in selection.roots.iter().flat_map(|root| &root.alternatives) {
            unasked.remove(&relation.name);
        }
        let mut solved = Vec::new();
        for mut package in self.solve_with_pins(request)? {
            package.root &= !unasked.contains(&package.name);
            if let Some(cause) = self.cause(&package)? {
                notes
                    .causes
                    .insert((package.name.clone(), self.arch.into()), cause);
            }
            if let Some((number, shown)) = self.catalog.replaceable_mirror(package.source) {
                let (source, shown) = (package.source, shown.to_owned());
                notes.listed_by.insert(
                    package.urls[0].clone(),
                    MirrorId {
                        source,
                        number,
                        shown,
                    },
                );
            }
            solved.push(self.record(package));
        }
        if let Some((kind, names)) = &compiler {
            kind.mark(&mut solved, names, &selection.also);
        }
        Ok(solved)
    }

    /// Asks for the device compiler too, if the manifest does. Returns its kind and the names asked for.
    fn add_compiler(
        &self,
        release: Option<&dyn Release>,
        request: &mut Request,
    ) -> Result<Option<(&'static CompilerPackages, Vec<String>)>> {
        if !self.stage.manifest.asks_for_compiler() {
            return Ok(None);
        }
        let offered = self.names();
        let kind = CompilerPackages::find(&offered)
            .with_context(|| format!("cannot lock the compiler on {}", self.arch))?;
        let roots = self.roots_in(release, &kind.asked)?;
        let without = self.solve_with_pins(request.clone())?.into_iter();
        let without = without.map(|package| package.name).collect();
        request.exclude.extend(kind.exclusions(&offered, &without));
        let relations = roots.iter().flat_map(|root| &root.alternatives);
        let names = relations.map(|relation| relation.name.clone()).collect();
        request.roots.extend(roots);
        Ok(Some((kind, names)))
    }

    fn solve_with_pins(&self, mut request: Request) -> Result<Vec<repository::Package>> {
        let updates = self.updates(&request)?;
        request.pins = self.pins()?;
        request.extra = self.stand_ins();
        let mut causes = HashMap::new();
        if !updates.is_empty() {
            // As roots the updates make other pins give way, but they must not stay roots.
            let mut forcing = request.clone();
            forcing.roots.extend(updates);
            request.pins.clear();
            for package in self.catalog.solve(&forcing)? {
                causes.extend(package.cause.map(|cause| (package.name.clone(), cause)));
                request.pins.insert(package.name, package.version);
            }
            (request.extra)
                .retain(|package| request.pins.get(&package.name) == Some(&package.version));
        }
        let mut solved = self.catalog.solve(&request)?;
        for package in &mut solved {
            package.cause = package.cause.take().or(causes.remove(&package.name));
        }
        Ok(solved)
    }

    /// Why a package changed although nobody asked it to, where that is worth saying.
    fn cause(&self, package: &repository::Package) -> Result<Option<String>> {
        let (name, update) = (&package.name, self.stage.update);
        let is_selective = matches!(update, Update::Only(_));
        Ok(match self.old(name) {
            _ if update.moves(name) => None,
            None => package.cause.clone().filter(|_| is_selective),
            Some(old) if old.version == package.version.as_str() => None,
            // After a change of release or source, this would be said of every package.
            Some(old)
                if package.cause.is_none() && (is_selective || self.stage.previous.is_merged()) =>
            {
                let listed = self.catalog.versions(self.arch, name)?;
                (!listed.iter().any(|version| version.as_str() == old.version))
                    .then(|| format!("`{name}` {} is no longer in its index", old.version))
            }
            Some(_) => package.cause.clone(),
        })
    }

    /// The packages that `--update` names, at the versions that a first lock would give them.
    fn updates(&self, unpinned: &Request) -> Result<Vec<Dependency>> {
        if !matches!(self.stage.update, Update::Only(_)) {
            return Ok(Vec::new());
        }
        let mut fresh = self.catalog.solve(unpinned)?;
        fresh.retain(|package| {
            self.stage.update.moves(&package.name) && self.old(&package.name).is_some()
        });
        Ok((fresh.into_iter())
            .map(|package| Relation::exactly(package.name, package.version).into())
            .collect())
    }

    fn old(&self, name: &str) -> Option<&Artifact> {
        self.stage.previous.lock.package(name, self.arch)
    }

    /// The entries of the last lock that `--update` leaves alone, and that no merge has mixed.
    fn kept(&self) -> impl Iterator<Item = &Artifact> {
        let all = self.stage.previous.lock.debs();
        all.filter(|pin| pin.arch == self.arch && !self.stage.update.moves(&pin.name))
            .filter(|pin| self.stage.previous.salvaged_for(&pin.name).is_none())
    }

    fn pins(&self) -> Result<BTreeMap<String, Version>> {
        let previous = self.stage.previous;
        let mut pins = BTreeMap::new();
        for pin in self.kept() {
            pins.insert(pin.name.clone(), pin.version.parse()?);
        }
        let Some(salvaged) = &previous.salvaged else {
            return Ok(pins);
        };
        let was_locked = |hash: &str, urls: &[String]| {
            salvaged.has(hash) || urls.iter().any(|url| salvaged.has(url))
        };
        let is_mixed =
            |name: &&String| !salvaged.is_untouched(name) && !self.stage.update.moves(name);
        for name in salvaged.names.iter().filter(is_mixed) {
            let newer = self.catalog.highest_version(self.arch, name, was_locked)?;
            pins.extend(newer.map(|version| (name.clone(), version)));
        }
        Ok(pins)
    }

    /// Each pin as an offer of its own, for when its index no longer lists it. There is one only
    /// while the manifest still has the very source that the pin came from.
    fn stand_ins(&self) -> Vec<repository::Package> {
        let (previous, tables) = (self.stage.previous, &self.stage.manifest.sources);
        let Some(old) = &previous.lock.manifest else {
            return Vec::new();
        };
        let is_new_override =
            |table: &AptSource| table.overrides.is_some() && !old.sources.contains(table);
        if !self.stage.has_same_release() || tables.iter().any(is_new_override) {
            return Vec::new();
        }
        let gone: Vec<&AptSource> = old
            .sources
            .iter()
            .filter(|table| !tables.contains(table))
            .collect();
        let stand_in = |pin: &Artifact| {
            let holds = |urls: &[String]| {
                urls.iter()
                    .any(|base| pin.urls.iter().any(|url| is_under(url, base)))
            };
            let may_hold = |table: &&AptSource| {
                holds(&table.urls) || !table.urls.iter().any(|location| location.contains("://"))
            };
            if gone.iter().any(may_hold) {
                return None;
            }
            let requires = parse_list(&pin.requires).ok()?.into_iter();
            let requires: Vec<Relation> = requires.flat_map(|bound| bound.alternatives).collect();
            // A merge may have moved one of its dependencies from under it.
            let is_broken = |bound: &Relation| {
                let version = self
                    .old(&bound.name)
                    .and_then(|other| other.version.parse().ok());
                version.is_some_and(|version| !bound.allows(&version))
            };
            if requires.iter().any(is_broken) {
                return None;
            }
            Some(repository::Package {
                name: pin.name.clone(),
                version: pin.version.parse().ok()?,
                source: self.sources.iter().position(|source| holds(&source.urls))?,
                urls: pin.urls.clone(),
                checksum: checksum(pin),
                size: pin.size,
                root: false,
                depends: pin.depends.clone(),
                requires,
                is_listed: false,
                cause: None,
            })
        };
        self.kept().filter_map(stand_in).collect()
    }

    /// The lock's entry for a package. Its SHA-256 is empty if only a download can tell it.
    fn record(&self, package: repository::Package) -> Artifact {
        let (name, version) = (&package.name, &package.version);
        let remedy = format!("`accel-repo lock --update {name}`");
        if !package.is_listed {
            report::warn_once(format!(
                "`{name}` {version} is no longer in its index, and may soon fail to download; it stays pinned until {remedy}"
            ));
        }
        let requires: Vec<String> = package.requires.iter().map(Relation::to_string).collect();
        let mut locked = Artifact {
            name: name.clone(),
            arch: self.arch.into(),
            version: version.to_string(),
            urls: package.urls,
            size: package.size,
            role: Role::root_if(package.root),
            depends: package.depends,
            requires: requires.join(", "),
            strip_prefix: (self.tables[package.source].strip_prefix.clone()).unwrap_or_default(),
            ..Artifact::default()
        };
        let stated = package.checksum.hex();
        match package.checksum.clone() {
            Checksum::Sha256(hash) => locked.sha256 = hash,
            Checksum::Sha512(hash) => locked.sha512 = Some(hash),
        }
        let Some(old) = self.old(name) else {
            return locked;
        };
        let is_same_file = old.sha256 == stated || old.sha512.as_deref() == Some(stated);
        let salvaged = self.stage.previous.salvaged_for(name);
        let is_republished = !is_same_file
            && !self.stage.update.moves(name)
            && old.version == locked.version
            && old.urls.iter().any(|url| locked.urls.contains(url))
            && !salvaged.is_some_and(|salvaged| salvaged.has(stated));
        if is_republished {
            // An index that has gone over to SHA-512 cannot be compared with the pin.
            if locked.sha512.is_none() || old.sha512.is_some() {
                let pinned = old.sha512.as_ref().filter(|_| locked.sha512.is_some());
                report::warn_once(format!(
                    "`{name}` {version} was republished at the same URL\n  locked: {}\n  now:    {stated}\n  the lock keeps its hash until {remedy}",
                    pinned.unwrap_or(&old.sha256)
                ));
            }
            (locked.sha512, locked.size) = (old.sha512.clone(), old.size);
        }
        if is_republished || (is_same_file && salvaged.is_none()) {
            locked.sha256.clone_from(&old.sha256);
        }
        locked
    }
}

/// The hash that the pin's index gave.
fn checksum(pin: &Artifact) -> Checksum {
    match &pin.sha512 {
        Some(hash) => Checksum::Sha512(hash.clone()),
        None => Checksum::Sha256(pin.sha256.clone()),
    }
}
