//! Replaces the items of one section with smaller ones, and cuts the freed pages from the file.
//!
//! The items move towards the section's start. Nothing else changes its address: the segment that
//! loads the section is split in two, around the addresses that are no longer used.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use object::{LittleEndian as LE, elf};

use super::image::{Image, Section, Segment, Symbol, is_loaded};
use super::layout::Layout;
use super::output::Output;
use super::region::{Pointer, Region};

/// Some bytes of an item.
pub enum Piece {
    New(Vec<u8>),
    /// A part of the input file.
    Copied(Range<u64>),
}

/// Something in the section that pointers lead to.
pub struct Item {
    pub old_address: u64,
    pub address: u64,
    pub size: u64,
    /// Each piece with its offset in the item. Zeros fill the gaps.
    pub pieces: Vec<(u64, Piece)>,
}

/// The new content of a section.
pub struct Repack {
    pub region: Region,
    /// At most the region's size.
    pub size: u64,
    /// In the order of their addresses.
    pub items: Vec<Item>,
    /// Every pointer into the region. Each leads to the start of an item.
    pub pointers: Vec<Pointer>,
}

/// The bytes of the input that the output lacks.
#[derive(Debug, Clone, Default)]
pub(super) struct Cut(Range<u64>);

impl Cut {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where an offset in the input lies in the output.
    pub fn map(&self, offset: u64) -> u64 {
        offset - (offset.clamp(self.0.start, self.0.end) - self.0.start)
    }
}

fn has_code(load: &Segment, sections: &[Section]) -> bool {
    sections.iter().any(|section| {
        section.sh_flags.get(LE).0 & elf::SHF_EXECINSTR.0 != 0
            && load.in_memory().contains(&section.sh_addr.get(LE))
    })
}

impl Repack {
    /// As many of the freed bytes as can go while every later segment keeps its alignment.
    pub(super) fn cut(&self, image: &Image) -> Cut {
        let align = (image.loads().map(|load| load.align)).fold(image.cpu.page_size(), u64::max);
        let (end, freed) = (self.region.in_file().end, self.region.size - self.size);
        Cut(end - freed / align * align..end)
    }

    fn is_loaded_by(&self, segment: &Segment) -> bool {
        segment.is_load() && segment.in_file().contains(&self.region.offset)
    }

    /// What follows the section in its segment, as a segment of its own.
    pub(super) fn remainder(&self, segments: &[Segment], sections: &[Section]) -> Option<Segment> {
        let load = segments.iter().find(|load| self.is_loaded_by(load))?;
        let after = self.region.in_memory().end..load.in_memory().end;
        let loaded = (sections.iter()).filter(|section| is_loaded(section));
        let addresses = loaded.map(|section| section.sh_addr.get(LE));
        let first = addresses.filter(|address| after.contains(address)).min()?;
        let skipped = (first - load.address).min(load.file_size);
        Some(Segment {
            offset: load.offset + skipped,
            address: load.address + skipped,
            physical: load.physical.wrapping_add(skipped),
            file_size: load.file_size - skipped,
            memory_size: load.memory_size - skipped,
            ..*load
        })
    }

    /// Makes the headers describe the file without `cut`. If the segment has a remainder, the
    /// layout must have a program header reserved for it.
    pub(super) fn shrink(&self, layout: &mut Layout, cut: Cut) -> Result<()> {
        layout.sections[self.region.index].sh_size = self.size.into();
        if cut.is_empty() {
            return Ok(());
        }
        let remainder = self.remainder(&layout.segments, &layout.sections);
        let index = (layout
            .segments
            .iter()
            .position(|load| self.is_loaded_by(load)))
        .context("no segment loads the section")?;
        let load = &mut layout.segments[index];
        load.file_size = self.region.offset + self.size - load.offset;
        load.memory_size = load.file_size;
        if let Some(mut remainder) = remainder {
            for half in [load, &mut remainder] {
                if !has_code(half, &layout.sections) {
                    half.flags.0 &= !elf::PF_X.0;
                }
            }
            layout.add_header(index + 1, remainder)?;
        }
        for segment in &mut layout.segments {
            segment.offset = cut.map(segment.offset);
        }
        for section in &mut layout.sections {
            section.sh_offset = cut.map(section.sh_offset.get(LE)).into();
        }
        let header = &mut layout.header;
        header.e_phoff = cut.map(header.e_phoff.get(LE)).into();
        header.e_shoff = cut.map(header.e_shoff.get(LE)).into();
        layout.length = cut.map(layout.length);
        layout.cut = cut;
        Ok(())
    }

    /// Copies the input, with the new items in place of the old.
    pub(super) fn copy(&self, image: &Image, layout: &Layout, output: &Output) -> Result<()> {
        let old = self.region.in_file();
        output.copy(&image.file, 0..old.start, 0)?;
        for item in &self.items {
            let start = old.start + (item.address - self.region.address);
            for (offset, piece) in &item.pieces {
                match piece {
                    Piece::New(bytes) => output.file.write_all_at(bytes, start + offset)?,
                    Piece::Copied(range) => {
                        output.copy(&image.file, range.clone(), start + offset)?
                    }
                }
            }
        }
        Ok(output.copy(&image.file, old.end..layout.kept, layout.cut.map(old.end))?)
    }

    /// The last item that began at or before an old address.
    fn item_at(&self, address: u64) -> Option<&Item> {
        let after = self
            .items
            .partition_point(|item| item.old_address <= address);
        self.items[..after].last()
    }

    /// The new address of a label. One inside an item goes to the item's start.
    fn follow(&self, address: u64) -> u64 {
        match self.item_at(address) {
            Some(item) if self.region.in_memory().contains(&address) => item.address,
            _ => address,
        }
    }

    /// Moves a symbol with its item, and says whether it is one of the section's.
    pub(super) fn move_symbol(&self, symbol: &mut Symbol) -> bool {
        if !self.region.has(symbol) {
            return false;
        }
        let old = symbol.st_value.get(LE);
        if old == self.region.in_memory().end {
            symbol.st_value = (self.region.address + self.size).into();
        } else if let Some(item) = self.item_at(old) {
            symbol.st_value = self.follow(old).into();
            symbol.st_size = symbol.st_size.get(LE).min(item.size).into();
        }
        true
    }

    /// Makes the output's pointers lead to the items' new addresses.
    pub(super) fn move_pointers(&self, image: &Image, cut: &Cut, output: &File) -> Result<()> {
        for pointer in &self.pointers {
            let target = self.follow(pointer.target);
            if let Some((offset, base)) = pointer.relocation {
                let addend = target.wrapping_sub(self.follow(base));
                output.write_all_at(&addend.to_le_bytes(), cut.map(offset) + 16)?;
            }
            // Some linkers store the address in the word even where a relocation overwrites it.
            if let Ok(word) = image.locate(pointer.slot, 8, "a pointer")
                && image.read::<u8>(word.clone(), "a pointer")? == pointer.target.to_le_bytes()
            {
                output.write_all_at(&target.to_le_bytes(), cut.map(word.start))?;
            }
        }
        Ok(())
    }
}
