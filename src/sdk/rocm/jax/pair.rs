//! Which plugin wheel and which PJRT wheel belong together.

use pep440_rs::Version;

use super::Query;
use crate::dotted::Dotted;
use crate::model::Lock;
use crate::report::with_hint;
use crate::wheel::built_for::BuiltFor;
use crate::wheel::offer::{Chooser, Offer};
use crate::wheel::tags::{self, Fit};
use crate::wheel::version::{Likeness, likeness};

#[derive(Debug, Clone)]
pub struct Pair {
    pub plugin: Offer,
    pub pjrt: Offer,
}

impl Pair {
    /// Each wheel, under the name by which rules and people know it.
    pub fn by_role(&self) -> [(&'static str, &Offer); 2] {
        [("plugin", &self.plugin), ("pjrt", &self.pjrt)]
    }
}

/// Splits `jax-rocm7-plugin` into `7` and `plugin`. `None` for any other kind of project.
pub fn family_and_role(project: &str) -> Option<(&str, &str)> {
    let (family, role) = project.strip_prefix("jax-rocm")?.rsplit_once('-')?;
    let numbered = family.chars().all(|c| c.is_ascii_digit() || c == '-');
    (numbered && ["plugin", "pjrt"].contains(&role)).then_some((family, role))
}

/// A plugin loads only beside the PJRT wheel of its own version.
pub fn check_pairs(lock: &Lock) -> anyhow::Result<()> {
    let mut families = std::collections::BTreeMap::new();
    for (wheel, _) in lock.wheels() {
        if let Some((family, _)) = family_and_role(&wheel.name) {
            let first = *families.entry(family).or_insert(wheel);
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

/// Chooses the pair nearest to `expected`, then for the highest ROCm, then of the highest version.
pub struct PairChooser<'a> {
    pub query: &'a Query,
    pub expected: &'a Version,
    /// How near to `expected` a pair must be.
    pub least: Likeness,
}

struct Candidate<'a> {
    offer: &'a Offer,
    family: &'a str,
    role: &'a str,
    fit: Fit,
}

impl PairChooser<'_> {
    fn candidate<'a>(&self, offer: &'a Offer) -> Result<Candidate<'a>, String> {
        let (query, wheel) = (self.query, &offer.wheel);
        let (family, role) =
            family_and_role(&wheel.project).ok_or("not a ROCm plugin or PJRT wheel")?;
        if let Some(reason) = query.rocm.conflict(&offer.sdk_version) {
            return Err(reason);
        }
        let fit = tags::fit(wheel, Some(query.python), &query.platform)?;
        if likeness(&wheel.version, self.expected) < self.least {
            return Err(format!("not version {}", self.expected.only_release()));
        }
        Ok(Candidate {
            offer,
            family,
            role,
            fit,
        })
    }
}

impl Chooser for PairChooser<'_> {
    type Choice = Pair;

    fn built_for(&self) -> &BuiltFor {
        &self.query.rocm
    }

    fn choose(&self, offers: &[Offer]) -> Option<(Pair, Dotted)> {
        let usable = offers.iter().filter_map(|offer| self.candidate(offer).ok());
        let (plugins, pjrts): (Vec<_>, Vec<_>) = usable.partition(|c| c.role == "plugin");
        let pairs = plugins
            .iter()
            .flat_map(|a| pjrts.iter().map(move |b| (a, b)));
        let pairs = pairs.filter(|(a, b)| {
            (a.family, &a.offer.wheel.version, &a.offer.sdk_version)
                == (b.family, &b.offer.wheel.version, &b.offer.sdk_version)
        });
        let (plugin, pjrt) = pairs.max_by_key(|(a, b)| {
            let (plugin, pjrt) = (a.offer, b.offer);
            let version = &plugin.wheel.version;
            let rocm = (
                self.query.rocm.is_confirmed_by(&plugin.sdk_version),
                &plugin.sdk_version,
            );
            let built_together = (
                plugin.wheel.platforms == pjrt.wheel.platforms,
                plugin.asset == pjrt.asset,
            );
            // The names come last, so that the order of a listing decides nothing.
            let names = (plugin.label(), pjrt.label());
            let near = likeness(version, self.expected);
            (near, rocm, version, built_together, &a.fit, &b.fit, names)
        })?;
        let (plugin, pjrt) = (plugin.offer.clone(), pjrt.offer.clone());
        let rocm = plugin.sdk_version.clone();
        Some((Pair { plugin, pjrt }, rocm))
    }

    fn reason_against(&self, offer: &Offer) -> String {
        let alone = |candidate: Candidate| {
            let other = if candidate.role == "pjrt" {
                "plugin"
            } else {
                "pjrt"
            };
            format!("no usable {other} wheel has its version and ROCm version")
        };
        self.candidate(offer).map_or_else(|reason| reason, alone)
    }
}
