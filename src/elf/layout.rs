//! Decides where edited tables go.
//!
//! A table that still fits is overwritten. One that grew moves to a new segment at the end of the
//! file. That segment needs a program header, and the headers must stay where they are or GNU
//! strip breaks the file, so the notes and tables that follow them move too.
//!
//! A program may carry a payload after its ELF image, and find it by its offset or from the end of
//! the file. So the payload stays where it is, and is repeated after a new segment.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf;

use super::block::{Block, Kind, blocks, describes_block};
use super::image::{
    Dynamic, Header, Image, ProgramHeader, Section, Segment, Symbol, damaged, in_file, is_loaded,
    overlap, size,
};
use super::repack::Cut;
use super::tables::Tables;

/// Every table and note may have this alignment.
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
    /// The blocks and `kept` count offsets as if these bytes were still there; the headers do not.
    pub cut: Cut,
    pub has_new_segment: bool,
    /// Where the input's payload is.
    pub payload: Range<u64>,
    /// How far each section that moved did, by its index.
    shifts: BTreeMap<u16, u64>,
}

impl<'a> Layout<'a> {
    /// `reserved` is the number of program headers that the caller will add.
    pub fn new(
        image: &Image,
        sections: Vec<Section>,
        old: &Tables,
        new: &'a Tables,
        reserved: usize,
    ) -> Result<Self> {
        let mut layout = Self {
            blocks: blocks(image, &sections, old, new)?,
            payload: image.payload(&sections)?,
            header: image.header,
            segments: image.segments.clone(),
            sections,
            dynamic: new.dynamic.clone(),
            kept: image.length,
            length: image.length,
            cut: Cut::default(),
            has_new_segment: false,
            shifts: BTreeMap::new(),
        };
        let mut moving: Vec<bool> = (layout.blocks.iter())
            .map(|block| block.new_size() > block.old_size())
            .collect();
        if moving.contains(&true) || !layout.reserve_in_place(image, reserved)? {
            let (evicted, headers_move) = layout.make_room_for_headers(image, reserved + 1);
            layout.segments.extend(vec![Segment::default(); reserved]);
            evicted.into_iter().for_each(|index| moving[index] = true);
            // eu-elflint takes a relocation to write as many bytes as its symbol has, and objects
            // if that reaches a read-only segment. Unused addresses cost nothing.
            let sizes = new.symbols.iter().map(|symbol| symbol.st_size.get(LE));
            let gap = sizes.max().unwrap_or(0).min(MAX_GAP);
            for (moves, block) in moving.iter_mut().zip(&layout.blocks) {
                *moves |= block.is_strings();
            }
            layout.drop_emptied_segments(image, &moving);
            layout.append_segment(image, &moving, headers_move, gap)?;
        }
        layout.repoint();
        Ok(layout)
    }

    /// Where the second copy of the payload starts, if there must be one.
    pub fn repeated_payload(&self) -> Option<u64> {
        let size = self.payload.end - self.payload.start;
        (self.has_new_segment && size > 0).then(|| self.length - size)
    }

    /// Moves a symbol with its section, and says whether it did.
    pub fn move_symbol(&self, symbol: &mut Symbol) -> bool {
        let shift = match symbol.st_shndx.get(LE) {
            // GNU ld makes `_DYNAMIC` absolute on aarch64.
            elf::SHN_ABS if symbol.st_bind() == elf::STB_LOCAL => {
                let mut blocks = self.blocks.iter().filter(|block| block.is_dynamic());
                let block = blocks.find(|block| block.address == symbol.st_value.get(LE));
                block.and_then(|block| Some(block.moved_to?.0.wrapping_sub(block.address)))
            }
            section => self.shifts.get(&section.0).copied(),
        };
        if let Some(shift) = shift {
            symbol.st_value = symbol.st_value.get(LE).wrapping_add(shift).into();
        }
        shift.is_some()
    }

    /// Puts a program header at `index`, in place of one that was reserved.
    pub fn add_header(&mut self, index: usize, segment: Segment) -> Result<()> {
        self.segments.insert(index, segment);
        let reserved = self
            .index_of(elf::PT_NULL)
            .context("it has no room for a program header")?;
        self.segments.remove(reserved);
        Ok(())
    }

