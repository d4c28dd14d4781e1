//! One package's entry in an index. Whatever leaves this file has been validated.

use anyhow::{Context, Result, bail, ensure};

use super::relation::{Operator, parse_list};
use super::release::parse_sha256;
use super::{Dependency, Relation, Version};

/// Provided names, each with its version if it has one.
pub type Provides = Vec<(String, Option<Version>)>;

/// The fields that solving uses.
#[derive(Debug, Clone, Copy)]
pub enum Field {
    Package,
    Version,
    Architecture,
    Provides,
    PreDepends,
    Depends,
    Conflicts,
    Breaks,
    Essential,
    Important,
    Protected,
    Priority,
    Filename,
    Size,
    Sha256,
}

impl Field {
    pub const COUNT: usize = Self::Sha256 as usize + 1;

    /// Runs for every line of an index, so it makes at most one comparison of whole names.
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        let [first, _, third, ..] = *name else {
            return None;
        };
        let (field, spelling) = match (first | 0x20, third | 0x20, name.len()) {
            (b'p', _, 7) => (Self::Package, "Package"),
            (b'v', _, 7) => (Self::Version, "Version"),
            (b'a', _, 12) => (Self::Architecture, "Architecture"),
            (b'p', b'o', 8) => (Self::Provides, "Provides"),
            (b'p', _, 11) => (Self::PreDepends, "Pre-Depends"),
            (b'd', _, 7) => (Self::Depends, "Depends"),
            (b'c', _, 9) => (Self::Conflicts, "Conflicts"),
            (b'b', _, 6) => (Self::Breaks, "Breaks"),
            (b'e', _, 9) => (Self::Essential, "Essential"),
            (b'i', _, 9) => (Self::Important, "Important"),
            (b'p', _, 9) => (Self::Protected, "Protected"),
            (b'p', b'i', 8) => (Self::Priority, "Priority"),
            (b'f', _, 8) => (Self::Filename, "Filename"),
            (b's', _, 4) => (Self::Size, "Size"),
            (b's', _, 6) => (Self::Sha256, "SHA256"),
            _ => return None,
        };
        let spelling = spelling.as_bytes();
        (name == spelling || name.eq_ignore_ascii_case(spelling)).then_some(field)
    }
}

/// The unparsed fields of a package with a valid name.
#[derive(Debug, Clone)]
pub struct Stanza {
    /// Its place in its index.
    pub number: u32,
    /// One line for each [`Field`].
    record: String,
}

impl Stanza {
    pub fn new(number: u32, record: &[u8]) -> Self {
        let record = String::from_utf8_lossy(record).into_owned();
        Self { number, record }
    }

    fn get(&self, field: Field) -> &str {
        let line = self.record.split('\n').nth(field as usize);
        line.unwrap_or("").trim_ascii()
    }

    fn relations(&self, fields: &[Field], arch: &str) -> Result<Vec<Dependency>> {
        let mut all = Vec::new();
        for field in fields {
            let list = parse_list(self.get(*field))?;
            all.extend(list.iter().filter_map(|entry| entry.for_arch(arch)));
        }
        Ok(all)
    }

    fn flat_relations(&self, fields: &[Field], arch: &str) -> Result<Vec<Relation>> {
        let list = self.relations(fields, arch)?.into_iter();
        Ok(list.flat_map(|entry| entry.alternatives).collect())
    }

    pub fn name(&self) -> &str {
        self.get(Field::Package)
    }

    pub fn version(&self) -> Result<Version> {
        self.get(Field::Version).parse()
    }

    pub fn depends(&self, arch: &str) -> Result<Vec<Dependency>> {
        self.relations(&[Field::PreDepends, Field::Depends], arch)
    }

    /// `Conflicts` and `Breaks`, which mean the same where nothing is upgraded in place.
    pub fn conflicts(&self, arch: &str) -> Result<Vec<Relation>> {
        self.flat_relations(&[Field::Conflicts, Field::Breaks], arch)
    }

    pub fn provides(&self, arch: &str) -> Result<Provides> {
        let mut list = self.flat_relations(&[Field::Provides], arch)?;
        list.retain(|relation| relation.is_native(arch));
        let split = |relation: Relation| {
            let exact = relation
                .constraint
                .filter(|c| c.operator == Operator::Equal);
            (relation.name, exact.map(|constraint| constraint.version))
        };
        Ok(list.into_iter().map(split).collect())
    }

    /// How apt ranks it among the providers of a name; the lowest wins.
    pub fn rank(&self) -> usize {
        const PRIORITIES: [&str; 4] = ["required", "important", "standard", "optional"];
        let says_yes = |field| self.get(field) == "yes";
        let priority = self.get(Field::Priority);
        if says_yes(Field::Essential) {
            0
        } else if says_yes(Field::Important) || says_yes(Field::Protected) {
            1
        } else {
            let place = PRIORITIES.iter().position(|known| *known == priority);
            2 + place.unwrap_or(PRIORITIES.len())
        }
    }

    pub fn sha256(&self) -> Result<String> {
        let text = self.get(Field::Sha256);
        ensure!(!text.is_empty(), "it has no SHA256, so it cannot be pinned");
        parse_sha256(text).with_context(|| format!("SHA256 `{text}` is not 64 hex digits"))
    }

    pub fn size(&self) -> Result<Option<u64>> {
        let text = self.get(Field::Size);
        let size = (!text.is_empty()).then(|| text.parse()).transpose();
        size.with_context(|| format!("Size `{text}` is not a number"))
    }

    /// `Filename` as the end of a URL, which cannot lead out of the repository.
    pub fn url_path(&self) -> Result<String> {
        let filename = self.get(Field::Filename);
        let mut parts: Vec<&str> = filename.split('/').collect();
        parts.retain(|part| !matches!(*part, "" | "."));
        ensure!(!parts.is_empty(), "it has no Filename");
        let is_odd = |c: char| c.is_control() || c == '\\' || c == char::REPLACEMENT_CHARACTER;
        let is_absolute = filename.starts_with('/') || filename.contains("://");
        if is_absolute || parts.contains(&"..") || filename.contains(is_odd) {
            let filename = filename.escape_debug();
            bail!("Filename `{filename}` is not a path inside the repository");
        }
        Ok(crate::net::url::encode_path(parts.join("/").as_bytes()))
    }
}
