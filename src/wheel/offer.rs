//! The wheels that a folder, a release or an index offers, loose or inside wheelhouse zips.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::built_for::BuiltFor;
use super::github::{OCTETS, Repository};
use super::name::WheelName;
use crate::dotted::Dotted;
use crate::limits;
use crate::net::{Client, Download, Downloaded, redact};
use crate::path::base_name;
use crate::report::with_hint;

/// A file that can be downloaded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Asset {
    pub name: String,
    /// Never empty. The first needs no token if any does not.
    pub urls: Vec<String>,
    pub sha256: Option<String>,
}

/// Puts an asset on disk, so that the wheels inside it can be listed.
pub type Open<'a> = dyn FnMut(&Asset) -> Result<PathBuf> + 'a;

/// One wheel, and where to get it.
#[derive(Debug, Clone, PartialEq)]
pub struct Offer {
    pub wheel: WheelName,
    pub sdk_version: Dotted,
    pub asset: Asset,
    /// The wheel's path inside the asset, when that is a zip.
    pub member: Option<String>,
}

impl Offer {
    pub fn new(asset: &Asset, member: Option<&str>, wanted: &BuiltFor) -> Result<Self> {
        let wheel: WheelName = member.map_or(&*asset.name, base_name).parse()?;
        let places = match member {
            Some(path) => vec![&path[..path.len() - wheel.filename.len()], &asset.name],
            None => Vec::new(),
        };
        Ok(Self {
            sdk_version: wanted.version_of(&wheel, &places),
            wheel,
            asset: asset.clone(),
            member: member.map(str::to_owned),
        })
    }

    /// A warning, if its names leave open whether it was built for the `wanted` version.
    pub fn unconfirmed_version(&self, wanted: &BuiltFor) -> Option<String> {
        let (name, BuiltFor { sdk, version, .. }) = (&self.wheel.filename, wanted);
        let warning = format!("{name} does not say whether it was built for {sdk} {version}");
        (!wanted.is_confirmed_by(&self.sdk_version)).then_some(warning)
    }

    /// How a message names it.
    pub fn label(&self) -> String {
        match self.member {
            Some(_) => format!("{} in {}", self.wheel.filename, self.asset.name),
            None => self.wheel.filename.clone(),
        }
    }
}

/// Files that were not taken, each with the reason. A long list has the nearest misses first.
pub type PassedOver = Vec<(String, String)>;

/// A list of more files than this is sorted by nearness, and not by name.
pub const LONG_LIST: usize = 40;
/// One release may have this many files, and is still listed whole.
const LONGEST_LISTING: usize = 120;
const NEAREST_FILES: usize = 8;

/// Cuts a list of more than `most` files down to its first few, and a count of the rest.
pub fn shortened(files: &[(String, String)], most: usize) -> PassedOver {
    if files.len() <= most {
        return files.to_vec();
    }
    let rest = format!("and {} more files", files.len() - NEAREST_FILES);
    let mut nearest = files[..NEAREST_FILES].to_vec();
    nearest.push((rest, "none is nearer".into()));
    nearest
}

/// Formats a place and its files as part of an error.
pub fn listing(place: &str, passed_over: &PassedOver) -> String {
    let empty = if passed_over.is_empty() {
        " no wheels"
    } else {
        ""
    };
    let mut text = format!("\n  {place}:{empty}");
    for (file, reason) in shortened(passed_over, LONGEST_LISTING) {
        let _ = write!(text, "\n    {file}: {reason}");
    }
    text
}

/// A choice among offers.
pub trait Chooser {
    type Choice;

    fn built_for(&self) -> &BuiltFor;
    /// The best that `offers` allow, and the SDK version that it was built for.
    fn choose(&self, offers: &[Offer]) -> Option<(Self::Choice, Dotted)>;

    /// Why an offer is of no use, given that nothing could be chosen.
    fn reason_against(&self, offer: &Offer) -> String;

    /// How far an offer is from being of use. Among equals, the highest version is the nearest.
    fn distance(&self, _offer: &Offer) -> u8 {
        0
    }
}

fn is_wheelhouse(asset: &Asset) -> bool {
    let name = asset.name.to_ascii_lowercase();
    name.ends_with(".zip") && name.contains("wheel")
}

/// The number in `wheelhouse_post5_….zip`, whose wheels supersede those of earlier zips.
fn post_number(name: &str) -> Option<u64> {
    let mut words = name.split(['_', '-', '.']);
    words.find_map(|word| word.strip_prefix("post")?.parse().ok())
}