    /// Provides `count` unused program headers if nothing must move for them, and says whether.
    fn reserve_in_place(&mut self, image: &Image, count: usize) -> Result<bool> {
        let unused = (self.segments.iter()).filter(|segment| segment.kind == elf::PT_NULL);
        let missing = count.saturating_sub(unused.count());
        if missing > 0 {
            if self.blocks_after_headers(image, missing) != Some(Vec::new()) {
                return Ok(false);
            }
            self.segments.extend(vec![Segment::default(); missing]);
            let size = self.resize_headers(self.segments.len())?;
            self.length = self.length.max(image.program_headers().start + size);
        }
        Ok(true)
    }

    /// Records the number of program headers, and returns their size.
    fn resize_headers(&mut self, count: usize) -> Result<u64> {
        ensure!(count < 0xffff, "it has too many program headers");
        self.header.e_phnum = (count as u16).into();
        let size = count as u64 * size::<ProgramHeader>();
        for own in (self.segments.iter_mut()).filter(|own| own.kind == elf::PT_PHDR) {
            (own.file_size, own.memory_size) = (size, size);
        }
        Ok(size)
    }

    /// Makes room for `count` more program headers. Returns the blocks that must move for them,
    /// and whether the headers themselves must.
    fn make_room_for_headers(&mut self, image: &Image, mut count: usize) -> (Vec<usize>, bool) {
        let mut evicted = Vec::new();
        if let Some(blocks) = self.drop_earlier_segment(image) {
            evicted = blocks;
            count -= 1;
        }
        while let (1.., Some(index)) = (count, self.index_of(elf::PT_NULL)) {
            self.segments.remove(index);
            count -= 1;
        }
        while count > 0 {
            if let Some(blocks) = self.blocks_after_headers(image, count) {
                evicted.extend(blocks);
                break;
            }
            // No loader reads PT_NOTE. Prefer the one that repeats PT_GNU_PROPERTY.
            let property = image.segment(elf::PT_GNU_PROPERTY).map(|note| note.offset);
            let note = (self.segments.iter().enumerate())
                .filter(|(_, note)| note.kind == elf::PT_NOTE)
                .max_by_key(|(_, note)| Some(note.offset) == property);
            let own = (self.index_of(elf::PT_PHDR)).filter(|_| !image.has_interpreter());
            let Some(index) = note.map(|(index, _)| index).or(own) else {
                return (evicted, true);
            };
            self.segments.remove(index);
            count -= 1;
        }
        (evicted, false)
    }

    /// Removes the segment that an earlier edit added, so that edits do not pile up. Returns the
    /// blocks that it held.
    fn drop_earlier_segment(&mut self, image: &Image) -> Option<Vec<usize>> {
        let index = self.segments.iter().rposition(Segment::is_load)?;
        let (last, bytes) = (self.segments[index], self.segments[index].in_file());
        let is_first = |block: &Block| block.is_strings() && block.range.start == last.offset;
        let is_outside = |other: &Segment| {
            *other == last || describes_block(other) || !overlap(&other.in_file(), &bytes)
        };
        let is_ours = last.file_size == last.memory_size
            && self.blocks.iter().any(is_first)
            && self.segments.iter().all(is_outside)
            && self.holds_only_blocks(&bytes);
        let blocks = self.blocks_to_clear(&bytes).filter(|_| is_ours)?;
        self.segments.remove(index);
        if bytes.end == image.length {
            self.kept = last.offset;
        }
        Some(blocks)
    }

    /// The blocks to move so that the program headers can grow by `count` where they are.
    fn blocks_after_headers(&self, image: &Image, count: usize) -> Option<Vec<usize>> {
        let headers = image.program_headers();
        let room = headers.end..headers.end + count as u64 * size::<ProgramHeader>();
        let is_mapped_alike = image.loads().map(Segment::in_file).all(|load| {
            let holds_both = load.start <= headers.start && room.end <= load.end;
            holds_both || !overlap(&load, &(headers.start..room.end))
        });
        (self.blocks_to_clear(&room)).filter(|_| is_mapped_alike && !overlap(&room, &self.payload))
    }

    fn index_of(&self, kind: elf::ProgramType) -> Option<usize> {
        (self.segments.iter()).position(|segment| segment.kind == kind)
    }

    /// The blocks to move so that nothing is left in `range`; `None` if something there cannot.
    fn blocks_to_clear(&self, range: &Range<u64>) -> Option<Vec<usize>> {
        let is_free = if self.sections.is_empty() {
            self.holds_only_blocks(range)
        } else {
            let table = self.header.e_shoff.get(LE);
            let table = table..table + self.sections.len() as u64 * size::<Section>();
            let can_move = |section: &Range<u64>| {
                let mut blocks = self.blocks.iter().map(|block| &block.range);
                blocks.any(|block| block.start <= section.start && section.end <= block.end)
            };
            let mut sections = self.sections.iter().map(in_file);
            !overlap(&table, range)
                && sections.all(|bytes| !overlap(&bytes, range) || can_move(&bytes))
        };
        let inside = (0..self.blocks.len()).filter(|at| overlap(&self.blocks[*at].range, range));
        is_free.then(|| inside.collect())
    }

