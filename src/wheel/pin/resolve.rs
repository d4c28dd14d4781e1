//! Turns `[[wheel]]` tables into lock entries.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use pep440_rs::VersionSpecifiers;

use super::choose::{Need, OTHER_VERSION, ProjectChooser};
use super::{LockedWheel, ReleaseWheels, Wanted, index, no_source, specifiers};
use crate::lock::Lock;
use crate::manifest::Manifest;
use crate::net::Client;
use crate::report::{self, with_hint};
use crate::text::quoted;
use crate::wheel::github::{Answers, Release, Repository};
use crate::wheel::jax::family_and_role;
use crate::wheel::offer::{self, Asset, Downloads, Offer, PassedOver};
use crate::wheel::tags::Platform;
use crate::wheel::version::{self, Likeness, likeness};

/// Pins every wanted wheel. A pin in `keep` that still satisfies the manifest stays.
pub fn resolve(
    client: &Client,
    manifest: &Manifest,
    release: &ReleaseWheels,
    keep: &[LockedWheel],
) -> Result<Vec<LockedWheel>> {
    let mut answers: BTreeMap<_, Answers> = BTreeMap::new();
    let mut locked = Vec::new();
    for wanted in &manifest.wheels {
        let answers = answers
            .entry((wanted.api_url(), &wanted.github))
            .or_default();
        let wheels = Resolver::new(client, manifest, wanted, release)
            .and_then(|resolver| resolver.run(keep, answers));
        locked.extend(wheels.with_context(|| format!("cannot lock wheel `{}`", wanted.name))?);
    }
    check_jax_pairs(&locked)?;
    Ok(locked)
}

/// A deb and a wheel of one name would share a folder of the hub.
pub fn check_apart(lock: &Lock) -> Result<()> {
    let is_deb = |name: &str| lock.packages.iter().any(|package| package.name == name);
    match lock.wheels.iter().find(|wheel| is_deb(&wheel.name)) {
        Some(wheel) => Err(with_hint(
            format!("`{}` is both a package and a wheel", wheel.name),
            "give the wheel its own manifest and lock",
        )),
        None => Ok(()),
    }
}

/// A plugin loads only beside the PJRT wheel of its own version.
fn check_jax_pairs(locked: &[LockedWheel]) -> Result<()> {
    let mut families = BTreeMap::new();
    for wheel in locked {
        if let Some((family, _)) = family_and_role(&wheel.name) {
            let first: &LockedWheel = families.entry(family).or_insert(wheel);
            if first.version != wheel.version {
                let [a, b] = [first, wheel].map(|w| format!("`{}` {}", w.name, w.version));
                return Err(with_hint(
                    format!("{a} and {b} are not a pair"),
                    "give both the same `version`, and update them together",
                ));
            }
        }
    }
    Ok(())
}

/// The versions that may be taken: the release's, as far as the manifest's `version` allows.
fn ranges(wanted: &Wanted, release: &ReleaseWheels) -> Result<Vec<VersionSpecifiers>> {
    let own = wanted.version.as_deref().map(specifiers).transpose()?;
    let listed = release
        .versions
        .get(&wanted.name)
        .map_or(&[][..], Vec::as_slice);
    let versions = listed.iter().filter_map(|text| version::parse(text));
    let allowed = versions.filter(|version| own.as_ref().is_none_or(|own| own.contains(version)));
    let exact = allowed.map(|version| specifiers(&version.to_string()));
    let exact: Vec<VersionSpecifiers> = exact.collect::<Result<_>>()?;
    if !exact.is_empty() {
        return Ok(exact);
    }
    if let Some(own) = own.as_ref().filter(|_| !listed.is_empty()) {
        let (name, listed) = (&wanted.name, listed.join(" or "));
        report::warn(format_args!(
            "taking `{name}` {own}, though the release has {listed}"
        ));
    }
    Ok(own.into_iter().collect())
}

enum Source<'a> {
    Index(&'a str),
    GitHub(Repository),
}

struct Resolver<'a> {
    client: &'a Client,
    wanted: &'a Wanted,
    source: Source<'a>,
    chooser: ProjectChooser,
}

