//! One package's entry in an index. Whatever leaves this file has been validated.

use anyhow::{Context, Result, bail, ensure};

use super::relation::Operator;
use super::release::Checksum;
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
    Sha512,
}

impl Field {
    pub const COUNT: usize = Self::Sha512 as usize + 1;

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
            (b's', _, 6) if name[3] == b'5' => (Self::Sha512, "SHA512"),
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
    /// The stanza's place in its index.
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

    /// The comma-separated entries of some fields.
    fn entries(&self, fields: &[Field]) -> impl Iterator<Item = &str> {
        let entries = fields.iter().flat_map(|field| self.get(*field).split(','));
        entries.filter(|entry| !entry.trim().is_empty())
    }

    fn flat_relations(&self, fields: &[Field], arch: &str) -> Result<Vec<Relation>> {
        let mut all = Vec::new();
        for entry in self.entries(fields) {
            all.extend(alternatives(entry)?);
        }
        all.retain(|relation| relation.applies_to(arch));
        Ok(all)
    }

    /// What is wrong with it that apt overlooks, and so do we.
    pub fn flaws(&self) -> Vec<String> {
        use Field::{Breaks, Conflicts, Depends, PreDepends, Provides};
        let entries = self.entries(&[PreDepends, Depends, Conflicts, Breaks, Provides]);
        let relations = entries.flat_map(|entry| entry.split('|').map(str::trim));
        let unreadable = relations.filter(|text| text.parse::<Relation>().is_err());
        let mut flaws: Vec<String> = unreadable
            .map(|text| format!("ignoring `{text}`, which is not a package relation"))
            .collect();
        let size = self.get(Field::Size);
        if size.contains(' ') {
            flaws.push(format!("ignoring what follows the number in Size `{size}`"));
        }
        flaws
    }

    pub fn name(&self) -> &str {
        self.get(Field::Package)
    }

    pub fn version(&self) -> Result<Version> {
        self.get(Field::Version).parse()
    }

    pub fn depends(&self, arch: &str) -> Result<Vec<Dependency>> {
        let mut all = Vec::new();
        for entry in self.entries(&[Field::PreDepends, Field::Depends]) {
            let alternatives = alternatives(entry)?;
            let dependency = if alternatives.is_empty() {
                entry.parse()?
            } else {
                Dependency { alternatives }
            };
            all.extend(dependency.for_arch(arch));
        }
        Ok(all)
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
        let mut provides: Provides = list.into_iter().map(split).collect();
        // Apt knows a package by its name in lower case.
        if self
            .name()
            .contains(|letter: char| letter.is_ascii_uppercase())
        {
            provides.push((self.name().to_ascii_lowercase(), self.version().ok()));
        }
        Ok(provides)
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

    /// The stanza's SHA-256, or failing that its SHA-512.
    pub fn checksum(&self) -> Result<Checksum> {
        let (name, text, digits) = match (self.get(Field::Sha256), self.get(Field::Sha512)) {
            ("", "") => bail!("it has no SHA256 or SHA512, so it cannot be pinned"),
            ("", text) => ("SHA512", text, 128),
            (text, _) => ("SHA256", text, 64),
        };
        let checksum = Checksum::parse(text).filter(|_| text.len() == digits);
        checksum.with_context(|| format!("{name} `{text}` is not {digits} hex digits"))
    }

    pub fn size(&self) -> Result<Option<u64>> {
        let text = self.get(Field::Size);
        let size = text.split_whitespace().next().map(str::parse).transpose();
        size.with_context(|| format!("Size `{text}` is not a number"))
    }

    /// `Filename` as the end of a URL, which cannot lead out of the repository.
    pub fn url_path(&self) -> Result<String> {
        let filename = self.get(Field::Filename);
        let is_odd = |c: char| c.is_control() || c == '\\' || c == char::REPLACEMENT_CHARACTER;
        // Apt reads `/pool/a.deb` from the top of the repository.
        let is_absolute = filename.starts_with('/') && !filename.ends_with(".deb");
        let mut is_inside = !is_absolute && !filename.contains("://") && !filename.contains(is_odd);
        let mut parts = Vec::new();
        for part in filename.split('/') {
            match part {
                "" | "." => {}
                ".." => is_inside &= parts.pop().is_some(),
                _ => parts.push(part),
            }
        }
        let filename = filename.escape_debug();
        ensure!(
            is_inside,
            "Filename `{filename}` is not a path inside the repository"
        );
        ensure!(!parts.is_empty(), "it has no Filename");
        Ok(crate::net::url::encode_path(parts.join("/").as_bytes()))
    }
}

/// The alternatives of one entry. One that has a relation's shape but an impossible name or
/// version, such as an unexpanded `${misc:Depends}`, matches no package and is left out.
fn alternatives(entry: &str) -> Result<Vec<Relation>> {
    let has_shape = |text: &str| {
        let (name, bound) = text.split_once('(').unwrap_or((text, ")"));
        name.split_whitespace().count() == 1 && bound.trim_end().ends_with(')')
    };
    let read = |text: &str| match text.parse() {
        Err(_) if has_shape(text) => None,
        result => Some(result),
    };
    entry.split('|').filter_map(read).collect()
}
