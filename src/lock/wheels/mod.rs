//! Turns `[[wheel]]` tables into lock entries.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use pep440_rs::VersionSpecifiers;

use super::Stage;
use super::repair::Salvaged;
use crate::model::manifest::wheels::{WheelTable, no_source, specifiers};
use crate::model::{Arch, Artifact, Kind, Lock, Manifest, WheelFile};
use crate::net::Client;
use crate::report::{self, with_hint};
use crate::sdk::{self, release::ReleaseWheels};

use crate::wheel::github::{Answers, Release, Repository};
use crate::wheel::index;
use crate::wheel::offer::{self, Asset, Downloads, Offer};
use crate::wheel::tags::Platform;
use crate::wheel::version::{self, Likeness, likeness};

mod abridge;
mod choose;

use abridge::{abridged, suggest_version};
use choose::{Need, ProjectChooser};

/// A wheel of the last lock.
type Pin<'a> = (&'a Artifact, &'a WheelFile);

/// How many releases an error lists the files of.
const MAX_PLACES: usize = 8;

/// Pins every wanted wheel. A pin that still satisfies the manifest stays, unless it is updated.
pub fn resolve(stage: &Stage, release: &ReleaseWheels) -> Result<Vec<Artifact>> {
    let Stage {
        client,
        manifest,
        previous,
        ..
    } = *stage;
    let mut answers: BTreeMap<_, Answers> = BTreeMap::new();
    let mut locked = Vec::new();
    for wanted in &manifest.wheels {
        let answers = answers
            .entry((wanted.api_url(), &wanted.github))
            .or_default();
        let is_kept = !stage.update.moves(&wanted.name);
        let old = previous.lock.named(&wanted.name).iter().filter(|_| is_kept);
        let keep: Vec<Pin> = old.filter_map(|old| Some((old, old.wheel()?))).collect();
        let salvaged = previous.salvaged_for(&wanted.name).filter(|_| is_kept);
        let wheels = Resolver::new(client, manifest, wanted, release)
            .and_then(|resolver| resolver.run(keep, salvaged, answers));
        locked.extend(wheels.with_context(|| format!("cannot lock wheel `{}`", wanted.name))?);
    }

    Ok(locked)
}

/// A deb and a wheel of one name would share a folder of the hub.
pub fn check_names_differ(lock: &Lock) -> Result<()> {
    let is_deb = |name: &str| {
        lock.named(name)
            .iter()
            .any(|package| package.wheel().is_none())
    };
    match lock.wheels().find(|(wheel, _)| is_deb(&wheel.name)) {
        Some((wheel, _)) => Err(with_hint(
            format!("`{}` is both a package and a wheel", wheel.name),
            "give the wheel its own manifest and lock",
        )),
        None => Ok(()),
    }
}

/// The versions that may be taken: the release's, as far as the manifest's `version` allows.
fn ranges(wanted: &WheelTable, release: &ReleaseWheels) -> Result<Vec<VersionSpecifiers>> {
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

enum Publisher<'a> {
    Index(&'a str),
    GitHub(Repository),
}

struct Resolver<'a> {
    client: &'a Client,
    wanted: &'a WheelTable,
    source: Publisher<'a>,
    chooser: ProjectChooser,
}

