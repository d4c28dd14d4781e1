//! The dynamic tables of a file, found as the loader finds them.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, DynamicTag};
use object::pod::bytes_of_slice;

use super::hash::{Gnu, Sysv};
use super::image::{Dynamic, Image, Relocation, Segment, Symbol, damaged, of_type, size};
use super::versions::{self, HIDDEN, Need, UNVERSIONED, Version};

/// The entries that point at a table which [`Tables::encode`] can write or which is only moved.
pub(super) const TABLE_TAGS: [DynamicTag; 7] = [
    elf::DT_HASH,
    elf::DT_GNU_HASH,
    elf::DT_SYMTAB,
    elf::DT_STRTAB,
    elf::DT_VERSYM,
    elf::DT_VERDEF,
    elf::DT_VERNEED,
];

#[derive(Clone, Default)]
pub struct Tables {
    pub(super) dynamic: Dynamic,
    pub(super) strings: Vec<u8>,
    pub(super) symbols: Vec<Symbol>,
    /// One index a symbol, or none at all.
    pub(super) versions: Vec<u16>,
    pub(super) needs: Vec<Need>,
    pub(super) definitions: Vec<Version>,
    pub(super) gnu: Option<Gnu>,
    pub(super) sysv: Option<Sysv>,
    needs_size: u64,
    definitions_size: u64,
}

/// A version that a file needs of a library.
#[derive(Clone, Copy)]
pub struct VersionNeed<'a> {
    pub library: &'a [u8],
    pub name: &'a [u8],
    pub is_weak: bool,
    pub(super) hash: u32,
}

pub(super) fn is_defined(symbol: &Symbol) -> bool {
    symbol.st_shndx.get(LE) != elf::SHN_UNDEF
}

impl Tables {
    /// `None` for a statically linked file.
    pub fn read(image: &Image) -> Result<Option<Self>> {
        let Some(segment @ Segment { file_size: 1.., .. }) = image.segment(elf::PT_DYNAMIC) else {
            return Ok(None);
        };
        let entries = image.load(segment.address, segment.file_size, "the dynamic section")?;
        let dynamic = Dynamic::parse(&entries);
        if dynamic.is_static(&image.segments) {
            return Ok(None);
        }
        let at = |tag| dynamic.get(tag);
        let (Some(strings), Some(length), Some(symbols)) =
            (at(elf::DT_STRTAB), at(elf::DT_STRSZ), at(elf::DT_SYMTAB))
        else {
            return Err(damaged("it lacks a dynamic string or symbol table"));
        };
        let mut tables = Self {
            dynamic: dynamic.clone(),
            strings: image.load(strings, length, "the dynamic strings")?,
            ..Self::default()
        };
        if let Some(address) = at(elf::DT_GNU_HASH) {
            tables.gnu = Some(Gnu::read(image, address)?);
        }
        if let Some(address) = at(elf::DT_HASH) {
            tables.sysv = Some(Sysv::read(image, address)?);
        }
        let count = tables.count_symbols(image)?;
        tables.symbols = image.load(symbols, count, "the dynamic symbols")?;
        if let Some(address) = at(elf::DT_VERSYM) {
            let indexes = image.load::<object::U16<LE>>(address, count, "the symbol versions")?;
            tables.versions = indexes.iter().map(|index| index.get(LE)).collect();
        }
        if let Some(address) = at(elf::DT_VERNEED) {
            (tables.needs, tables.needs_size) = versions::read_needs(image, address)?;
        }
        if let Some(address) = at(elf::DT_VERDEF) {
            (tables.definitions, tables.definitions_size) =
                versions::read_definitions(image, address)?;
        }
        tables.check_names()?;
        Ok(Some(tables))
    }

    /// ELF does not state the number, so it comes from whichever table implies it.
    fn count_symbols(&self, image: &Image) -> Result<u64> {
        let gnu = self.gnu.as_ref().and_then(Gnu::symbol_count);
        if let Some(count) = gnu.or(self.sysv.as_ref().map(Sysv::symbol_count)) {
            return Ok(count as u64);
        }
        let sections = image.sections().unwrap_or_default();
        if let Some(table) = of_type(&sections, elf::SHT_DYNSYM).next() {
            return Ok(table.sh_size.get(LE) / size::<Symbol>());
        }
        let mut last = 0;
        for range in self.relocations(image)? {
            image.stream(range, "the relocations", |_, all: &mut [Relocation]| {
                last = (all.iter().map(|rela| rela.r_sym(LE, false))).fold(last, u32::max);
                Ok(())
            })?;
        }
        Ok(u64::from(last) + 1)
    }

    /// Where each name starts in the dynamic strings. The search paths are not among them.
    pub(super) fn name_offsets(&self) -> impl Iterator<Item = u64> {
        use elf::{
            DT_AUDIT, DT_AUXILIARY, DT_CONFIG, DT_DEPAUDIT, DT_FILTER, DT_NEEDED, DT_SONAME,
        };
        let tags = [
            DT_NEEDED,
            DT_SONAME,
            DT_FILTER,
            DT_AUXILIARY,
            DT_AUDIT,
            DT_DEPAUDIT,
            DT_CONFIG,
        ];
        let versions = (self.needs.iter().flat_map(|need| &need.versions)).chain(&self.definitions);
        (self.symbols.iter().map(|symbol| symbol.st_name.get(LE)))
            .chain(self.needs.iter().map(|need| need.file))
            .chain(versions.map(|version| version.name))
            .map(u64::from)
            .chain(tags.into_iter().flat_map(|tag| self.dynamic.all(tag)))
    }

