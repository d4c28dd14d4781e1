//! Decides where edited tables go.
//!
//! A table that still fits is overwritten. One that grew moves to a new segment at the end of the
//! file. That segment needs a program header, and the headers must stay where they are or GNU
//! strip ruins the file, so the notes and tables that follow them move too.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use object::LittleEndian as LE;
use object::elf;

use super::block::{Block, Kind, blocks, describes_a_block};
use super::image::{
    Dynamic, Header, Image, ProgramHeader, Section, Segment, Symbol, damaged, in_file, overlap,
    size,
};
use super::tables::Tables;

/// Every table and note is content with this alignment.
const ALIGN: u64 = 8;
const MAX_GAP: u64 = 64 << 20;

/// Everything about the output but the bytes that are copied.
pub(super) struct Layout<'a> {
    pub blocks: Vec<Block<'a>>,
    pub header: Header,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub dynamic: Dynamic,
    /// How much of the input is copied.
    pub kept: u64,
    pub length: u64,
    /// How far each section that moved did, by its index.
    shifts: BTreeMap<u16, u64>,
}

impl<'a> Layout<'a> {
    pub fn new(image: &Image, old: &Tables, new: &'a Tables) -> Result<Self> {
        let sections = image.sections()?;
        let mut it = Self {
            blocks: blocks(image, &sections, old, new)?,
            header: image.header,
            segments: image.segments.clone(),
            sections,
            dynamic: new.dynamic.clone(),
            kept: image.length,
            length: image.length,
            shifts: BTreeMap::new(),
        };
        let mut moving: Vec<bool> = (it.blocks.iter())
            .map(|block| block.new_size() > block.old_size())
            .collect();
        if moving.contains(&true) {
            let (evicted, headers_move) = it.find_header_slot(image);
            evicted.into_iter().for_each(|index| moving[index] = true);
            // eu-elflint takes a relocation to write as many bytes as its symbol has, and objects
            // if that reaches a read-only segment. Unused addresses cost nothing.
            let largest = new.symbols.iter().map(|it| it.st_size.get(LE)).max();
            let gap = largest.unwrap_or(0).min(MAX_GAP);
            for (moves, block) in moving.iter_mut().zip(&it.blocks) {
                *moves |= block.is_strings();
            }
            it.drop_emptied_segments(image, &moving);
            it.append_segment(image, &moving, headers_move, gap)?;
        }
        it.repoint();
        Ok(it)
    }

    /// Moves a symbol with its section, and says whether it did.
    pub fn move_symbol(&self, symbol: &mut Symbol) -> bool {
        let shift = match symbol.st_shndx.get(LE) {
            // GNU ld makes `_DYNAMIC` absolute on aarch64.
            elf::SHN_ABS if symbol.st_bind() == elf::STB_LOCAL => {
                let mut blocks = self.blocks.iter().filter(|it| it.kind == Kind::Dynamic);
                let block = blocks.find(|it| it.address == symbol.st_value.get(LE));
                block.and_then(|it| Some(it.moved_to?.0.wrapping_sub(it.address)))
            }
            section => self.shifts.get(&section.0).copied(),
        };
        if let Some(shift) = shift {
            symbol.st_value = symbol.st_value.get(LE).wrapping_add(shift).into();
        }
        shift.is_some()
    }

