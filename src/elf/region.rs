//! A named section that is loaded, and everything in the file that points into it.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use object::{LittleEndian as LE, U64, elf};

use super::identity::Cpu;
use super::image::{
    Image, Relocation, Section, Segment, Symbol, damaged, in_file, is_loaded, overlap, size,
};
use super::tables::{Tables, is_defined};

/// The error for a sound file whose shape does not allow a change. It holds the reason.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl Unsupported {
    pub fn because(reason: impl Into<String>) -> anyhow::Error {
        Self(reason.into()).into()
    }
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unsupported {}

/// A section whose bytes the loader maps from the file.
#[derive(Debug, Clone, Copy)]
pub struct Region {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    /// The table's place among the section headers.
    pub(super) index: usize,
}

impl Region {
    pub fn in_file(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }

    pub fn in_memory(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    /// Whether a symbol labels a place in it, or its end.
    pub(super) fn has(&self, symbol: &Symbol) -> bool {
        usize::from(symbol.st_shndx.get(LE).0) == self.index
    }
}

/// A word that holds an address once the file is loaded.
#[derive(Debug, Clone, Copy)]
pub struct Pointer {
    /// The word's own address.
    pub slot: u64,
    pub target: u64,
    /// The file offset of its relocation, and the address to which that adds its addend.
    pub(super) relocation: Option<(u64, u64)>,
}

/// The ways in which a file leads to the addresses of a region.
#[derive(Debug, Default)]
pub struct References {
    pub pointers: Vec<Pointer>,
    /// The addresses of its dynamic symbols.
    pub symbols: Vec<u64>,
}

/// How much of the file is read at once while looking up the words that RELR relocates.
const WINDOW: u64 = 64 << 10;

impl Image {
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The sections of one name, each with its index.
    fn sections_named(&self, name: &str) -> Result<Vec<(usize, Section)>> {
        let sections = self.sections()?;
        let names = match self.header.e_shstrndx.get(LE) {
            elf::SHN_XINDEX => sections.first().map_or(0, |first| first.sh_link.get(LE)),
            index => index.0.into(),
        };
        let Some(names) = sections.get(names as usize) else {
            return Ok(Vec::new());
        };
        let names: Vec<u8> = self.read(in_file(names), "the section names")?;
        let wanted = [name.as_bytes(), &[0]].concat();
        let has_name = |(_, section): &(usize, Section)| {
            let own = names.get(section.sh_name.get(LE) as usize..);
            own.is_some_and(|own| own.starts_with(&wanted))
        };
        Ok(sections.into_iter().enumerate().filter(has_name).collect())
    }

    /// The contents of the sections of one name, whether or not they are loaded.
    pub fn read_sections(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let sections = self.sections_named(name)?.into_iter();
        sections
            .map(|(_, section)| self.read(in_file(&section), name))
            .collect()
    }

    /// The loaded sections of that name which have bytes in the file.
    pub fn regions(&self, name: &str) -> Result<Vec<Region>> {
        let mut regions = Vec::new();
        for (index, section) in &self.sections_named(name)? {
            let index = *index;
            let (bytes, address) = (in_file(section), section.sh_addr.get(LE));
            if is_loaded(section) && !bytes.is_empty() {
                let (offset, size) = (bytes.start, bytes.end - bytes.start);
                ensure!(
                    self.locate(address, size, name)? == bytes,
                    damaged(format!("its headers disagree on where {name} lies"))
                );
                regions.push(Region {
                    address,
                    offset,
                    size,
                    index,
                });
            }
        }
        Ok(regions)
    }

    /// The bytes of a region that is a table, within the limit on a table's size.
    pub fn read_region(&self, region: &Region) -> Result<Vec<u8>> {
        self.read(region.in_file(), "a section")
    }

    /// Finds what points into `region`, or fails with [`Unsupported`] if that cannot be known or
    /// changed. A fixed-address program has no relocations for its own pointers, so the caller
    /// names the `slots` that it knows to hold one.
    pub fn references(&self, region: &Region, slots: &[u64]) -> Result<References> {
        let Some(tables) = Tables::read(self)? else {
            bail!(Unsupported::because("it is statically linked"));
        };
        if let Some(format) = tables.unknown_relocations() {
            bail!(Unsupported::because(format!("it has {format} relocations")));
        }
        let is_shared = |segment: &&Segment| overlap(&segment.in_file(), &region.in_file());
        ensure!(
            self.segments.iter().filter(is_shared).count() == 1
                && region.index < usize::from(elf::SHN_LORESERVE),
            Unsupported::because("more than one segment describes the section")
        );
        let sections = self.sections()?;
        let extents = sections
            .iter()
            .map(in_file)
            .filter(|bytes| !bytes.is_empty());
        ensure!(
            extents
                .filter(|bytes| overlap(bytes, &region.in_file()))
                .count()
                == 1,
            Unsupported::because("another section overlaps that of its GPU code")
        );
        let mut pointers = self.explicit_pointers(&tables, region)?;
        let mut implicit = self.relr_slots(&tables)?;
        if self.header.e_type.get(LE) == elf::ET_EXEC {
            let seen: BTreeSet<u64> = pointers.iter().map(|pointer| pointer.slot).collect();
            implicit.extend(slots.iter().filter(|slot| !seen.contains(slot)));
        }
        let (mut start, mut window) = (0, Vec::new());
        for slot in implicit {
            ensure!(!region.in_memory().contains(&slot), is_relocated());
            let offset = self.locate(slot, 8, "a relocated word")?.start;
            if offset < start || offset + 8 > start + window.len() as u64 {
                start = offset;
                window = self.read(start..self.length.min(start + WINDOW), "a relocated word")?;
            }
            let word = window[(offset - start) as usize..].first_chunk();
            let target = word.copied().map_or(0, u64::from_le_bytes);
            if region.in_memory().contains(&target) {
                pointers.push(Pointer {
                    slot,
                    target,
                    relocation: None,
                });
            }
        }
        let own = tables.symbols.iter().filter(|symbol| region.has(symbol));
        let addresses = own.map(|symbol| symbol.st_value.get(LE));
        Ok(References {
            pointers,
            symbols: addresses
                .filter(|address| region.in_memory().contains(address))
                .collect(),
        })
    }

