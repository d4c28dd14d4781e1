//! The `Release` file, which lists a repository's indexes and their hashes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use crate::limits::LINE_LENGTH;

/// The fields of a release file, once any signature is off.
#[derive(Debug, Default)]
pub struct Release {
    /// Names are in lower case.
    fields: BTreeMap<String, String>,
    /// By path, relative to the release file. Only files with a [`Checksum`] are here.
    pub files: BTreeMap<String, Listed>,
    /// In seconds since 1970.
    pub valid_until: Option<i64>,
    /// The first line that was skipped because it makes no sense, as apt skips it.
    pub skipped: Option<String>,
}

/// What a release file promises about another file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub checksum: Checksum,
    pub size: u64,
}

/// A hash that is strong enough to trust, in lower-case hexadecimal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Checksum {
    Sha256(String),
    Sha512(String),
}

impl Checksum {
    /// Tells the algorithm by the length.
    pub fn parse(text: &str) -> Option<Self> {
        match text.len() {
            _ if !text.bytes().all(|byte| byte.is_ascii_hexdigit()) => None,
            64 => Some(Self::Sha256(text.to_ascii_lowercase())),
            128 => Some(Self::Sha512(text.to_ascii_lowercase())),
            _ => None,
        }
    }

    /// The name of its field, and of its folder under `by-hash`.
    pub fn algorithm(&self) -> &'static str {
        match self {
            Self::Sha256(_) => "SHA256",
            Self::Sha512(_) => "SHA512",
        }
    }

    pub fn hex(&self) -> &str {
        let (Self::Sha256(hex) | Self::Sha512(hex)) = self;
        hex
    }
}

impl Release {
    pub fn parse(text: &str) -> Result<Self> {
        let mut release = Self::default();
        release.read_fields(text)?;
        // The download cache is keyed by SHA-256, so that one wins where a file has both.
        for field in ["sha512", "sha256"] {
            let list = release.fields.remove(field).unwrap_or_default();
            let mut faulty = None;
            let mut has_sound_line = false;
            for line in list.lines().filter(|line| !line.is_empty()) {
                match parse_listed(line) {
                    Some((path, listed)) => {
                        has_sound_line = true;
                        release.files.insert(path.to_owned(), listed);
                    }
                    None => faulty = faulty.or(Some(line)),
                }
            }
            if let Some(line) = faulty {
                ensure!(has_sound_line, "`{line}` is not a hash, a size and a path");
                release.skipped.get_or_insert_with(|| line.to_owned());
            }
        }
        if let Some(date) = release.field("valid-until") {
            let seconds = parse_date(date).or_else(|| parse_old_date(date));
            release.valid_until =
                Some(seconds.with_context(|| format!("Valid-Until `{date}` is not a date"))?);
        }
        Ok(release)
    }

    /// `name` is in lower case.
    pub fn field(&self, name: &str) -> Option<&str> {
        let value = self.fields.get(name)?.trim();
        (!value.is_empty()).then_some(value)
    }

    /// Whether the field, named in lower case, says `yes`.
    pub fn flag(&self, name: &str) -> bool {
        self.field(name)
            .is_some_and(|value| value.eq_ignore_ascii_case("yes"))
    }

    /// Reads the first stanza, which is all that apt reads.
    fn read_fields(&mut self, text: &str) -> Result<()> {
        let max_line = LINE_LENGTH.get()?;
        let mut fields: Vec<(String, String)> = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            if line.len() as u64 > max_line {
                return Err(LINE_LENGTH.exceeded(max_line));
            }
            let is_folded = line.starts_with([' ', '\t']);
            match (fields.last_mut(), line.split_once(':')) {
                (Some(_), _) if line.is_empty() => break,
                _ if line.trim().is_empty() || line.starts_with('#') => {}
                (Some((_, value)), _) if is_folded => value.extend(["\n", line.trim()]),
                (_, Some((name, value))) if !name.contains('<') => {
                    fields.push((name.trim().to_ascii_lowercase(), value.trim().to_owned()));
                }
                (Some(_), _) => drop(self.skipped.get_or_insert_with(|| line.to_owned())),
                (None, _) => bail!("line {number} is not a field of a release file"),
            }
        }
        ensure!(!fields.is_empty(), "it is empty");
        self.fields = fields.into_iter().collect();
        Ok(())
    }
}