    /// Makes room for one more program header. Returns the blocks that must move for it, and
    /// whether the headers themselves must.
    fn find_header_slot(&mut self, image: &Image) -> (Vec<usize>, bool) {
        let headers = image.program_headers();
        // An earlier edit's segment is rebuilt, so that edits do not pile up.
        if let Some(index) = self.segments.iter().rposition(Segment::is_load) {
            let last = self.segments[index];
            let starts_it = |it: &Block| it.is_strings() && it.range.start == last.offset;
            let is_apart = |it: &Segment| {
                *it == last || describes_a_block(it) || !overlap(&it.in_file(), &last.in_file())
            };
            if last.file_size == last.memory_size
                && self.blocks.iter().any(starts_it)
                && self.segments.iter().all(is_apart)
                && let Some(blocks) = self.vacate(&last.in_file())
                && self.is_tiled(&last.in_file())
            {
                self.segments.remove(index);
                if last.in_file().end == image.length {
                    self.kept = last.offset;
                }
                return (blocks, false);
            }
        }
        if let Some(index) = self.segments.iter().position(|it| it.kind == elf::PT_NULL) {
            self.segments.remove(index);
            return (Vec::new(), false);
        }
        let slot = headers.end..headers.end + size::<ProgramHeader>();
        let mut touched = image.loads().map(Segment::in_file);
        let is_mapped_alike = touched.all(|load| {
            let holds_both = load.start <= headers.start && slot.end <= load.end;
            holds_both || !overlap(&load, &(headers.start..slot.end))
        });
        if let Some(blocks) = self.vacate(&slot).filter(|_| is_mapped_alike) {
            return (blocks, false);
        }
        // No loader reads PT_NOTE. The best one to lose is the twin of PT_GNU_PROPERTY.
        let property = image.segment(elf::PT_GNU_PROPERTY).map(|it| it.offset);
        let spare = (self.segments.iter().enumerate())
            .filter(|(_, it)| it.kind == elf::PT_NOTE)
            .max_by_key(|(_, it)| Some(it.offset) == property);
        let spare = spare.map(|(index, _)| index).or_else(|| {
            let own = self.segments.iter().position(|it| it.kind == elf::PT_PHDR);
            own.filter(|_| !image.has_interpreter())
        });
        if let Some(index) = spare {
            self.segments.remove(index);
        }
        (Vec::new(), spare.is_none())
    }

    /// The blocks to move so that nothing is left in `range`; `None` if something there cannot.
    fn vacate(&self, range: &Range<u64>) -> Option<Vec<usize>> {
        let is_free = if self.sections.is_empty() {
            self.is_tiled(range)
        } else {
            let table = self.header.e_shoff.get(LE);
            let table = table..table + self.sections.len() as u64 * size::<Section>();
            let can_move = |section: &Range<u64>| {
                (self.blocks.iter())
                    .any(|it| it.range.start <= section.start && section.end <= it.range.end)
            };
            let mut sections = self.sections.iter().map(in_file);
            !overlap(&table, range) && sections.all(|it| !overlap(&it, range) || can_move(&it))
        };
        let inside = (0..self.blocks.len()).filter(|it| overlap(&self.blocks[*it].range, range));
        is_free.then(|| inside.collect())
    }

    /// Whether `range` holds nothing but blocks and the padding that aligns them.
    fn is_tiled(&self, range: &Range<u64>) -> bool {
        let mut reached = range.start;
        for block in &self.blocks {
            if block.range.start < reached + ALIGN {
                reached = reached.max(block.range.end);
            }
        }
        reached >= range.end
    }

    /// GNU strip misaligns a segment with no section, which the loader then refuses. That is left
    /// of a library of constants, whose only writable section was the dynamic one.
    fn drop_emptied_segments(&mut self, image: &Image, moving: &[bool]) {
        let moves = |range: &Range<u64>| {
            let mut blocks = self.blocks.iter().zip(moving);
            blocks.any(|(block, moves)| *moves && overlap(&block.range, range))
        };
        let is_emptied = |load: &&Segment| {
            let mut staying = (self.sections.iter())
                .filter(|it| it.sh_flags.get(LE).0 & elf::SHF_ALLOC.0 != 0 && !moves(&in_file(it)));
            let span = load.address..=load.in_memory().end;
            let stays_here = |it: &Section| span.contains(&it.sh_addr.get(LE));
            moves(&load.in_file())
                && !overlap(&load.in_file(), &image.program_headers())
                && !self.sections.is_empty()
                && !staying.any(stays_here)
        };
        let emptied: Vec<_> = image
            .loads()
            .filter(is_emptied)
            .map(Segment::in_memory)
            .collect();
        self.segments.retain(|it| {
            let is_inside = emptied.iter().any(|range| range.contains(&it.address));
            !(is_inside && matches!(it.kind, elf::PT_LOAD | elf::PT_GNU_RELRO))
        });
    }