    /// The pointers into `region` that RELA relocations fill in.
    fn explicit_pointers(&self, tables: &Tables, region: &Region) -> Result<Vec<Pointer>> {
        let (relative, symbolic) = match self.cpu {
            Cpu::X86_64 => (
                elf::R_X86_64_RELATIVE,
                [elf::R_X86_64_64, elf::R_X86_64_GLOB_DAT],
            ),
            Cpu::Aarch64 => (
                elf::R_AARCH64_RELATIVE,
                [elf::R_AARCH64_ABS64, elf::R_AARCH64_GLOB_DAT],
            ),
        };
        let inside = region.in_memory();
        let mut pointers = Vec::new();
        let mut visit = |offset: u64, relocation: &Relocation| {
            let (slot, kind) = (relocation.r_offset.get(LE), relocation.r_type(LE, false));
            ensure!(!inside.contains(&slot), is_relocated());
            let symbol = tables.symbols.get(relocation.r_sym(LE, false) as usize);
            let symbol =
                symbol.filter(|symbol| is_defined(symbol) && symbol.st_type() != elf::STT_TLS);
            let (base, is_own) = match symbol {
                _ if kind == relative => (0, false),
                Some(symbol) => (symbol.st_value.get(LE), region.has(symbol)),
                None => return Ok(()),
            };
            let target = base.wrapping_add_signed(relocation.r_addend.get(LE));
            if is_own || inside.contains(&target) {
                ensure!(
                    inside.contains(&target) && (kind == relative || symbolic.contains(&kind)),
                    Unsupported::because("an unusual relocation refers to the section")
                );
                pointers.push(Pointer {
                    slot,
                    target,
                    relocation: Some((offset, base)),
                });
            }
            Ok(())
        };
        for range in tables.relocations(self)? {
            self.stream(range, "the relocations", |start, all: &mut [Relocation]| {
                let offsets = (start..).step_by(size_of::<Relocation>());
                (offsets.zip(&*all)).try_for_each(|(offset, relocation)| visit(offset, relocation))
            })?;
        }
        Ok(pointers)
    }

    /// The addresses in DT_RELR: an even entry is one, and an odd entry is a bitmap of the next 63.
    fn relr_slots(&self, tables: &Tables) -> Result<Vec<u64>> {
        let mut slots = Vec::new();
        let Some(address) = tables.dynamic.get(elf::DT_RELR) else {
            return Ok(slots);
        };
        let count = tables.dynamic.get(elf::DT_RELRSZ).unwrap_or(0) / size::<u64>();
        let mut next = 0_u64;
        for entry in self.load::<U64<LE>>(address, count, "the relocations")? {
            let entry = entry.get(LE);
            if entry & 1 == 0 {
                slots.push(entry);
                next = entry.wrapping_add(8);
            } else {
                let set = (0..63).filter(|bit| entry >> (bit + 1) & 1 == 1);
                slots.extend(set.map(|bit| next.wrapping_add(8 * bit)));
                next = next.wrapping_add(8 * 63);
            }
            self.within_limit(8 * slots.len() as u64)?;
        }
        Ok(slots)
    }
}

fn is_relocated() -> anyhow::Error {
    Unsupported::because("the loader writes to the section")
}

impl Tables {
    /// The name of a format of relocations that the file has, and that cannot be rewritten.
    pub(super) fn unknown_relocations(&self) -> Option<&'static str> {
        const DT_CREL: elf::DynamicTag = elf::DynamicTag(0x4000_0026);
        let formats = [
            (elf::DT_REL, "REL"),
            (DT_CREL, "CREL"),
            (elf::DT_ANDROID_REL, "Android's packed"),
            (elf::DT_ANDROID_RELA, "Android's packed"),
        ];
        (formats.into_iter()).find_map(|(tag, name)| self.dynamic.get(tag).map(|_| name))
    }
}