fn parse_listed(line: &str) -> Option<(&str, Listed)> {
    let (hash, rest) = line.split_once([' ', '\t'])?;
    let (size, path) = rest.trim_start().split_once([' ', '\t'])?;
    let listed = Listed {
        checksum: Checksum::parse(hash)?,
        size: size.parse().ok()?,
    };
    Some((path.trim_start().trim_start_matches("./"), listed))
}

/// Seconds since 1970 for a date in one of HTTP's two older forms, which apt reads too.
fn parse_old_date(text: &str) -> Option<i64> {
    let time = httpdate::parse_http_date(text).ok()?;
    let since = time.duration_since(std::time::UNIX_EPOCH).ok()?;
    since.as_secs().try_into().ok()
}

/// Seconds since 1970 for a date such as `Sat, 21 Nov 2026 09:15:44 UTC`.
fn parse_date(text: &str) -> Option<i64> {
    const MONTHS: [&str; 12] = [
        "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec", "jan", "feb",
    ];
    let text = text.split_once(',').map_or(text, |(_weekday, rest)| rest);
    let words: Vec<&str> = text.split([' ', ':']).filter(|w| !w.is_empty()).collect();
    let [day, month, year, hour, minute, second, zone] = words[..] else {
        return None;
    };
    let number = |word: &str, max: u16| {
        word.parse::<u16>()
            .ok()
            .filter(|n| *n <= max)
            .map(i64::from)
    };
    let east = match zone {
        "UTC" | "GMT" | "Z" => 0,
        _ => i64::from(zone.parse::<i16>().ok()?),
    };
    // Counting from March puts the leap day at the end of the year.
    let month = MONTHS.iter().position(|m| m.eq_ignore_ascii_case(month))? as i64;
    let year = number(year, 9999)? - month / 10;
    let leap_days = year / 4 - year / 100 + year / 400;
    let days = year * 365 + leap_days + (153 * month + 2) / 5 + number(day, 31)? - 719_469;
    let hours = days * 24 + number(hour, 23)? - east / 100;
    Some((hours * 60 + number(minute, 59)? - east % 100) * 60 + number(second, 60)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_gnu_date() {
        for (text, seconds) in [
            ("Thu, 01 Jan 1970 00:00:00 UTC", 0),
            ("Thu, 29 Feb 2024 23:59:59 GMT", 1_709_251_199),
            ("Fri,  1 Mar 2024 1:30:00 +0130", 1_709_251_200),
            ("29 Feb 2024 19:00:00 -0500", 1_709_251_200),
            ("Mon, 01 Mar 2100 00:00:00 Z", 4_107_542_400),
        ] {
            assert_eq!(parse_date(text), Some(seconds), "{text}");
        }
    }

    #[test]
    fn reads_files_whatever_the_line_ends_and_case() {
        let hash = "AB".repeat(32);
        let text = format!("\nSuite: x\r\nsha256:\r\n {hash}   12 ./main/Packages\r\n\r\nSuite: y");
        let release = Release::parse(&text).unwrap();
        assert_eq!(release.field("suite"), Some("x"));
        assert_eq!(release.files["main/Packages"].size, 12);
        let checksum = &release.files["main/Packages"].checksum;
        assert_eq!(checksum.hex(), "ab".repeat(32));
    }

    #[test]
    fn refuses_what_is_not_a_release_file() {
        for text in [
            "",
            "<html><a href=\"http://x\">",
            "SHA256:\n ../../x 1 Packages",
            "Valid-Until: tomorrow",
            "Valid-Until: 1 Jan 99999999999999999999 0:0:0 UTC",
        ] {
            assert!(Release::parse(text).is_err(), "{text}");
        }
    }
}
