//! In what order mirrors are tried, how often, and what is said when all fail.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Error, Result};

use super::Route;
use super::url::Url;
use crate::limits;
use crate::report::{self, ErrorKind, Problem};

/// A server that asks for a longer pause is given up on.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

const MISSING: &str = "there is no such file";

pub enum Failure {
    /// The server says that there is no such file.
    Missing,
    /// Worth another try, after at least this pause.
    Transient(Error, Duration),
    /// This mirror would answer the same again.
    Refused(Error),
    /// The fault is on this machine, so no mirror can help.
    Local(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    /// The mirror's last attempt failed, so other mirrors go first.
    Shaky,
    /// The mirror used up its retries, so another mirror's "no such file" is believed without it.
    Down,
}

pub struct Retrier {
    retries: u64,
    /// By origin. Healthy ones are absent.
    health: Mutex<HashMap<String, Health>>,
    /// The origins that a warning has named.
    reported: Mutex<HashSet<String>>,
}

impl Retrier {
    pub fn new() -> Result<Self> {
        Ok(Self {
            retries: limits::RETRIES.get()?,
            health: Mutex::default(),
            reported: Mutex::default(),
        })
    }

    fn health(&self) -> MutexGuard<'_, HashMap<String, Health>> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Warns that a mirror was passed over, once for each server.
    fn report(&self, url: &Url, failure: &Failure) {
        let cause = match failure {
            Failure::Missing => MISSING.to_owned(),
            Failure::Transient(error, _) | Failure::Refused(error) | Failure::Local(error) => {
                format!("{error:#}")
            }
        };
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        if reported.insert(url.origin()) {
            report::warn(format_args!("skipping {url}: {cause}"));
        }
    }

    /// Tries every mirror before it pauses and tries any again.
    /// `None` if all the mirrors that are up say that the file does not exist.
    pub fn run<T>(
        &self,
        urls: &[Url],
        route: Route,
        mut attempt: impl FnMut(&Url) -> Result<T, Failure>,
    ) -> Result<Option<T>> {
        let mut mirrors: Vec<(&Url, Option<Failure>)> = urls.iter().map(|u| (u, None)).collect();
        mirrors.sort_by_cached_key(|(url, _)| self.health().get(&url.origin()).copied());
        let mut missing = false;
        let retries = if route.once { 0 } else { self.retries };
        for round in 0..=retries {
            if round > 0 {
                let asked = mirrors.iter().filter_map(|(_, last)| pause(last.as_ref()?));
                let Some(asked) = asked.max() else { break };
                std::thread::sleep(asked.max(backoff(round)));
            }
            for place in 0..mirrors.len() {
                let (url, last) = &mut mirrors[place];
                let down = self.health().get(&url.origin()) == Some(&Health::Down);
                if missing && down {
                    *last = None;
                } else if last.as_ref().is_none_or(|last| pause(last).is_some()) {
                    let result = attempt(url);
                    if let Err(Failure::Transient(..)) = result {
                        self.health().entry(url.origin()).or_insert(Health::Shaky);
                    } else {
                        self.health().remove(&url.origin());
                    }
                    match result {
                        Ok(value) => {
                            *last = None;
                            // A caller that picks a route reports on mirrors itself.
                            for (url, last) in mirrors.iter().filter(|_| route.rewrite.is_none()) {
                                last.iter().for_each(|failure| self.report(url, failure));
                            }
                            return Ok(Some(value));
                        }
                        Err(Failure::Local(error)) => return Err(error),
                        Err(failure) => {
                            missing |= matches!(failure, Failure::Missing);
                            *last = Some(failure);
                        }
                    }
                }
            }
        }
        let refused = mirrors
            .iter()
            .any(|m| matches!(m.1, Some(Failure::Refused(_))));
        let mut failures = Vec::new();
        for (url, last) in mirrors {
            let error = match last {
                None => continue,
                Some(Failure::Missing) => Error::msg(MISSING),
                Some(Failure::Refused(error) | Failure::Local(error)) => error,
                Some(Failure::Transient(error, _)) => {
                    let before = self.health().insert(url.origin(), Health::Down);
                    if missing && !refused && before != Some(Health::Down) {
                        report::warn(format_args!("skipping {url}: {error:#}"));
                    }
                    error
                }
            };
            failures.push((url, Problem::of(&error)));
        }
        match (refused, missing) {
            (true, _) => Err(summary(&failures).into()),
            (false, true) => Ok(None),
            (false, false) => Err(summary(&failures).with_kind(ErrorKind::Unreachable).into()),
        }
    }
}

/// How long to wait before trying again, if that is worth it.
fn pause(failure: &Failure) -> Option<Duration> {
    match failure {
        Failure::Transient(_, asked) if *asked <= LONGEST_PAUSE => Some(*asked),
        _ => None,
    }
}

/// Doubles each round, with jitter so that parallel downloads do not return together.
fn backoff(round: u64) -> Duration {
    let jitter = 1.0 + (RandomState::new().hash_one(round) % 256) as f64 / 1024.0;
    (FIRST_PAUSE * (1 << (round - 1).min(8)))
        .mul_f64(jitter)
        .min(LONGEST_PAUSE)
}

/// Each mirror with its fault, and the first remedy and kind among them.
fn summary(failures: &[(&Url, Problem)]) -> Problem {
    let lines =
        (failures.iter()).map(|(url, problem)| format!("cannot download {url}\n  {problem}"));
    Problem {
        message: lines.collect::<Vec<_>>().join("\n  "),
        hints: (failures.iter().map(|(_, problem)| problem.hints.clone()))
            .find(|hints| !hints.is_empty())
            .unwrap_or_default(),
        kind: failures.iter().find_map(|(_, problem)| problem.kind),
    }
}
