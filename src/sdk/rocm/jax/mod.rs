//! Finds the ROCm plugin and PJRT wheels for a version of jaxlib.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result};
use pep440_rs::Version;
use serde::Deserialize;

use crate::net::{Client, url};
use crate::report::with_hint;
use crate::wheel::built_for::BuiltFor;
use crate::wheel::github::{Answers, Release, Repository};
use crate::wheel::name::normalise;
use crate::wheel::offer::{self, Asset, Open, PassedOver};
use crate::wheel::tags::{Platform, Python};
use crate::wheel::version::{self, Likeness, likeness};

mod pair;
pub mod pins;

use pair::PairChooser;
pub use pair::{Pair, check_pairs, family_and_role};

pub const DEFAULT_REPOSITORY: &str = "ROCm/rocm-jax";
const TAG_PREFIX: &str = "rocm-jax-v";

/// How far from the wanted version a search may go.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Fallback {
    /// As far as the release with the highest version
    Newest,
    /// To releases of the same major.minor
    Minor,
    /// Nowhere
    None,
}

impl Fallback {
    fn least(self) -> Likeness {
        match self {
            Self::Newest => Likeness::Other,
            Self::Minor => Likeness::SameMinor,
            Self::None => Likeness::SameNumbers,
        }
    }
}

/// A version of jaxlib, and its spelling, which is also that of its release's tag.
#[derive(Debug, Clone)]
pub struct Jaxlib {
    text: String,
    version: Version,
}

impl std::str::FromStr for Jaxlib {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match version::of_tag(text.trim()) {
            Some((prefix @ ("" | "v"), version)) => Ok(Self {
                text: text.trim()[prefix.len()..].to_owned(),
                version,
            }),
            _ => Err(with_hint(
                format!("`{text}` is not a version of jaxlib"),
                "write it as `0.9.1`",
            )),
        }
    }
}

/// What is wanted.
#[derive(Debug)]
pub struct Query {
    pub jaxlib: Jaxlib,
    pub python: Python,
    pub rocm: BuiltFor,
    pub platform: Platform,
    pub tag: Option<String>,
    pub fallback: Fallback,
}

/// Where a pair was found.
#[derive(Debug, PartialEq)]
pub enum Origin {
    Dist,
    Pins,
    Release,
}

#[derive(Debug)]
pub struct Found {
    pub pair: Pair,
    pub origin: Origin,
    /// The origin as a message names it.
    pub place: String,
}

/// One run through the places that may hold a pair.
pub struct PairFinder<'a> {
    pub query: &'a Query,
    pub client: &'a Client,
    pub github: &'a Repository,
    pub answers: &'a mut Answers,
    /// Downloads a zip from a release or from the pins.
    pub open: &'a mut Open<'a>,
    pub warnings: Vec<String>,
}

impl Query {
    /// The version that the wheels should have: the tag's if it names one, else jaxlib's.
    fn expected(&self) -> Version {
        let tagged = self.tag.as_deref().and_then(version::of_tag);
        tagged.map_or_else(|| self.jaxlib.version.clone(), |(_, version)| version)
    }

    fn pair_among(
        &self,
        assets: &[Asset],
        least: Likeness,
        open: &mut Open,
    ) -> Result<Result<Pair, PassedOver>> {
        let chooser = PairChooser {
            query: self,
            expected: &self.expected(),
            least,
        };
        offer::search(&chooser, assets, open)
    }

    fn nothing_fits(&self, listing: &str, hint: &str) -> anyhow::Error {
        let Self {
            python, platform, ..
        } = self;
        let rocm = match self.rocm.version.to_string().as_str() {
            "" => "any ROCm".to_owned(),
            version => format!("ROCm {version}"),
        };
        let wanted = format!("jaxlib {}, Python {python}, {rocm}", self.jaxlib.text);
        let message = format!("no pair of plugin and pjrt wheels fits {wanted} and {platform}");
        with_hint(message + listing, hint)
    }

    /// The releases to try after jaxlib's own, best first.
    fn substitutes(&self, releases: Vec<Release>) -> Vec<Release> {
        let mut ranked: Vec<_> = (releases.into_iter())
            .filter_map(|release| {
                let (prefix, version) = version::of_tag(&release.tag)?;
                let near = likeness(&version, &self.jaxlib.version);
                // Under another prefix the number may be ROCm's, not JAX's.
                let usable = ["", "v", TAG_PREFIX].contains(&prefix);
                let rank = (
                    near,
                    version,
                    Reverse(release.tag.len()),
                    release.tag.clone(),
                );
                (usable && near >= self.fallback.least()).then_some((rank, release))
            })
            .collect();
        ranked.sort_by(|a, b| b.0.cmp(&a.0));
        ranked.into_iter().map(|(_, release)| release).collect()
    }
}