impl<'a> Resolver<'a> {
    fn new(
        client: &'a Client,
        manifest: &Manifest,
        wanted: &'a WheelTable,
        release: &'a ReleaseWheels,
    ) -> Result<Self> {
        let mut pythons: Vec<_> = wanted.pythons()?.into_iter().map(Some).collect();
        if pythons.is_empty() {
            pythons.push(None);
        }
        let mut needs = Vec::new();
        for arch in &manifest.arches {
            if wanted.arches.is_empty() || wanted.arches.contains(arch) {
                let platform: Platform = format!("linux_{}", Arch::named(arch).wheel).parse()?;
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
                Some(name) => Publisher::GitHub(Repository::new(name, wanted.api_url())?),
                None => Publisher::Index(index.ok_or_else(no_source)?.trim_end_matches('/')),
            },
            chooser: ProjectChooser {
                project: wanted.name.clone(),
                ranges: ranges(wanted, release)?,
                built_for: sdk::built_for(wanted)?,
                needs,
                pinned: BTreeSet::new(),
                notes: BTreeMap::new(),
            },
        })
    }

    /// The value of [`WheelFile::source`].
    fn describe_source(&self) -> String {
        let mut text = match &self.source {
            Publisher::Index(url) => (*url).to_owned(),
            Publisher::GitHub(github) => github.releases_url(),
        };
        text.extend(self.wanted.tag.iter().map(|tag| format!(", tag {tag}")));
        let sdk = self.chooser.built_for.sdk;
        text.extend(
            self.wanted
                .sdk_version
                .iter()
                .map(|version| format!(", {sdk} {version}")),
        );
        text
    }

    /// With `salvaged`, a merge has mixed the entries in `keep`, so each file is looked up again.
    fn run(
        mut self,
        mut keep: Vec<Pin>,
        salvaged: Option<&Salvaged>,
        answers: &mut Answers,
    ) -> Result<Vec<Artifact>> {
        let source = self.describe_source();
        let allowed = |text: &str| version::parse(text).is_some_and(|v| self.chooser.allows(&v));
        keep.retain(|(old, file)| file.source == source && allowed(&old.version));
        let kept = |need: &Need| keep.iter().copied().find(|pin| serves(*pin, need));
        let all_kept: Option<Vec<_>> = self
            .chooser
            .needs
            .iter()
            .map(|need| Some(kept(need)?.0.clone()))
            .collect();
        if let Some(wheels) = all_kept.filter(|_| salvaged.is_none()) {
            return Ok(self.merged(wheels));
        }
        self.chooser.pinned = match salvaged {
            Some(salvaged) => {
                (salvaged.wheel_versions.get(&self.wanted.name).cloned()).unwrap_or_default()
            }
            None => keep
                .iter()
                .filter_map(|(old, _)| version::parse(&old.version))
                .collect(),
        };
        let places = self.places(answers)?;
        let github = match &self.source {
            Publisher::GitHub(github) => Some(github),
            Publisher::Index(_) => None,
        };
        let mut downloads = Downloads::new(self.client, github);
        let offers = self.search(&places, &mut downloads)?;

        let mut warnings = BTreeSet::new();
        let mut wheels = Vec::new();
        for (need, offer) in self.chooser.needs.iter().zip(&offers) {
            let Offer { wheel, asset, .. } = offer;
            let version = wheel.version.to_string();
            let same_version = kept(need).filter(|(old, _)| old.version == version);
            let same_name = keep
                .iter()
                .copied()
                .find(|(_, file)| file.filename == wheel.filename);
            let republished = format!(
                "{} was republished; `accel-repo lock --update {}` takes the new file",
                asset.name, wheel.project
            );
            // A file that is already locked keeps its hash, whatever the server now says.
            if let Some((old, _)) = same_version.or(same_name).filter(|_| salvaged.is_none()) {
                let same_file = old.urls == asset.urls;
                if same_file && asset.sha256.as_ref().is_some_and(|new| *new != old.sha256) {
                    warnings.insert(republished);
                }
                wheels.push(old.clone());
                continue;
            }
            let notes = self.chooser.notes.get(&wheel.filename);
            if let Some(fault) = notes.and_then(|notes| notes.fault.as_ref()) {
                bail!("{fault}");
            }
            let mut sha256 = downloads.sha256(asset)?;
            if let Some((old, _)) = same_name.filter(|(old, _)| old.urls == asset.urls)
                && salvaged.is_some_and(|salvaged| !salvaged.has(&sha256))
            {
                warnings.insert(republished);
                sha256.clone_from(&old.sha256);
            }
            warnings.extend(offer.unconfirmed_version(&self.chooser.built_for));
            if let Some(reason) = self.chooser.yanked(offer) {
                let reason = if reason.is_empty() {
                    "no reason given"
                } else {
                    reason
                };
                warnings.insert(format!("{} was yanked: {reason}", wheel.filename));
            }
            wheels.push(Artifact {
                name: wheel.project.clone(),
                version,
                urls: asset.urls.clone(),
                sha256,
                kind: Kind::Wheel(WheelFile {
                    filename: wheel.filename.clone(),
                    member: offer.member.clone(),
                    source: source.clone(),
                    pythons: Vec::new(),
                }),
                ..Artifact::default()
            });
        }
        warnings.iter().for_each(report::warn);
        Ok(self.merged(wheels))
    }

    /// Turns one wheel for each need into one artifact for each file and arch.
    fn merged(&self, wheels: Vec<Artifact>) -> Vec<Artifact> {
        let mut files = BTreeMap::new();
        for (need, mut wheel) in self.chooser.needs.iter().zip(wheels) {
            wheel.arch.clone_from(&need.arch);
            let (key, mut pythons) = ((wheel.key().1.to_owned(), &need.arch), Vec::new());
            if let Some(earlier) = files.get(&key).and_then(Artifact::wheel) {
                pythons.clone_from(&earlier.pythons);
            }
            pythons.extend(need.python.map(|python| python.to_string()));
            if let Kind::Wheel(file) = &mut wheel.kind {
                file.pythons = pythons;
            }
            files.insert(key, wheel);
        }
        files.into_values().collect()
    }

    /// Where to look, best first: each place's name and its files.
    fn places(&mut self, answers: &mut Answers) -> Result<Vec<(String, Vec<Asset>)>> {
        Ok(match &self.source {
            Publisher::Index(url) => {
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
            Publisher::GitHub(github) => (self.releases(github, answers)?.into_iter())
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
        let (mut listing, mut near) = (String::new(), None);
        for (number, (place, assets)) in places.iter().enumerate() {
            let passed_over = match offer::search(&self.chooser, assets, &mut open)? {
                Ok(offers) => return Ok(offers),
                Err(passed_over) => passed_over,
            };
            near = near.or_else(|| suggest_version(&passed_over, &self.chooser));
            if number < MAX_PLACES {
                listing += &offer::listing(place, &abridged(passed_over, &self.chooser));
            }
        }
        if places.len() > MAX_PLACES {
            listing += &format!("\n  and {} more releases", places.len() - MAX_PLACES);
        }
        if places.is_empty() {
            listing += "\n  no release's tag names a version that is allowed";
        }
        let sdk_key = self.chooser.built_for.sdk.to_lowercase();
        let needs: Vec<String> = self.chooser.needs.iter().map(Need::to_string).collect();
        Err(with_hint(
            format!("no version has wheels for {}{listing}", needs.join(", ")),
            near.unwrap_or_else(|| {
                format!("change `version`, `python`, `arches` or `{sdk_key}` to what is on offer")
            }),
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
                let pinned = chooser.pinned.iter().any(|pin| same(pin, &tagged));
                (pinned, !tagged.any_prerelease(), tagged)
            });
            Reverse((rank, release.tag.clone()))
        });
        Ok(releases)
    }
}

fn serves((wheel, file): Pin, need: &Need) -> bool {
    wheel.arch == need.arch
        && match need.python {
            Some(python) => file.pythons.contains(&python.to_string()),
            None => file.pythons.is_empty(),
        }
}