    fn append_segment(
        &mut self,
        image: &Image,
        moving: &[bool],
        headers_move: bool,
        gap: u64,
    ) -> Result<()> {
        let loads = || self.segments.iter().filter(|it| it.is_load());
        let align = (loads().map(|it| it.align)).fold(image.cpu.page_size(), u64::max);
        ensure!(
            align.is_power_of_two(),
            damaged("a segment's alignment is not a power of two")
        );
        let top = loads().map(|it| it.address + it.memory_size).max();
        let offset = if headers_move {
            // GNU strip puts a segment with the headers right after the one before it, and only
            // gets its addresses right if that is where it already was within a page.
            let end = loads().map(|it| it.in_file().end).max().unwrap_or(0);
            end + self.kept.saturating_sub(end).next_multiple_of(align)
        } else {
            self.kept.next_multiple_of(ALIGN)
        };
        let address = (top.unwrap_or(0) + gap).next_multiple_of(align) + offset % align;
        let count = self.segments.len() + 1;
        ensure!(count < 0xffff, "it has too many program headers");
        let headers_size = count as u64 * size::<ProgramHeader>();
        let mut length = if headers_move { headers_size } else { 0 };
        let mut flags = elf::PF_R;
        // The strings go first. If a note did, llvm-strip would take the segment to be a part of
        // the note, and give it the note's alignment.
        let mut blocks: Vec<&mut Block> = (self.blocks.iter_mut().zip(moving))
            .filter(|(block, moves)| **moves && block.new_size() > 0)
            .map(|(block, _)| block)
            .collect();
        blocks.sort_by_key(|block| !block.is_strings());
        for block in blocks {
            length = (offset + length).next_multiple_of(ALIGN) - offset;
            block.moved_to = Some((address + length, offset + length));
            length += block.new_size();
            if block.kind == Kind::Dynamic {
                // The loader writes to it, unless the linker promised otherwise.
                let old = image.segment(elf::PT_DYNAMIC).map_or(0, |it| it.flags.0);
                flags.0 |= old & elf::PF_W.0;
            }
        }
        let after = self.segments.iter().rposition(Segment::is_load);
        let segment = Segment {
            kind: elf::PT_LOAD,
            flags,
            offset,
            address,
            physical: address,
            file_size: length,
            memory_size: length,
            align,
        };
        self.segments.insert(after.map_or(0, |it| it + 1), segment);
        self.length = offset + length;
        self.header.e_phnum = (count as u16).into();
        if headers_move {
            self.header.e_phoff = offset.into();
        }
        for own in (self.segments.iter_mut()).filter(|it| it.kind == elf::PT_PHDR) {
            (own.file_size, own.memory_size) = (headers_size, headers_size);
            if headers_move {
                (own.offset, own.address, own.physical) = (offset, address, address);
            }
        }
        Ok(())
    }

    /// Updates every header that describes a block.
    fn repoint(&mut self) {
        for segment in self.segments.iter_mut().filter(|it| describes_a_block(it)) {
            let mut blocks = self.blocks.iter();
            if let Some((block, (address, offset))) =
                blocks.find_map(|it| Some((it, it.follow(segment.address)?)))
            {
                (segment.offset, segment.address, segment.physical) = (offset, address, address);
                if segment.kind == elf::PT_DYNAMIC {
                    (segment.file_size, segment.memory_size) = (block.new_size(), block.new_size());
                }
            }
        }
        for (index, section) in self.sections.iter_mut().enumerate() {
            let old = in_file(section);
            let Some(block) = self.blocks.iter().find(|it| overlap(&it.range, &old)) else {
                continue;
            };
            if let Some((address, offset)) = block.follow(section.sh_addr.get(LE)) {
                if index < usize::from(elf::SHN_LORESERVE) {
                    let shift = address.wrapping_sub(section.sh_addr.get(LE));
                    self.shifts.insert(index as u16, shift);
                }
                (section.sh_addr, section.sh_offset) = (address.into(), offset.into());
            }
            if block.content.is_some() && old.start == block.range.start {
                section.sh_size = block.new_size().into();
            }
            if block.kind == Kind::Table(elf::DT_VERNEED) {
                let count = self.dynamic.get(elf::DT_VERNEEDNUM).unwrap_or(0);
                section.sh_info = (count as u32).into();
            }
            if block.new_size() == 0 {
                object::pod::bytes_of_mut(section).fill(0);
            }
        }
        for block in &self.blocks {
            if let (Kind::Table(tag), Some((address, _))) = (block.kind, block.moved_to) {
                self.dynamic.set(tag, address);
            }
        }
        for block in self.blocks.iter_mut().filter(|it| it.kind == Kind::Dynamic) {
            let mut bytes = self.dynamic.encode();
            bytes.resize(block.new_size() as usize, 0);
            block.content = Some(bytes.into());
        }
    }
}
