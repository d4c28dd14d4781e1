//! Logins from `$NETRC` or `~/.netrc`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::limits::FILE_SIZE;
use crate::report::with_hint;
use crate::text::decode_lossy;

#[derive(Default)]
pub struct Netrc(Vec<Machine>);

#[derive(Default)]
struct Machine {
    /// `None` for the `default` entry.
    machine: Option<String>,
    login: String,
    password: String,
}

impl Netrc {
    pub fn load() -> Result<Self> {
        let usual = || Some(std::env::home_dir()?.join(".netrc")).filter(|path| path.exists());
        let Some(path) = super::variable("NETRC").map(PathBuf::from).or_else(usual) else {
            return Ok(Self::default());
        };
        // A comment in another encoding must not cost the logins.
        let read = || Self::parse(&decode_lossy(&FILE_SIZE.read_from(File::open(&path)?)?));
        read().with_context(|| format!("cannot read the netrc file {}", path.display()))
    }

    /// Errors quote nothing, since any word may be a password.
    pub fn parse(mut rest: &str) -> Result<Self> {
        let text = rest;
        let mut entries: Vec<Machine> = Vec::new();
        loop {
            rest = rest.trim_start();
            if rest.starts_with('#') {
                rest = rest.split_once('\n').unwrap_or_default().1;
                continue;
            }
            let offset = text.len() - rest.len();
            let malformed = || {
                let line = text[..offset].matches('\n').count() + 1;
                with_hint(
                    format!("line {line} is malformed"),
                    "write `machine HOST login USER password SECRET` in UTF-8, and put a value \
                     that has spaces in double quotes",
                )
            };
            let Some(keyword) = word(&mut rest) else {
                return Ok(Self(entries));
            };
            let is_text = |value: &String| !value.contains(char::REPLACEMENT_CHARACTER);
            let mut value = || word(&mut rest).filter(is_text).ok_or_else(malformed);
            match (keyword.to_ascii_lowercase().as_str(), entries.last_mut()) {
                ("default", _) => entries.push(Machine::default()),
                ("machine", _) => entries.push(Machine {
                    machine: Some(value()?.to_ascii_lowercase()),
                    ..Machine::default()
                }),
                ("login" | "user", Some(entry)) => entry.login = value()?,
                ("password", Some(entry)) => entry.password = value()?,
                ("account" | "port" | "protocol", Some(_)) => drop(value()?),
                ("macdef", _) => {
                    let body = rest
                        .split_inclusive('\n')
                        .take_while(|l| !l.trim().is_empty());
                    rest = &rest[body.map(str::len).sum()..];
                }
                _ => return Err(malformed()),
            }
        }
    }

    /// The login and password for a host, or with `None` those of the `default` entry.
    pub fn login(&self, host: Option<&str>) -> Option<(String, String)> {
        let entry = self.0.iter().find(|e| e.machine.as_deref() == host)?;
        Some((entry.login.clone(), entry.password.clone()))
    }
}

/// Takes the next word, which may be in double quotes.
fn word(rest: &mut &str) -> Option<String> {
    let text = rest.trim_start();
    if let Some(quoted) = text.strip_prefix('"') {
        let (mut chars, mut word) = (quoted.chars(), String::new());
        while let Some(c) = chars.next().filter(|c| *c != '\n') {
            match c {
                '"' => {
                    *rest = chars.as_str();
                    return Some(word);
                }
                '\\' => word.extend(chars.next()),
                _ => word.push(c),
            }
        }
    }
    let word;
    (word, *rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    (!word.is_empty()).then(|| word.to_owned())
}
