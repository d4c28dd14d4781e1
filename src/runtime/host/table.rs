//! The libraries, versions and symbols of glibc, libstdc++ and libgcc, from `libraries.txt`.
//!
//! `tools/host_table.py` writes that file, whose first lines describe its format.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::age::{Age, Series};
use crate::elf::Cpu;

const TEXT: &str = include_str!("libraries.txt");

/// An index into [`Table::libraries`].
pub type LibraryId = usize;

pub struct Library {
    pub soname: &'static str,
    pub needed: Vec<&'static str>,
    /// In the order of the library's own table, which is not always that of their age.
    pub versions: Vec<&'static str>,
}

pub struct Definition {
    pub library: LibraryId,
    pub version: &'static str,
    pub is_default: bool,
    /// Where glibc 2.31 has it, if that is another library.
    pub old_home: Option<LibraryId>,
}

/// What the newest known host has, for one CPU. An older host has the same, up to some version.
pub struct Table {
    pub libraries: Vec<Library>,
    cpu: Cpu,
    symbols: OnceLock<Symbols>,
}

struct Symbols {
    /// Many symbols have the same definitions, so each has an index into `groups`.
    names: HashMap<Box<[u8]>, usize>,
    groups: Vec<Vec<Definition>>,
}

/// The lines of a table, after its opening comment.
pub(super) fn body(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.lines().skip_while(|line| line.starts_with('#'))
}

fn lines() -> impl Iterator<Item = &'static str> {
    body(TEXT)
}

/// Reads names that are written as `N:REST`: the first N characters of the one before, and then REST.
#[derive(Default)]
pub(super) struct Expander(Vec<u8>);

impl Expander {
    pub fn names(&mut self, line: &str) -> Vec<Box<[u8]>> {
        let expand = |(shared, rest): (&str, &str)| {
            self.0.truncate(shared.parse().unwrap_or(0));
            self.0.extend_from_slice(rest.as_bytes());
            self.0[..].into()
        };
        let words = line.split(' ').filter_map(|word| word.split_once(':'));
        words.map(expand).collect()
    }
}

impl Table {
    pub fn new(cpu: Cpu) -> Self {
        let library = |line: &'static str| {
            let mut words = line.split(' ');
            (words.nth(1) == Some(cpu.name())).then(|| Library {
                soname: words.next().unwrap_or_default(),
                needed: words.by_ref().take_while(|word| *word != ":").collect(),
                versions: words.collect(),
            })
        };
        let libraries = lines()
            .take_while(|line| line.starts_with('+'))
            .filter_map(library);
        Self {
            libraries: libraries.collect(),
            cpu,
            symbols: OnceLock::new(),
        }
    }

    fn read_symbols(&self) -> Symbols {
        let (mut names, mut groups, mut expander) = (
            HashMap::with_capacity(14_000),
            Vec::new(),
            Expander::default(),
        );
        for line in lines().skip_while(|line| line.starts_with('+')) {
            if line.starts_with('=') {
                groups.push(
                    line.split(' ')
                        .filter_map(|word| self.definition(word))
                        .collect(),
                );
                continue;
            }
            names.extend((expander.names(line).into_iter()).map(|name| (name, groups.len() - 1)));
        }
        Symbols { names, groups }
    }

    /// Reads `CPU:SONAME@VERSION`, with any `<OLD_HOME`, if it is for this CPU.
    fn definition(&self, word: &'static str) -> Option<Definition> {
        let (word, old_home) = word.split_once('<').unwrap_or((word, ""));
        let (soname, version) = word
            .strip_prefix(self.cpu.name())?
            .strip_prefix(':')?
            .split_once('@')?;
        Some(Definition {
            library: self.library(soname)?,
            version: version.trim_start_matches('@'),
            is_default: version.starts_with('@'),
            old_home: self.library(old_home),
        })
    }

    pub fn library(&self, soname: &str) -> Option<LibraryId> {
        self.libraries
            .iter()
            .position(|library| library.soname == soname)
    }

    /// Every version of a symbol, in every library.
    pub fn definitions(&self, symbol: &[u8]) -> &[Definition] {
        let Symbols { names, groups } = self.symbols.get_or_init(|| self.read_symbols());
        names.get(symbol).map_or(&[], |group| &groups[*group])
    }

    /// The age of a version that the table lacks, if a later release of `library` may have it.
    pub fn future_age(&self, library: LibraryId, version: &str) -> Option<Age> {
        let ages = |library: &Library| {
            Vec::from_iter(
                library
                    .versions
                    .iter()
                    .filter_map(|version| Age::of(version)),
            )
        };
        let newest = |series: Series| {
            self.libraries
                .iter()
                .flat_map(ages)
                .filter(|age| age.series == series)
                .max()
        };
        let age = if version.starts_with("GLIBC_ABI_") {
            Age {
                series: Series::Glibc,
                number: newest(Series::Glibc)?.number.next(),
            }
        } else {
            Age::of(version)?
        };
        let has_series = ages(&self.libraries[library])
            .iter()
            .any(|known| known.series == age.series);
        (has_series && age > newest(age.series)?).then_some(age)
    }

    /// The version of glibc from which libc has a symbol that was in another library. It got a new version then.
    pub fn arrival_in_libc(&self, symbol: &[u8]) -> &'static str {
        let versions = self
            .definitions(symbol)
            .iter()
            .map(|definition| definition.version);
        let moves = versions.filter(|version| ["GLIBC_2.32", "GLIBC_2.33"].contains(version));
        moves.min().unwrap_or("GLIBC_2.34")
    }

    /// Whether the loader binds an import that has no version to this definition.
    pub fn answers_unversioned(&self, definition: &Definition) -> bool {
        definition.is_default
            || self.libraries[definition.library].versions.first() == Some(&definition.version)
    }
}
