//! The parts of a file that can move, because the loader finds them only through headers.
//! Code and data cannot: they refer to each other by address.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use anyhow::{Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, DynamicTag};

use super::image::{
    Header, Image, Section, Segment, damaged, in_file, is_loaded, of_type, overlap, size,
};
use super::tables::{TABLE_TAGS, Tables};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Table(DynamicTag),
    Dynamic,
    /// A note or the interpreter's name.
    Verbatim,
}

/// Something that can move.
pub(super) struct Block<'a> {
    pub kind: Kind,
    pub address: u64,
    pub range: Range<u64>,
    /// `None` if it keeps its bytes; empty if the table is gone.
    pub content: Option<Cow<'a, [u8]>>,
    /// The new address and offset.
    pub moved_to: Option<(u64, u64)>,
}

impl Block<'_> {
    pub fn is_strings(&self) -> bool {
        self.kind == Kind::Table(elf::DT_STRTAB)
    }

    pub fn is_dynamic(&self) -> bool {
        self.kind == Kind::Dynamic
    }

    pub fn old_size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn new_size(&self) -> u64 {
        (self.content.as_ref()).map_or(self.old_size(), |bytes| bytes.len() as u64)
    }

    /// Where something that lay at `address` in this block has gone.
    pub fn follow(&self, address: u64) -> Option<(u64, u64)> {
        let into = (address.checked_sub(self.address)).filter(|into| *into < self.old_size())?;
        (self.moved_to).map(|(address, offset)| (address + into, offset + into))
    }
}

pub(super) fn describes_block(segment: &Segment) -> bool {
    use elf::{PT_DYNAMIC, PT_GNU_PROPERTY, PT_INTERP, PT_NOTE};
    [PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_GNU_PROPERTY].contains(&segment.kind)
}

/// What can move, in the file's order.
pub(super) fn blocks<'a>(
    image: &Image,
    sections: &[Section],
    old: &Tables,
    new: &'a Tables,
) -> Result<Vec<Block<'a>>> {
    let mut blocks: Vec<Block> = Vec::new();
    for tag in TABLE_TAGS {
        let Some(address) = old.dynamic.get(tag) else {
            continue;
        };
        // An empty GNU hash table may have a tail that only its section accounts for.
        let own = of_type(sections, elf::SHT_GNU_HASH).filter(|own| own.sh_addr.get(LE) == address);
        let length = (own.map(|section| section.sh_size.get(LE))).fold(old.extent(tag), u64::max);
        let content = new.encode(tag);
        blocks.push(Block {
            kind: Kind::Table(tag),
            address,
            range: image.locate(address, length, "a dynamic table")?,
            content: content.filter(|content| Some(content) != old.encode(tag).as_ref()),
            moved_to: None,
        });
    }
    // Longest first, since PT_GNU_PROPERTY lies within a PT_NOTE.
    let mut segments: Vec<&Segment> = (image.segments.iter())
        .filter(|segment| describes_block(segment) && segment.file_size > 0)
        .collect();
    segments.sort_by_key(|segment| (segment.kind != elf::PT_DYNAMIC, Reverse(segment.file_size)));
    for segment in segments {
        let range = image.locate(segment.address, segment.file_size, "the dynamic section");
        let (kind, range, content) = match range {
            _ if segment.kind == elf::PT_DYNAMIC => {
                let length = new.dynamic.encode().len().max(segment.file_size as usize);
                let range = range?;
                image.within_limit(segment.file_size)?;
                (Kind::Dynamic, range, Some(vec![0; length].into()))
            }
            Ok(range) if !blocks.iter().any(|block| overlap(&block.range, &range)) => {
                (Kind::Verbatim, range, None)
            }
            _ => continue,
        };
        blocks.push(Block {
            kind,
            address: segment.address,
            range,
            content,
            moved_to: None,
        });
    }
    blocks.sort_by_key(|block| block.range.start);
    let headers = [0..size::<Header>(), image.program_headers()];
    ensure!(
        blocks.is_sorted_by(|a, b| a.range.end <= b.range.start)
            && !(blocks.iter()).any(|block| headers.iter().any(|own| overlap(own, &block.range))),
        damaged("its dynamic tables overlap")
    );
    // A section that a block covers, now or at the file's end, would move with it, and so would its symbols.
    let is_covered = |section: &Section| {
        let bytes = in_file(section);
        // The interpreter's name is such a section, and so are some notes.
        let is_constant =
            section.sh_flags.get(LE).0 & (elf::SHF_WRITE.0 | elf::SHF_EXECINSTR.0) == 0;
        let covers = |block: &Block| {
            overlap(&block.range, &bytes) && !(is_constant && block.kind == Kind::Verbatim)
        };
        is_loaded(section)
            && !bytes.is_empty()
            && (bytes.end > image.length || blocks.iter().any(covers))
    };
    ensure!(
        !of_type(sections, elf::SHT_PROGBITS).any(is_covered),
        damaged("a section of code or data overlaps a dynamic table, or ends past the file")
    );
    Ok(blocks)
}