    /// Whether `range` holds nothing but blocks and the padding that aligns them.
    fn holds_only_blocks(&self, range: &Range<u64>) -> bool {
        let mut reached = range.start;
        for block in &self.blocks {
            if block.range.start < reached + ALIGN {
                reached = reached.max(block.range.end);
            }
        }
        reached >= range.end
    }

    /// GNU strip misaligns a segment with no section, which the loader then refuses. A library of
    /// constants is left with one when its only writable section, the dynamic one, moves.
    fn drop_emptied_segments(&mut self, image: &Image, moving: &[bool]) {
        let moves = |range: &Range<u64>| {
            let mut blocks = self.blocks.iter().zip(moving);
            blocks.any(|(block, moves)| *moves && overlap(&block.range, range))
        };
        let is_emptied = |load: &&Segment| {
            let mut staying = (self.sections.iter())
                .filter(|section| is_loaded(section) && !moves(&in_file(section)));
            let span = load.address..=load.in_memory().end;
            let stays_here = |section: &Section| span.contains(&section.sh_addr.get(LE));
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
        self.segments.retain(|segment| {
            let is_inside = emptied.iter().any(|range| range.contains(&segment.address));
            !(is_inside && matches!(segment.kind, elf::PT_LOAD | elf::PT_GNU_RELRO))
        });
    }

    fn append_segment(
        &mut self,
        image: &Image,
        moving: &[bool],
        headers_move: bool,
        gap: u64,
    ) -> Result<()> {
        let headers_size = self.resize_headers(self.segments.len() + 1)?;
        let loads = || self.segments.iter().filter(|load| load.is_load());
        let align = (loads().map(|load| load.align)).fold(image.cpu.page_size(), u64::max);
        ensure!(
            align.is_power_of_two(),
            damaged("a segment's alignment is not a power of two")
        );
        let top = loads().map(|load| load.address + load.memory_size).max();
        let offset = if headers_move {
            // GNU strip puts a segment with the headers right after the one before it, and only
            // gets its addresses right if that is where it already was within a page.
            // One with no bytes in the file may have any offset.
            let ends = loads().map(|load| load.in_file().end);
            let end = ends.filter(|end| *end <= image.length).max().unwrap_or(0);
            end + self.kept.saturating_sub(end).next_multiple_of(align)
        } else {
            // The headers may be the last thing in the file, and have just grown.
            let headers_end = image.program_headers().start + headers_size;
            self.kept.max(headers_end).next_multiple_of(ALIGN)
        };
        let address = (top.unwrap_or(0) + gap).next_multiple_of(align) + offset % align;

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
                let old = image.segment(elf::PT_DYNAMIC);
                flags.0 |= old.map_or(0, |old| old.flags.0) & elf::PF_W.0;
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
        (self.segments).insert(after.map_or(0, |last| last + 1), segment);
        self.length = offset + length + (self.payload.end - self.payload.start);
        self.has_new_segment = true;
        if headers_move {
            self.header.e_phoff = offset.into();
            for own in (self.segments.iter_mut()).filter(|own| own.kind == elf::PT_PHDR) {
                (own.offset, own.address, own.physical) = (offset, address, address);
            }
        }
        Ok(())
    }

    /// Updates every header that describes a block.
    fn repoint(&mut self) {
        for segment in (self.segments.iter_mut()).filter(|segment| describes_block(segment)) {
            let mut blocks = self.blocks.iter();
            if let Some((block, (address, offset))) =
                blocks.find_map(|block| Some((block, block.follow(segment.address)?)))
            {
                (segment.offset, segment.address, segment.physical) = (offset, address, address);
                if segment.kind == elf::PT_DYNAMIC {
                    (segment.file_size, segment.memory_size) = (block.new_size(), block.new_size());
                }
            }
        }
        for (index, section) in self.sections.iter_mut().enumerate() {
            let old = in_file(section);
            let Some(block) = self.blocks.iter().find(|block| overlap(&block.range, &old)) else {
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
        for block in self.blocks.iter_mut().filter(|block| block.is_dynamic()) {
            let mut bytes = self.dynamic.encode();
            bytes.resize(block.new_size() as usize, 0);
            block.content = Some(bytes.into());
        }
    }
}