fn wheels_in(zip: &Path) -> Result<Vec<String>> {
    let archive = zip::ZipArchive::new(std::io::BufReader::new(File::open(zip)?))?;
    let bound = limits::MEMBERS.get()?;
    if archive.len() as u64 > bound {
        return Err(limits::MEMBERS.exceeded(bound));
    }
    let names = archive.file_names().filter(|name| name.ends_with(".whl"));
    let names = names.map(|name| name.trim_start_matches("./").to_owned());
    Ok(names.collect())
}

/// Chooses among `assets`. Zips run to gigabytes, so one is opened only while there is no choice
/// yet, or when its name promises a better SDK version than the choice has.
pub fn search<C: Chooser>(
    chooser: &C,
    assets: &[Asset],
    open: &mut Open,
) -> Result<Result<C::Choice, PassedOver>> {
    let wanted = chooser.built_for();
    let (mut offers, mut passed_over, mut zips) = (Vec::new(), PassedOver::new(), Vec::new());
    let mut unusable = PassedOver::new();
    let mut add = |offers: &mut Vec<Offer>, asset: &Asset, member: Option<&str>| match Offer::new(
        asset, member, wanted,
    ) {
        Ok(offer) => offers.push(offer),
        Err(error) => unusable.push((member.unwrap_or(&asset.name).into(), error.to_string())),
    };
    for asset in assets {
        let version = (wanted.version_in)(&asset.name);
        if asset.name.ends_with(".whl") {
            add(&mut offers, asset, None);
        } else if is_wheelhouse(asset) {
            match wanted.conflict(&version) {
                Some(reason) => passed_over.push((asset.name.clone(), reason)),
                None => zips.push((version, asset)),
            }
        }
    }
    zips.sort_by_key(|(version, zip)| {
        let rank = (
            wanted.is_confirmed_by(version),
            version.clone(),
            post_number(&zip.name),
        );
        (Reverse(rank), &zip.name)
    });

    let mut best = chooser.choose(&offers);
    for (version, zip) in zips {
        let promising = best.as_ref().is_none_or(|(_, found)| {
            let surer = wanted
                .is_confirmed_by(&version)
                .cmp(&wanted.is_confirmed_by(found));
            surer.then(version.compare_known(found)).is_gt()
        });
        if promising {
            let members = wheels_in(&open(zip)?);
            for member in members.with_context(|| format!("cannot look inside {}", zip.name))? {
                add(&mut offers, zip, Some(&member));
            }
            best = chooser.choose(&offers);
        }
    }
    Ok(best.map(|(choice, _)| choice).ok_or_else(|| {
        offers.sort_by_cached_key(|offer| {
            (
                chooser.distance(offer),
                Reverse(offer.wheel.version.clone()),
            )
        });
        let reasons = (offers.iter()).map(|offer| (offer.label(), chooser.reason_against(offer)));
        passed_over.splice(..0, reasons);
        passed_over.append(&mut unusable);
        if passed_over.len() <= LONG_LIST {
            passed_over.sort();
        }
        passed_over
    }))
}

/// Downloads assets with this process's own client, each at most once.
pub struct Downloads<'a> {
    client: &'a Client,
    github: Option<&'a Repository>,
    /// By URL.
    done: BTreeMap<String, Downloaded>,
}

impl<'a> Downloads<'a> {
    pub fn new(client: &'a Client, github: Option<&'a Repository>) -> Self {
        let done = BTreeMap::new();
        Self {
            client,
            github,
            done,
        }
    }

    pub fn get(&mut self, asset: &Asset) -> Result<&Downloaded> {
        let url = self
            .github
            .map_or(&*asset.urls[0], |github| github.url_of(asset));
        if !self.done.contains_key(url) {
            let headers = self.github.map(|github| github.headers(url, OCTETS));
            let file = self.client.download(&Download {
                urls: vec![url.to_owned()],
                sha256: asset.sha256.clone(),
                headers: headers.unwrap_or_default(),
                ..Download::default()
            })?;
            let file =
                file.with_context(|| format!("{} is listed but does not exist", redact(url)))?;
            // With no hash and no length, only the zip's directory at its end shows that it is whole.
            if file.may_be_cut && wheels_in(&file.path).is_err() {
                let message = format!("{} is cut short, or is not a zip", redact(url));
                return Err(with_hint(message, "try again, or use another index"));
            }
            self.done.insert(url.to_owned(), file);
        }
        Ok(&self.done[url])
    }

    /// The hash that the server states, or else that of the download.
    pub fn sha256(&mut self, asset: &Asset) -> Result<String> {
        match &asset.sha256 {
            Some(sha256) => Ok(sha256.clone()),
            None => Ok(self.get(asset)?.sha256.clone()),
        }
    }
}