impl<'a> Resolver<'a> {
    fn new(
        client: &'a Client,
        manifest: &Manifest,
        wanted: &'a Wanted,
        release: &'a ReleaseWheels,
    ) -> Result<Self> {
        let mut pythons: Vec<_> = wanted.pythons()?.into_iter().map(Some).collect();
        if pythons.is_empty() {
            pythons.push(None);
        }
        let mut needs = Vec::new();
        for arch in &manifest.arches {
            if wanted.arches.is_empty() || wanted.arches.contains(arch) {
                let platform = Platform::of_arch(arch)?;
                needs.extend(pythons.iter().map(|&python| Need {
                    arch: arch.clone(),
                    platform: platform.clone(),
                    python,
                }));
            }
        }
        let index = wanted.index.as_ref().or(release.index.as_ref());
        Ok(Self {
            client,
            wanted,
            source: match &wanted.github {
                Some(name) => Source::GitHub(Repository::new(name, wanted.api_url())?),
                None => Source::Index(index.ok_or_else(no_source)?.trim_end_matches('/')),
            },
            chooser: ProjectChooser {
                project: wanted.name.clone(),
                ranges: ranges(wanted, release)?,
                rocm: wanted.rocm()?,
                needs,
                pinned: None,
                notes: BTreeMap::new(),
            },
        })
    }

    /// The value of [`LockedWheel::source`].
    fn describe_source(&self) -> String {
        let mut text = match &self.source {
            Source::Index(url) => (*url).to_owned(),
            Source::GitHub(github) => github.releases_url(),
        };
        text.extend(self.wanted.tag.iter().map(|tag| format!(", tag {tag}")));
        text.extend(self.wanted.rocm.iter().map(|rocm| format!(", ROCm {rocm}")));
        text
    }

    fn run(mut self, keep: &[LockedWheel], answers: &mut Answers) -> Result<Vec<LockedWheel>> {
        let source = self.describe_source();
        let allowed = |text: &str| version::parse(text).is_some_and(|v| self.chooser.allows(&v));
        let keep = keep.iter().filter(|old| old.name == self.wanted.name);
        let keep: Vec<_> = keep
            .filter(|old| old.source == source && allowed(&old.version))
            .collect();
        let kept = |need: &Need| keep.iter().copied().find(|old| serves(old, need));

        let all_kept: Option<Vec<_>> = self
            .chooser
            .needs
            .iter()
            .map(|n| kept(n).cloned())
            .collect();
        if let Some(wheels) = all_kept {
            return Ok(self.merged(wheels));
        }
        self.chooser.pinned = keep.first().and_then(|old| version::parse(&old.version));
        let places = self.places(answers)?;
        let github = match &self.source {
            Source::GitHub(github) => Some(github),
            Source::Index(_) => None,
        };
        let mut downloads = Downloads::new(self.client, github);
        let offers = self.search(&places, &mut downloads)?;

        let mut warnings = BTreeSet::new();
        let mut wheels = Vec::new();
        for (need, offer) in self.chooser.needs.iter().zip(&offers) {
            let Offer { wheel, asset, .. } = offer;
            let version = wheel.version.to_string();
            let old = kept(need).filter(|old| old.version == version);
            // A file that is already locked keeps its hash, whatever the server now says.
            if let Some(old) = old.or(keep
                .iter()
                .copied()
                .find(|old| old.filename == wheel.filename))
            {
                let same_file = old.urls == asset.urls;
                if same_file && asset.sha256.as_ref().is_some_and(|new| *new != old.sha256) {
                    let (file, name) = (&asset.name, &old.name);
                    warnings.insert(format!("{file} was republished; `accel-repo lock --update {name}` takes the new file"));
                }
                wheels.push(old.clone());
                continue;
            }
            warnings.extend(offer.doubt(&self.chooser.rocm));
            if let Some(reason) = self.chooser.yanked(offer) {
                let reason = if reason.is_empty() {
                    "no reason given"
                } else {
                    reason
                };
                warnings.insert(format!("{} was yanked: {reason}", wheel.filename));
            }
            wheels.push(LockedWheel {
                name: wheel.project.clone(),
                version,
                filename: wheel.filename.clone(),
                urls: asset.urls.clone(),
                sha256: downloads.sha256(asset)?,
                member: offer.member.clone(),
                source: source.clone(),
                serves: BTreeMap::new(),
            });
        }
        warnings.iter().for_each(report::warn);
        Ok(self.merged(wheels))
    }

