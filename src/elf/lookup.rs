//! Finds a symbol in one file, by the rules of glibc's `dl-lookup.c` and `dl-version.c`.

use object::{LittleEndian as LE, elf};

use super::image::Symbol;
use super::loadable::Loadable;
use super::relocations::{Reference, Use, is_hidden};
use super::tables::{Tables, VersionNeed, is_defined};
use super::versions::{HIDDEN, UNVERSIONED};

/// A symbol that the loader must find for a file.
#[derive(Clone, Copy)]
pub struct Import<'a> {
    pub name: &'a [u8],
    pub version: Option<VersionNeed<'a>>,
    pub is_weak: bool,
    /// A program copies it, so the program's own definition does not count.
    pub is_copied: bool,
    /// The import is a thread-local variable that the file reaches at a fixed offset from the thread.
    pub uses_static_tls: bool,
    /// A program gives it an address of its own, by a copy or by an entry of its PLT.
    is_relocated_into_program: bool,
    hash: u32,
}

/// How a file answers an import.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Export {
    Usable,
    /// The symbol is protected, and the file forbids what the importing program does with it.
    NeedsIndirectAccess,
}

/// How a file answers another's need for a version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VersionOffer {
    Defined,
    Undefined,
    /// The library's list of versions is in an unknown format.
    Unreadable,
    /// The library defines no version, but needs some of other libraries.
    NoDefinitions,
    /// The library has no version table at all.
    NoTable,
}

impl VersionNeed<'_> {
    /// The loader compares the hashes of versions before their names.
    pub fn has_right_hash(&self) -> bool {
        self.hash == elf::hash(self.name)
    }
}

impl Loadable {
    pub fn offer(&self, need: &VersionNeed) -> VersionOffer {
        let tables = &self.tables;
        let mut defined =
            (tables.definitions.iter()).map(|version| (version.hash, tables.string(version.name)));
        if !tables.has_versions() {
            VersionOffer::NoTable
        } else if tables.definitions.is_empty() {
            VersionOffer::NoDefinitions
        } else if !self.has_readable_definitions {
            VersionOffer::Unreadable
        } else if defined.any(|version| version == (need.hash, need.name)) {
            VersionOffer::Defined
        } else {
            VersionOffer::Undefined
        }
    }

    pub fn defined_versions(&self) -> impl Iterator<Item = &[u8]> {
        (self.tables.definitions.iter()).map(|version| self.tables.string(version.name))
    }

    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        (self.references.external.iter()).map(|reference| self.tables.import(reference))
    }

    /// `None` unless the loader would bind `import` to a symbol of this file.
    pub fn export(&self, import: &Import) -> Option<Export> {
        let is_protected = self.tables.find(import)?.st_visibility() == elf::STV_PROTECTED;
        Some(
            if is_protected && self.needs_indirect_access && import.is_relocated_into_program {
                Export::NeedsIndirectAccess
            } else {
                Export::Usable
            },
        )
    }
}

impl Tables {
    pub(super) fn import(&self, reference: &Reference) -> Import<'_> {
        let symbol = &self.symbols[reference.symbol];
        let is_copied = reference.usage == Use::Copy;
        Import {
            name: self.name(symbol),
            version: self.version_of(reference.symbol),
            is_weak: symbol.st_bind() == elf::STB_WEAK,
            is_copied,
            uses_static_tls: reference.usage == Use::StaticTls,
            is_relocated_into_program: is_copied
                || (!is_defined(symbol) && symbol.st_value.get(LE) != 0),
            hash: reference.hash,
        }
    }

    /// A symbol's version. One that the file defines itself has no library.
    fn version_of(&self, symbol: usize) -> Option<VersionNeed<'_>> {
        let index = Some(self.version(symbol) & !HIDDEN).filter(|index| *index > UNVERSIONED)?;
        match self
            .definitions
            .iter()
            .find(|version| version.index & !HIDDEN == index)
        {
            Some(version) => Some(VersionNeed {
                library: b"",
                name: self.string(version.name),
                is_weak: false,
                hash: version.hash,
            }),
            None => self.version_need(symbol),
        }
    }

    pub(super) fn find(&self, import: &Import) -> Option<&Symbol> {
        let mut exact = None;
        // Definitions that do in place of an exact one, provided that there is only one of them.
        let (mut substitute, mut substitutes) = (None, 0);
        let accept = |index: usize| {
            let is_candidate =
                |symbol: &&Symbol| can_be_bound(symbol) && self.name(symbol) == import.name;
            let Some(symbol) = self.symbols.get(index).filter(is_candidate) else {
                return false;
            };
            let (is_exact, may_substitute) = match import.version {
                _ if !self.has_versions() => (true, false),
                // A reference from before there were versions gets the oldest one, or the default.
                None => (self.version(index) & !HIDDEN <= UNVERSIONED + 1, true),
                Some(wanted) => match self.version_of(index) {
                    Some(version) => (
                        (version.hash, version.name) == (wanted.hash, wanted.name),
                        false,
                    ),
                    None => (false, true),
                },
            };
            if is_exact {
                exact = Some(symbol);
            } else if may_substitute && self.version(index) < HIDDEN {
                (substitute, substitutes) = (Some(symbol), substitutes + 1);
            }
            is_exact
        };
        match (&self.gnu, &self.sysv) {
            (Some(table), _) => table.any(import.hash, accept),
            (None, Some(table)) => table.any(import.name, accept),
            (None, None) => false,
        };
        let is_visible = |symbol: &&Symbol| {
            !is_hidden(symbol)
                && matches!(
                    symbol.st_bind(),
                    elf::STB_GLOBAL | elf::STB_WEAK | elf::STB_GNU_UNIQUE
                )
        };
        exact
            .or(substitute.filter(|_| substitutes == 1))
            .filter(is_visible)
    }
}

fn can_be_bound(symbol: &Symbol) -> bool {
    let has_value = symbol.st_value.get(LE) != 0 || symbol.st_shndx.get(LE) == elf::SHN_ABS;
    is_defined(symbol)
        && match symbol.st_type() {
            elf::STT_TLS => true,
            elf::STT_NOTYPE
            | elf::STT_OBJECT
            | elf::STT_FUNC
            | elf::STT_COMMON
            | elf::STT_GNU_IFUNC => has_value,
            _ => false,
        }
}
