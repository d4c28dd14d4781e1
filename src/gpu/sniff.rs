//! Learns the embedded GPU targets of an ELF file from a stream that cannot seek.
//!
//! The section headers come last, so every fatbin is noted as it goes by. At the end, those count
//! that lie in a loaded section which starts with one.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::ops::Range;

use memchr::memmem;

use super::codec::{self, Unpacker};
use super::fatbin::{self, Fatbin};
use crate::elf::SectionWatcher;

/// Enough of a fatbin for its table: a compressed one must give up a whole block of 128 KiB.
const LOOKAHEAD: usize = 160 << 10;
/// How many bytes are searched at once.
const BATCH: usize = 1 << 20;
/// More fatbins than any library has source files.
const MAX_FATBINS: usize = 1 << 16;

/// Passes a stream through, and notes the GPU targets in it.
pub struct Sniffer<R> {
    stream: R,
    sections: SectionWatcher,
    /// How many bytes have gone by.
    position: u64,
    /// The bytes that are yet to be searched, and where they start. That may be ahead of the stream.
    pending: Vec<u8>,
    pending_start: u64,
    unpacker: Unpacker,
    found: Vec<(u64, BTreeSet<String>)>,
}

impl<R: Read> Sniffer<R> {
    pub fn new(stream: R) -> Self {
        Self {
            stream,
            sections: SectionWatcher::default(),
            position: 0,
            pending: Vec::new(),
            pending_start: 0,
            unpacker: Unpacker::default(),
            found: Vec::new(),
        }
    }

    /// Reads the rest of a library or program, and returns what [`super::embedded_targets`] would.
    /// Of any other file it reads no more than the first bytes. A damaged fatbin is left out.
    pub fn finish(mut self) -> io::Result<BTreeSet<String>> {
        let mut buffer = vec![0; 64 << 10];
        while self.sections.is_possible() {
            match self.read(&mut buffer) {
                Ok(0) => break,
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        self.search(self.pending.len());
        let starts: BTreeSet<u64> = self.found.iter().map(|(start, _)| *start).collect();
        let sections: Vec<Range<u64>> = (self.sections.loaded())
            .filter(|section| starts.contains(&section.start))
            .collect();
        self.found
            .retain(|(start, _)| sections.iter().any(|section| section.contains(start)));
        Ok(self
            .found
            .into_iter()
            .flat_map(|(_, targets)| targets)
            .collect())
    }

    /// Notes the fatbins that start in the first `length` pending bytes, and drops those bytes.
    fn search(&mut self, length: usize) {
        let text = &self.pending[..self.pending.len().min(length + fatbin::MAGIC.len())];
        let mut starts: Vec<usize> = (memmem::find_iter(text, fatbin::MAGIC))
            .chain(memmem::find_iter(text, codec::MAGIC))
            .filter(|start| *start < length)
            .collect();
        starts.sort_unstable();
        let mut searched = self.pending_start;
        for start in starts {
            let offset = self.pending_start + start as u64;
            if offset >= searched
                && self.found.len() < MAX_FATBINS
                && let Ok(fatbin) =
                    Fatbin::parse(&self.pending[start..], offset..u64::MAX, &mut self.unpacker)
            {
                searched = fatbin.in_file.end;
                self.found
                    .push((offset, fatbin.processors().map(str::to_owned).collect()));
            }
        }
        searched = searched.max(self.pending_start + length as u64);
        let dropped = (searched - self.pending_start).min(self.pending.len() as u64);
        self.pending.drain(..dropped as usize);
        self.pending_start = searched;
    }
}

impl<R: Read> Read for Sniffer<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let bytes = &buffer[..count];
        self.sections.watch(self.position, bytes);
        if self.sections.is_possible() {
            let skipped = self
                .pending_start
                .saturating_sub(self.position)
                .min(count as u64);
            self.pending.extend_from_slice(&bytes[skipped as usize..]);
            if self.pending.len() >= BATCH + LOOKAHEAD {
                self.search(self.pending.len() - LOOKAHEAD);
            }
        }
        self.position += count as u64;
        Ok(count)
    }
}
