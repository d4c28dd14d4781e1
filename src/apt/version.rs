//! Debian package versions, ordered as dpkg orders them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};

/// `[epoch:]upstream[-revision]`. Equality is dpkg's too, so `1.0` equals `0:1.00-0`.
#[derive(Debug, Clone)]
pub struct Version(String);

impl Version {
    /// The version as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part between the epoch and the revision: `2.4` in `1:2.4-3`.
    pub fn upstream(&self) -> &str {
        split(&self.0).1
    }
}

/// Epoch, upstream version and revision, where an absent part is `None`.
fn split(text: &str) -> (Option<&str>, &str, Option<&str>) {
    let (epoch, rest) = match text.split_once(':') {
        Some((epoch, rest)) => (Some(epoch), rest),
        None => (None, text),
    };
    match rest.rsplit_once('-') {
        Some((upstream, revision)) => (epoch, upstream, Some(revision)),
        None => (epoch, rest, None),
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (epoch, upstream, revision) = split(text);
        let is_number = |part: &str| !part.starts_with(['+', '-']) && part.parse::<i32>().is_ok();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".+~-:_".contains(c);
        let fault = if !text.chars().all(is_allowed) {
            "only letters, digits and `.+~-:_` are allowed"
        } else if !epoch.is_none_or(is_number) {
            "the epoch, before the colon, must be a small number"
        } else if !upstream.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            "it must start with a digit or a letter"
        } else if revision.is_some_and(|part| part.is_empty() || part.contains(':')) {
            "the revision, after the last hyphen, is empty or has a colon"
        } else {
            return Ok(Self(text.to_owned()));
        };
        bail!("`{}` is not a version: {fault}", text.escape_debug())
    }
}

/// Compares runs of non-digits and runs of digits in turn.
fn compare_part(a: &str, b: &str) -> Ordering {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while !a.is_empty() || !b.is_empty() {
        let words = compare_words(take_run(&mut a, false), take_run(&mut b, false));
        let numbers = compare_numbers(take_run(&mut a, true), take_run(&mut b, true));
        if words.then(numbers).is_ne() {
            return words.then(numbers);
        }
    }
    Ordering::Equal
}

fn take_run<'a>(text: &mut &'a [u8], digits: bool) -> &'a [u8] {
    let end = text.iter().position(|b| b.is_ascii_digit() != digits);
    let (run, rest) = text.split_at(end.unwrap_or(text.len()));
    *text = rest;
    run
}

/// A tilde sorts before the end of the word, and letters before punctuation.
fn compare_words(a: &[u8], b: &[u8]) -> Ordering {
    let weight = |byte: Option<&u8>| match byte {
        Some(b'~') => -1,
        None => 0,
        Some(letter) if letter.is_ascii_alphabetic() => i32::from(*letter),
        Some(other) => i32::from(*other) + 256,
    };
    let places = 0..a.len().max(b.len());
    let left = places.clone().map(|at| weight(a.get(at)));
    left.cmp(places.map(|at| weight(b.get(at))))
}

/// Works on the digits, since numbers in versions may be of any length.
fn compare_numbers(a: &[u8], b: &[u8]) -> Ordering {
    let zeros = |digits: &[u8]| digits.iter().take_while(|digit| **digit == b'0').count();
    let (a, b) = (&a[zeros(a)..], &b[zeros(b)..]);
    (a.len(), a).cmp(&(b.len(), b))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (split(&self.0), split(&other.0));
        compare_part(a.0.unwrap_or(""), b.0.unwrap_or(""))
            .then_with(|| compare_part(a.1, b.1))
            .then_with(|| compare_part(a.2.unwrap_or(""), b.2.unwrap_or("")))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Built from few pieces, so that pairs often share a prefix or differ only in form.
    fn random_version(random: &mut fastrand::Rng) -> Version {
        let mut pick = |choices: &str| {
            random
                .choice(choices.split(' ').collect::<Vec<_>>())
                .map(String::from)
                .unwrap()
        };
        loop {
            let mut text = pick("    0: 1: 01: 10:") + &pick("0 1 1 1 01 9 10");
            for _ in 0..pick("0 1 2 3 4 6").parse().unwrap() {
                text += &pick(". . - - + ~ ~ : a Z z 0 00 1 9 10 18446744073709551616");
            }
            if let Ok(version) = text.parse() {
                return version;
            }
        }
    }

    /// If dpkg agrees on each pair of neighbours in a sorted list, it agrees on every pair.
    #[test]
    #[ignore = "needs dpkg; tests/run.sh includes it"]
    fn order_agrees_with_dpkg() {
        let full = std::env::var_os("RULES_ACCEL_FULL").is_some();
        let mut random = fastrand::Rng::with_seed(1);
        let count = if full { 20_000 } else { 1_000 };
        let mut versions: Vec<_> = (0..count).map(|_| random_version(&mut random)).collect();
        versions.sort();
        for (a, b) in versions.iter().zip(&versions[1..]) {
            let relation = if a == b { "eq" } else { "lt" };
            let arguments = ["--compare-versions", a.as_str(), relation, b.as_str()];
            let output = Command::new("dpkg").args(arguments).output().unwrap();
            assert!(output.status.success(), "dpkg denies {a} {relation} {b}");
        }
    }

    #[test]
    fn upstream_drops_the_epoch_and_the_last_revision() {
        for (text, upstream) in [("1:2.4-3", "2.4"), ("2.26.0", "2.26.0"), ("1-a-2", "1-a")] {
            assert_eq!(text.parse::<Version>().unwrap().upstream(), upstream);
        }
    }

    #[test]
    fn refuses_what_is_not_a_version() {
        for text in ["", "1 2", "a:1", ":1", "1:", "1-", "-1", "..", "1/2", "1é"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
