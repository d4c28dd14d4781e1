//! Which of a repository's mirrors to use. Mirrors may hold different snapshots, so the release
//! file, its signature and every index come from one, and a fault in any of them rejects it whole.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use anyhow::{Error, Result};

use super::source::{Mirror, Repository};
use super::suite::{Coverage, Suite};
use crate::net::Client;
use crate::report::{ErrorKind, Problem, is_kind, warn};

pub(super) struct Mirrors<'a> {
    source: &'a Repository,
    arches: &'a [String],
    untried: VecDeque<Mirror>,
    /// The mirrors whose release file lacks something. That file may be cut short, so the others go first.
    lacking: Vec<Suite>,
    /// By number, each rejected mirror as it is shown, with its fault.
    faults: BTreeMap<usize, (String, Error)>,
}

impl<'a> Mirrors<'a> {
    pub fn new(client: &Client, source: &'a Repository, arches: &'a [String]) -> Result<Self> {
        let mut untried = source.mirrors(client)?;
        untried.retain(|mirror| !source.avoided.contains(&mirror.number));
        Ok(Self {
            source,
            arches,
            untried: untried.into(),
            lacking: Vec::new(),
            faults: BTreeMap::new(),
        })
    }

    /// The best mirror that is left, with its release file verified. If none is, the error names
    /// every fault.
    pub fn open_next(&mut self, client: &Client) -> Result<Suite> {
        while let Some(mirror) = self.untried.pop_front() {
            match Suite::open(client, self.source, &mirror) {
                Ok(suite) if suite.coverage(self.arches) == Coverage::Whole => return Ok(suite),
                Ok(suite) => self.lacking.push(suite),
                Err(fault) => self.reject(mirror, fault),
            }
        }
        // Where one mirror has a release file, even a bad one, no other's index is taken unchecked.
        if self.faults.values().any(|(_, fault)| !is_absence(fault)) {
            (self.lacking).retain(|suite| suite.coverage(self.arches) != Coverage::NoRelease);
        }
        let rank = |suite: &Suite| (suite.coverage(self.arches), Reverse(suite.mirror.number));
        self.lacking.sort_by_cached_key(rank);
        self.lacking.pop().ok_or_else(|| self.summary())
    }

    /// A mirror that could not be reached gets its retries after the others have had their turn.
    pub fn reject(&mut self, mut mirror: Mirror, fault: Error) {
        let may_recover = mirror.route.once && is_kind(&fault, ErrorKind::Unreachable);
        (self.faults).insert(mirror.number, (mirror.shown.clone(), fault));
        if may_recover {
            mirror.route.once = false;
            self.untried.push_back(mirror);
        }
    }

    /// Whether a mirror remains that has not been rejected.
    pub fn has_more(&self) -> bool {
        !self.untried.is_empty() || !self.lacking.is_empty()
    }

    /// Warns of each mirror that was passed over for the one that is used.
    pub fn report(&self, used: &Suite) {
        let faults = (self.faults.iter()).filter(|(number, _)| **number != used.mirror.number);
        for (_, (mirror, fault)) in faults {
            warn(format_args!("skipping the mirror {mirror}: {fault:#}"));
        }
        let is_worse = |suite: &&Suite| suite.coverage(self.arches) < used.coverage(self.arches);
        for suite in self.lacking.iter().filter(is_worse) {
            warn(format_args!(
                "skipping the mirror {}: its release file is missing or incomplete",
                suite.mirror.shown
            ));
        }
        used.warnings.iter().for_each(warn);
    }

    fn summary(&mut self) -> Error {
        let mut faults: Vec<_> = std::mem::take(&mut self.faults).into_values().collect();
        if faults.len() == 1 {
            return faults.remove(0).1;
        }
        let kind = if faults
            .iter()
            .all(|(_, fault)| is_kind(fault, ErrorKind::NotFound))
        {
            Some(ErrorKind::NotFound)
        } else {
            let is_unreachable = faults.iter().all(|(_, fault)| is_absence(fault));
            is_unreachable.then_some(ErrorKind::Unreachable)
        };
        let lines = (faults.iter()).map(|(mirror, fault)| format!("at {mirror}: {fault:#}"));
        Error::new(Problem {
            message: lines.collect::<Vec<_>>().join("\n  "),
            hints: (faults.iter().map(|(_, fault)| Problem::of(fault).hints))
                .find(|hints| !hints.is_empty())
                .unwrap_or_default(),
            kind,
        })
    }
}

/// Whether the mirror served nothing at all, as opposed to something wrong.
fn is_absence(fault: &Error) -> bool {
    is_kind(fault, ErrorKind::NotFound) || is_kind(fault, ErrorKind::Unreachable)
}
