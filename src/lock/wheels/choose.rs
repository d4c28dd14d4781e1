//! Chooses one version of a project that has a wheel for every Python and arch.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use pep440_rs::{Operator, Version, VersionSpecifiers};

use crate::dotted::Dotted;
use crate::wheel::built_for::BuiltFor;
use crate::wheel::index::Notes;
use crate::wheel::offer::{Chooser, Offer};
use crate::wheel::tags::{self, Fit, Platform, Python};

/// Somewhere that a wheel must run.
pub struct Need {
    pub arch: String,
    pub platform: Platform,
    /// `None` stands for all.
    pub python: Option<Python>,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.python {
            Some(python) => write!(f, "Python {python} on {}", self.arch),
            None => f.write_str(&self.arch),
        }
    }
}

pub struct ProjectChooser {
    pub project: String,
    /// A version must meet one of these, unless there are none.
    pub ranges: Vec<VersionSpecifiers>,
    pub built_for: BuiltFor,
    pub needs: Vec<Need>,
    /// The versions in the old lock, which has several only after a merge. The highest that can stay does.
    pub pinned: BTreeSet<Version>,
    /// By file name.
    pub notes: BTreeMap<String, Notes>,
}

impl ProjectChooser {
    pub fn allows(&self, version: &Version) -> bool {
        self.ranges.is_empty() || self.ranges.iter().any(|range| range.contains(version))
    }

    pub fn specifiers(&self) -> impl Iterator<Item = &pep440_rs::VersionSpecifier> {
        self.ranges.iter().flat_map(|range| range.iter())
    }

    pub fn yanked(&self, offer: &Offer) -> Option<&str> {
        self.notes.get(&offer.wheel.filename)?.yanked.as_deref()
    }

    /// Why the offer is of no use for any need, if its tags are not the reason.
    fn admit(&self, offer: &Offer) -> Result<(), String> {
        let version = &offer.wheel.version;
        if offer.wheel.project != self.project {
            return Err("another project".into());
        }
        if !self.allows(version) {
            let ranges: Vec<String> = self.ranges.iter().map(ToString::to_string).collect();
            return Err(format!("not version {}", ranges.join(" or ")));
        }
        // PEP 592: a yanked file is only for those who ask for exactly its version.
        let exact = [Operator::Equal, Operator::ExactEqual];
        let asked_for = self.pinned.contains(version)
            || self.specifiers().any(|s| exact.contains(s.operator()));
        if self.yanked(offer).is_some() && !asked_for {
            return Err("yanked".into());
        }
        self.built_for
            .conflict(&offer.sdk_version)
            .map_or(Ok(()), Err)
    }

    fn fit(&self, offer: &Offer, need: &Need) -> Result<Fit, String> {
        let fit = tags::fit(&offer.wheel, need.python, &need.platform)?;
        let notes = self.notes.get(&offer.wheel.filename);
        match (
            notes.and_then(|notes| notes.requires_python.as_ref()),
            need.python,
        ) {
            (Some(required), Some(python)) if !python.meets(required) => {
                Err(format!("requires Python {required}"))
            }
            _ => Ok(fit),
        }
    }

    fn best_for<'a>(&self, need: &Need, offers: &[&'a Offer]) -> Option<&'a Offer> {
        let ranked = offers.iter().filter_map(|offer| {
            let fit = self.fit(offer, need).ok()?;
            Some(((self.yanked(offer).is_none(), fit, offer.label()), *offer))
        });
        ranked.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, offer)| offer)
    }
}

impl Chooser for ProjectChooser {
    /// One offer for each need.
    type Choice = Vec<Offer>;

    fn built_for(&self) -> &BuiltFor {
        &self.built_for
    }

    fn choose(&self, offers: &[Offer]) -> Option<(Vec<Offer>, Dotted)> {
        let mut builds: BTreeMap<(&Version, &Dotted), Vec<&Offer>> = BTreeMap::new();
        for offer in offers.iter().filter(|offer| self.admit(offer).is_ok()) {
            let build = (&offer.wheel.version, &offer.sdk_version);
            builds.entry(build).or_default().push(offer);
        }
        let prereleases_welcome = self.specifiers().any(|s| s.any_prerelease());
        let complete = builds
            .iter()
            .filter_map(|((version, sdk_version), offers)| {
                let chosen = self.needs.iter().map(|need| self.best_for(need, offers));
                let chosen: Vec<&Offer> = chosen.collect::<Option<_>>()?;
                let standing = (
                    self.pinned.get(*version),
                    chosen.iter().all(|offer| self.yanked(offer).is_none()),
                    prereleases_welcome || !version.any_prerelease(),
                    self.built_for.is_confirmed_by(sdk_version),
                );
                Some((
                    (standing, version.only_release(), *sdk_version, *version),
                    chosen,
                ))
            });
        let ((_, _, sdk_version, _), chosen) = complete.max_by(|a, b| a.0.cmp(&b.0))?;
        Some((chosen.into_iter().cloned().collect(), sdk_version.clone()))
    }

    fn distance(&self, offer: &Offer) -> u8 {
        let is_for_linux = |platform: &String| platform == "any" || platform.contains("linux");
        let marks = [
            self.admit(offer).is_err(),
            !offer.wheel.platforms.iter().any(is_for_linux),
            self.needs.iter().all(|need| self.fit(offer, need).is_err()),
        ];
        marks
            .into_iter()
            .fold(0, |distance, mark| 2 * distance + u8::from(mark))
    }

    fn reason_against(&self, offer: &Offer) -> String {
        if let Err(reason) = self.admit(offer) {
            return reason;
        }
        let (mut served, mut reasons) = (Vec::new(), Vec::new());
        for need in &self.needs {
            match self.fit(offer, need) {
                Ok(_) => served.push(need.to_string()),
                Err(reason) if !reasons.contains(&reason) => reasons.push(reason),
                Err(_) => {}
            }
        }
        if served.is_empty() {
            reasons.join("; ")
        } else {
            format!(
                "serves {}, but its version lacks the rest",
                served.join(", ")
            )
        }
    }
}