    fn check_names(&self) -> Result<()> {
        let paths = [elf::DT_RPATH, elf::DT_RUNPATH].map(|tag| self.dynamic.all(tag));
        let last = self.name_offsets().chain(paths.into_iter().flatten()).max();
        let rest = self.strings.get(last.unwrap_or(0) as usize..);
        ensure!(
            rest.is_some_and(|rest| rest.contains(&0)),
            damaged("a name lies outside the dynamic strings")
        );
        Ok(())
    }

    /// The parts of the file that hold relocations, none of them twice.
    pub(super) fn relocations(&self, image: &Image) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        for (start, length) in [
            (elf::DT_RELA, elf::DT_RELASZ),
            (elf::DT_JMPREL, elf::DT_PLTRELSZ),
        ] {
            if let (Some(start), Some(length @ 1..)) =
                (self.dynamic.get(start), self.dynamic.get(length))
            {
                ranges.push(image.locate(start, length, "the relocations")?);
            }
        }
        // Some linkers count the PLT's relocations in DT_RELASZ too.
        ranges.sort_by_key(|range| range.start);
        if let [first, second] = &mut ranges[..] {
            second.start = second.start.max(first.end).min(second.end);
        }
        Ok(ranges)
    }

    /// The bytes of the table that `tag` points at; `None` for one that no edit changes.
    pub(super) fn encode(&self, tag: DynamicTag) -> Option<Cow<'_, [u8]>> {
        Some(match tag {
            elf::DT_HASH => self.sysv.as_ref()?.encode().into(),
            elf::DT_GNU_HASH => self.gnu.as_ref()?.encode().into(),
            elf::DT_SYMTAB => bytes_of_slice(&self.symbols).into(),
            elf::DT_STRTAB => self.strings[..].into(),
            elf::DT_VERSYM => (self.versions.iter().copied().flat_map(u16::to_le_bytes)).collect(),
            elf::DT_VERNEED => versions::encode_needs(&self.needs).into(),
            _ => return None,
        })
    }

    /// How many bytes that table had in the file that was read.
    pub(super) fn extent(&self, tag: DynamicTag) -> u64 {
        match tag {
            elf::DT_VERNEED => self.needs_size,
            elf::DT_VERDEF => self.definitions_size,
            _ => self.encode(tag).map_or(0, |bytes| bytes.len() as u64),
        }
    }

    pub(super) fn string(&self, offset: impl Into<u64>) -> &[u8] {
        let rest = self.strings.get(offset.into() as usize..).unwrap_or(&[]);
        &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
    }

    pub(super) fn name(&self, symbol: &Symbol) -> &[u8] {
        self.string(symbol.st_name.get(LE))
    }

    pub(super) fn version(&self, symbol: usize) -> u16 {
        self.versions.get(symbol).copied().unwrap_or(UNVERSIONED)
    }

    /// Where a symbol's version is needed from, if it is another file's.
    pub(super) fn version_need(&self, symbol: usize) -> Option<VersionNeed<'_>> {
        let index = self.versions.get(symbol)? & !HIDDEN;
        self.needs.iter().find_map(|need| {
            let version = (need.versions.iter()).find(|own| own.index & !HIDDEN == index)?;
            Some(self.describe(need, version))
        })
    }

    fn describe(&self, need: &Need, version: &Version) -> VersionNeed<'_> {
        VersionNeed {
            library: self.string(need.file),
            name: self.string(version.name),
            is_weak: version.flags.0 & elf::VER_FLG_WEAK.0 != 0,
            hash: version.hash,
        }
    }

    pub(super) fn text(&self, offset: u64) -> String {
        crate::text::of_name(self.string(offset))
    }

    pub fn soname(&self) -> Option<String> {
        self.dynamic.get(elf::DT_SONAME).map(|at| self.text(at))
    }

    pub fn needed(&self) -> Vec<String> {
        let offsets = self.dynamic.all(elf::DT_NEEDED);
        offsets.map(|at| self.text(at)).collect()
    }

    pub fn rpath(&self) -> Option<String> {
        self.dynamic.get(elf::DT_RPATH).map(|at| self.text(at))
    }

    pub fn runpath(&self) -> Option<String> {
        self.dynamic.get(elf::DT_RUNPATH).map(|at| self.text(at))
    }

    pub fn version_needs(&self) -> impl Iterator<Item = VersionNeed<'_>> {
        (self.needs.iter()).flat_map(move |need| {
            (need.versions.iter()).map(move |version| self.describe(need, version))
        })
    }

    pub fn leaves_undefined(&self, name: &[u8]) -> bool {
        (self.symbols.iter()).any(|symbol| !is_defined(symbol) && self.name(symbol) == name)
    }

    /// Whether it defines or needs any version.
    pub fn has_versions(&self) -> bool {
        !self.versions.is_empty()
    }
}
