//! Writes a file from front to back, leaving long runs of zeros as holes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::file;

/// Runs of zeros this long are left as holes.
const HOLE: usize = 32 << 10;
/// After this many bytes with no hole, disk space for as many again is reserved at a time. Holes
/// in that space still take up the disk, but never more of it than the data does.
const STRIDE: u64 = 8 << 20;

pub(super) struct HoleWriter {
    file: File,
    /// How many bytes were written or skipped.
    position: u64,
    /// Where the last hole ends.
    solid_from: u64,
    /// Where the reserved space ends.
    reserved: u64,
}

impl HoleWriter {
    pub fn new(file: File) -> Self {
        Self {
            file,
            position: 0,
            solid_from: 0,
            reserved: 0,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn write(&mut self, data: &[u8]) -> io::Result<()> {
        static ZEROS: [u8; HOLE] = [0; HOLE];
        let offset = self.position;
        let (mut unwritten, mut start) = (0, 0);
        while start < data.len() {
            let to_boundary = HOLE - ((offset + start as u64) % HOLE as u64) as usize;
            let end = data.len().min(start + to_boundary);
            if data[start..end] == ZEROS[..end - start] {
                self.write_solid(&data[unwritten..start])?;
                self.skip((end - start) as u64);
                unwritten = end;
            }
            start = end;
        }
        self.write_solid(&data[unwritten..])
    }

    /// Leaves `count` bytes as a hole.
    pub fn skip(&mut self, count: u64) {
        self.position += count;
        self.solid_from = self.position;
    }

    fn write_solid(&mut self, data: &[u8]) -> io::Result<()> {
        let end = self.position + data.len() as u64;
        if end > self.reserved && self.position - self.solid_from >= STRIDE {
            self.reserved = self.position + STRIDE;
            file::reserve(&self.file, self.position..self.reserved);
        }
        self.file.write_all_at(data, self.position)?;
        self.position = end;
        Ok(())
    }

    /// Returns the file's size.
    pub fn finish(self) -> io::Result<u64> {
        // This writes a final hole, or gives back the space that was reserved past the end.
        if self.solid_from == self.position || self.reserved > self.position {
            self.file.set_len(self.position)?;
        }
        Ok(self.position)
    }
}