/// The plugin and PJRT wheels in a folder, which need not exist.
fn assets_in(dist: &Path) -> Result<Vec<Asset>> {
    let mut assets = Vec::new();
    if dist.is_dir() {
        for entry in std::fs::read_dir(dist)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let project = normalise(name.split('-').next().unwrap_or_default());
            if name.ends_with(".whl") && family_and_role(&project).is_some() {
                let urls = vec![url::of_path(&std::path::absolute(entry.path())?)];
                let sha256 = None;
                assets.push(Asset { name, urls, sha256 });
            }
        }
    }
    Ok(assets)
}

impl PairFinder<'_> {
    /// Looks in `dist`, and then among the `pins` if there are any, or else on GitHub.
    pub fn run(&mut self, dist: Option<&Path>, pins: &[Asset]) -> Result<Found> {
        let mut listing = String::new();
        let local = match dist {
            Some(dist) => self.in_dist(dist, &mut listing)?,
            None => None,
        };
        let found = match local {
            Some(found) => found,
            None if pins.is_empty() => self.on_github(listing)?,
            None => self.in_pins(pins, listing)?,
        };

        let (plugin, query) = (&found.pair.plugin, self.query);
        let (name, expected) = (&plugin.wheel.filename, query.expected().only_release());
        let differs = likeness(&plugin.wheel.version, &expected) != Likeness::SameNumbers;
        if differs && found.origin != Origin::Release {
            let warning = format!("{name} from {} is not version {expected}", found.place);
            self.warnings.push(warning);
        }
        self.warnings
            .extend(plugin.unconfirmed_version(&query.rocm));
        Ok(found)
    }

    fn in_dist(&mut self, dist: &Path, listing: &mut String) -> Result<Option<Found>> {
        let place = dist.display().to_string();
        let assets = assets_in(dist).with_context(|| format!("cannot read {place}"))?;
        let least = match self.query.tag {
            Some(_) => Likeness::SameNumbers,
            None => self.query.fallback.least(),
        };
        match self.query.pair_among(&assets, least, self.open)? {
            Ok(pair) => {
                let origin = Origin::Dist;
                return Ok(Some(Found {
                    pair,
                    origin,
                    place,
                }));
            }
            Err(passed_over) if passed_over.is_empty() => {}
            Err(passed_over) => {
                *listing += &offer::listing(&place, &passed_over);
                let warning = |(file, reason)| format!("ignoring {place}/{file}: {reason}");
                self.warnings.extend(passed_over.into_iter().map(warning));
            }
        }
        Ok(None)
    }

    fn in_pins(&mut self, pins: &[Asset], listing: String) -> Result<Found> {
        let (origin, place) = (Origin::Pins, "`pins`".to_owned());
        match self.query.pair_among(pins, Likeness::Other, self.open)? {
            Ok(pair) => Ok(Found {
                pair,
                origin,
                place,
            }),
            Err(passed_over) => Err(self.query.nothing_fits(
                &(listing + &offer::listing(&place, &passed_over)),
                "add the wheels to `pins`, or remove `pins` to ask GitHub again",
            )),
        }
    }

    fn in_release(&mut self, release: &Release, listing: &mut String) -> Result<Option<Found>> {
        let place = self.github.describe(&release.tag);
        let origin = Origin::Release;
        let chosen = (self.query).pair_among(&release.assets, Likeness::Other, self.open)?;
        let chosen =
            chosen.map_err(|passed_over| *listing += &offer::listing(&place, &passed_over));
        Ok(chosen.ok().map(|pair| Found {
            pair,
            origin,
            place,
        }))
    }

    fn on_github(&mut self, mut listing: String) -> Result<Found> {
        let (query, github, client) = (self.query, self.github, self.client);
        let own = format!("{TAG_PREFIX}{}", query.jaxlib.text);
        let tag = query.tag.as_ref().unwrap_or(&own);
        let may_fall_back = query.tag.is_none() && query.fallback != Fallback::None;

        let problem = match github.release(client, self.answers, tag)? {
            Some(release) => match self.in_release(&release, &mut listing)? {
                Some(found) => return Ok(found),
                None => "has no usable pair of wheels",
            },
            None if may_fall_back => {
                listing += &format!("\n  {}: does not exist", github.describe(tag));
                "does not exist"
            }
            None if listing.is_empty() => return Err(github.no_such_release(client, tag)),
            None => {
                let error = github.no_such_release(client, tag);
                return Err(error.context(format!("no usable pair of wheels is on disk{listing}")));
            }
        };
        if may_fall_back {
            let mut releases = github.releases(client, self.answers)?;
            releases.retain(|release| release.tag != *tag);
            for release in query.substitutes(releases) {
                if let Some(found) = self.in_release(&release, &mut listing)? {
                    let taken = &release.tag;
                    let warning = format!("release `{tag}` {problem}; falling back to `{taken}`");
                    self.warnings.push(warning);
                    return Ok(found);
                }
            }
        }
        let hint = match (&query.tag, query.fallback) {
            (None, Fallback::Minor | Fallback::None) => {
                "ask for a Python and a ROCm version that are on offer, or widen `fallback`"
            }
            _ => "ask for a Python and a ROCm version that are on offer, or put a pair in dist/",
        };
        Err(query.nothing_fits(&listing, hint))
    }
}
