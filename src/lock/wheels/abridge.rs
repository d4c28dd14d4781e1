//! Keeps the error short when none of thousands of wheels fits.

use std::collections::BTreeSet;

use pep440_rs::{Operator, Version};

use super::choose::ProjectChooser;
use crate::wheel::name::WheelName;
use crate::wheel::offer::{self, LONG_LIST, PassedOver};

/// How many versions are named at each end of the list, and on each side of the one asked for.
const NEIGHBOURS: usize = 3;

fn wheel_of(label: &str) -> Option<WheelName> {
    label.split(' ').next()?.parse().ok()
}

/// The nearest files of a long list. Those of versions that were not asked for become one line.
pub fn abridged(mut files: PassedOver, chooser: &ProjectChooser) -> PassedOver {
    if files.len() <= LONG_LIST {
        return files;
    }
    let other_version = |label: &str| {
        let wheel = wheel_of(label).filter(|wheel| wheel.project == chooser.project)?;
        (!chooser.allows(&wheel.version)).then_some(wheel.version)
    };
    let others: Vec<_> = (files.extract_if(.., |file| other_version(&file.0).is_some())).collect();
    let mut files = offer::shortened(&files, LONG_LIST);
    if !others.is_empty() {
        let versions = others.iter().filter_map(|(label, _)| other_version(label));
        let versions = Vec::from_iter(BTreeSet::from_iter(versions));
        let label = format!("{} files of other versions", others.len());
        files.push((label, sample(&versions, chooser)));
    }
    files
}

/// A remedy, if the manifest names one version and only a later build of it is on offer.
pub fn suggest_version(files: &PassedOver, chooser: &ProjectChooser) -> Option<String> {
    let asked = (chooser.specifiers())
        .find(|bound| *bound.operator() == Operator::Equal)?
        .version();
    let wheels = (files.iter()).filter_map(|(label, _)| wheel_of(label));
    let versions =
        (wheels.filter(|wheel| wheel.project == chooser.project)).map(|wheel| wheel.version);
    let builds: Vec<Version> = versions
        .filter(|version| version.release() == asked.release())
        .collect();
    let near = builds
        .iter()
        .max()
        .filter(|_| !builds.iter().any(|build| chooser.allows(build)))?;
    Some(format!(
        "{near} is on offer, and is not the same version as {asked}; write `version = \"{}.*\"` to take it",
        asked.only_release()
    ))
}

/// The oldest and the newest of sorted versions, and those beside any that the manifest names.
fn sample(versions: &[Version], chooser: &ProjectChooser) -> String {
    let named = (chooser.specifiers())
        .map(|bound| versions.partition_point(|version| version < bound.version()));
    let centres: Vec<usize> = named.chain([0, versions.len()]).collect();
    let is_shown = |place: usize| {
        (centres.iter())
            .any(|centre| (centre.saturating_sub(NEIGHBOURS)..centre + NEIGHBOURS).contains(&place))
    };
    let mut shown: Vec<String> = (versions.iter().enumerate())
        .map(|(place, version)| {
            if is_shown(place) {
                format!("`{version}`")
            } else {
                "…".to_owned()
            }
        })
        .collect();
    shown.dedup();
    shown.join(", ")
}