    /// Turns one wheel for each need into one entry for each file.
    fn merged(&self, wheels: Vec<LockedWheel>) -> Vec<LockedWheel> {
        let mut files = BTreeMap::new();
        for (need, mut wheel) in self.chooser.needs.iter().zip(wheels) {
            wheel.serves.clear();
            let file = files.entry(wheel.filename.clone()).or_insert(wheel);
            let pythons = file.serves.entry(need.arch.clone()).or_default();
            pythons.extend(need.python.map(|python| python.to_string()));
        }
        files.into_values().collect()
    }

    /// Where to look, best first: each place's name and its files.
    fn places(&mut self, answers: &mut Answers) -> Result<Vec<(String, Vec<Asset>)>> {
        Ok(match &self.source {
            Source::Index(url) => {
                let files = index::read(self.client, url, &self.wanted.name)?;
                let notes = files
                    .iter()
                    .map(|(asset, notes)| (asset.name.clone(), notes.clone()));
                self.chooser.notes = notes.collect();
                vec![(
                    (*url).to_owned(),
                    files.into_iter().map(|file| file.0).collect(),
                )]
            }
            Source::GitHub(github) => (self.releases(github, answers)?.into_iter())
                .map(|release| (github.describe(&release.tag), release.assets))
                .collect(),
        })
    }

    fn search(
        &self,
        places: &[(String, Vec<Asset>)],
        downloads: &mut Downloads,
    ) -> Result<Vec<Offer>> {
        let mut open = |zip: &Asset| Ok(downloads.get(zip)?.path.clone());
        let mut listing = String::new();
        for (place, assets) in places {
            match offer::search(&self.chooser, assets, &mut open)? {
                Ok(offers) => return Ok(offers),
                Err(passed_over) => listing += &offer::listing(place, &abridged(passed_over)),
            }
        }
        if places.is_empty() {
            listing += "\n  no release's tag names a version that is allowed";
        }
        let needs: Vec<String> = self.chooser.needs.iter().map(Need::to_string).collect();
        Err(with_hint(
            format!("no version has wheels for {}{listing}", needs.join(", ")),
            "change `version`, `python`, `arches` or `rocm` to what is on offer",
        ))
    }

    /// The releases to look in, best first. A tag is only a clue to its wheels' version: those of
    /// `0.9.0-rc3` are 0.9.0, and some of `0.9.1` are 0.9.1.post5.
    fn releases(&self, github: &Repository, answers: &mut Answers) -> Result<Vec<Release>> {
        if let Some(tag) = &self.wanted.tag {
            let release = github.release(self.client, answers, tag)?;
            return Ok(vec![
                release.ok_or_else(|| github.no_such_release(self.client, tag))?,
            ]);
        }
        let chooser = &self.chooser;
        let same = |a: &_, b: &_| likeness(a, b) == Likeness::SameNumbers;
        let tagged = |release: &Release| version::of_tag(&release.tag).map(|(_, version)| version);
        let mut releases = github.releases(self.client, answers)?;
        releases.retain(|release| {
            tagged(release).is_none_or(|tagged| {
                let named = chooser.specifiers().any(|s| same(s.version(), &tagged));
                named || chooser.allows(&tagged.only_release())
            })
        });
        releases.sort_by_cached_key(|release| {
            let rank = tagged(release).map(|tagged| {
                let pinned = chooser
                    .pinned
                    .as_ref()
                    .is_some_and(|pin| same(pin, &tagged));
                (pinned, !tagged.any_prerelease(), tagged)
            });
            Reverse((rank, release.tag.clone()))
        });
        Ok(releases)
    }
}

/// An index may list thousands of files of versions that were not asked for. Those become one line.
fn abridged(mut files: PassedOver) -> PassedOver {
    if files.len() > 40 {
        let others: Vec<_> = files
            .extract_if(.., |file| file.1.starts_with(OTHER_VERSION))
            .collect();
        let versions = others
            .iter()
            .filter_map(|(name, _)| version::parse(name.split('-').nth(1)?));
        let versions = BTreeSet::from_iter(versions);
        if !others.is_empty() {
            files.push((
                format!("{} files of other versions", others.len()),
                quoted(versions),
            ));
        }
    }
    files
}

fn serves(wheel: &LockedWheel, need: &Need) -> bool {
    wheel
        .serves
        .get(&need.arch)
        .is_some_and(|pythons| match need.python {
            Some(python) => pythons.contains(&python.to_string()),
            None => pythons.is_empty(),
        })
}
