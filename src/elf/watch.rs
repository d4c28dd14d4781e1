//! Picks the section headers out of a stream that something else is reading.

use std::ops::Range;

use object::{LittleEndian as LE, elf};

use super::identity::Identity;
use super::image::{Header, Section, is_loaded, records, size};

/// Keeps the ELF header and the section headers of a file whose bytes it is shown in order.
#[derive(Default)]
pub struct SectionWatcher {
    header: Vec<u8>,
    table: Vec<u8>,
}

/// Appends the part of `bytes`, which lie at `position`, that is in `wanted`.
fn keep(kept: &mut Vec<u8>, wanted: Range<u64>, position: u64, bytes: &[u8]) {
    let index = |offset: u64| offset.saturating_sub(position).min(bytes.len() as u64) as usize;
    kept.extend_from_slice(&bytes[index(wanted.start)..index(wanted.end)]);
}

impl SectionWatcher {
    pub fn watch(&mut self, position: u64, bytes: &[u8]) {
        keep(&mut self.header, 0..size::<Header>(), position, bytes);
        if let ([header], true) = (records::<Header>(&self.header), self.is_possible()) {
            let start = header.e_shoff.get(LE);
            let length = u64::from(header.e_shnum.get(LE)) * size::<Section>();
            keep(
                &mut self.table,
                start..start.saturating_add(length),
                position,
                bytes,
            );
        }
    }

    /// Whether the bytes so far could be those of a library or program for a supported CPU.
    pub fn is_possible(&self) -> bool {
        self.header.len() < Identity::SIZE
            || Identity::of(&self.header)
                .is_some_and(|file| file.is_linked() && file.cpu().is_some())
    }

    /// Where in the file each section lies that the loader maps from it.
    pub fn loaded(&self) -> impl Iterator<Item = Range<u64>> {
        let sections = records::<Section>(&self.table)
            .iter()
            .filter(|section| is_loaded(section) && section.sh_type.get(LE) != elf::SHT_NOBITS);
        sections.map(|section| {
            let start = section.sh_offset.get(LE);
            start..start.saturating_add(section.sh_size.get(LE))
        })
    }
}
