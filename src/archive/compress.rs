//! Compresses a stream on every core. The bytes that come out do not depend on how many there are.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};

use flate2::{Compress, FlushCompress};
use serde::Deserialize;

use crate::parallel;

/// The default of the `zstd` command.
const ZSTD_LEVEL: i32 = 3;
/// Each holds about 20 MiB, and together they outrun a disk.
const MAX_ZSTD_THREADS: usize = 8;

/// The lowest level at which zlib-rs packs as tightly as `gzip` does by default.
const GZIP_LEVEL: u32 = 7;
/// Each holds a block and its compressed form.
const MAX_GZIP_THREADS: usize = 64;
const GZIP_BLOCK: usize = 1 << 20;
/// How far back deflate can refer.
const GZIP_WINDOW: usize = 32 << 10;
/// Deflate, with no name, no time and no operating system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty deflate block that is marked as the last.
const LAST_DEFLATE_BLOCK: [u8; 2] = [3, 0];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    Gzip,
    Zstd,
}

/// Writes one gzip member or one zstd frame, which is whole only after [`Compressor::finish`].
pub struct Compressor<W: Write>(Encoder<W>);

enum Encoder<W: Write> {
    Gzip(Gzip<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Compressor<W> {
    pub fn new(compression: Compression, out: W) -> io::Result<Self> {
        Self::on(parallel::cores(), compression, out)
    }

    fn on(cores: usize, compression: Compression, out: W) -> io::Result<Self> {
        Ok(Self(match compression {
            // The spare threads keep the cores busy while the oldest block is awaited.
            Compression::Gzip => Encoder::Gzip(Gzip::new(MAX_GZIP_THREADS.min(2 * cores), out)?),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL)?;
                encoder.include_checksum(true)?;
                // libzstd cuts the stream alike for any number of workers but none.
                encoder.multithread(cores.min(MAX_ZSTD_THREADS) as u32)?;
                Encoder::Zstd(encoder)
            }
        }))
    }

    /// Ends the stream, and returns the flushed writer.
    pub fn finish(self) -> io::Result<W> {
        let mut out = match self.0 {
            Encoder::Gzip(gzip) => gzip.finish()?,
            Encoder::Zstd(mut encoder) => {
                // Otherwise the workers' pace would decide which block is marked as the last.
                encoder.flush()?;
                encoder.finish()?
            }
        };
        out.flush()?;
        Ok(out)
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Encoder::Gzip(gzip) => gzip.write(bytes),
            Encoder::Zstd(encoder) => encoder.write(bytes),
        }
    }

    /// Does nothing, since ending a block early would change the bytes.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Deflates blocks side by side, as pigz does. Each may refer to the end of the one before it.
struct Gzip<W> {
    out: W,
    threads: usize,
    /// The end of the previous block, and then the block that is being filled.
    input: Vec<u8>,
    /// Where in `input` that block starts.
    start: usize,
    /// The oldest comes first.
    running: VecDeque<JoinHandle<io::Result<Vec<u8>>>>,
    checksum: flate2::Crc,
}

impl<W: Write> Gzip<W> {
    fn new(threads: usize, mut out: W) -> io::Result<Self> {
        out.write_all(&GZIP_HEADER)?;
        Ok(Self {
            out,
            threads,
            input: Vec::new(),
            start: 0,
            running: VecDeque::new(),
            checksum: flate2::Crc::new(),
        })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.input.len() == self.start + GZIP_BLOCK {
            self.start_block()?;
        }
        let count = bytes.len().min(self.start + GZIP_BLOCK - self.input.len());
        self.input.extend_from_slice(&bytes[..count]);
        self.checksum.update(&bytes[..count]);
        Ok(count)
    }

    fn start_block(&mut self) -> io::Result<()> {
        self.wait_until(self.threads - 1)?;
        let mut next = Vec::with_capacity(GZIP_WINDOW + GZIP_BLOCK);
        next.extend_from_slice(&self.input[self.input.len().saturating_sub(GZIP_WINDOW)..]);
        let start = std::mem::replace(&mut self.start, next.len());
        let input = std::mem::replace(&mut self.input, next);
        let work = move || deflate(&input[..start], &input[start..]);
        self.running.push_back(thread::Builder::new().spawn(work)?);
        Ok(())
    }

    /// Writes the oldest blocks, until no more than `most` are left.
    fn wait_until(&mut self, most: usize) -> io::Result<()> {
        for thread in self
            .running
            .drain(..self.running.len().saturating_sub(most))
        {
            let block = (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.out.write_all(&block?)?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<W> {
        self.start_block()?;
        self.wait_until(0)?;
        self.out.write_all(&LAST_DEFLATE_BLOCK)?;
        self.out.write_all(&self.checksum.sum().to_le_bytes())?;
        self.out.write_all(&self.checksum.amount().to_le_bytes())?;
        Ok(self.out)
    }
}

/// Deflate blocks that end on a whole byte, so that more can follow them.
fn deflate(before: &[u8], block: &[u8]) -> io::Result<Vec<u8>> {
    let mut deflater = Compress::new(flate2::Compression::new(GZIP_LEVEL), false);
    if !before.is_empty() {
        deflater.set_dictionary(before)?;
    }
    // Deflate adds less than this to any input, so one call does all.
    let mut out = Vec::with_capacity(block.len() + block.len() / 4 + 64);
    deflater.compress_vec(block, &mut out, FlushCompress::Sync)?;
    if deflater.total_in() < block.len() as u64 || out.len() == out.capacity() {
        return Err(io::Error::other("a compressed block outgrew its buffer"));
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Noise, some of which repeats across the ends of blocks.
    fn sample(size: usize) -> Vec<u8> {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(1), Vec::new());
        while bytes.len() < size {
            let mut noise = [0; 3001];
            random.fill(&mut noise);
            bytes.extend(noise.repeat(random.usize(1..9)));
        }
        bytes.truncate(size);
        bytes
    }

    #[test]
    fn the_bytes_depend_on_neither_the_cores_nor_the_writes() {
        for compression in [Compression::Gzip, Compression::Zstd] {
            for size in [0, 1, GZIP_BLOCK, GZIP_BLOCK + 1, 16 << 20] {
                let input = sample(size);
                let [one, many] = [(1, 1 << 30), (5, 70_001)].map(|(cores, step)| {
                    let mut writer = Compressor::on(cores, compression, Vec::new()).unwrap();
                    for piece in input.chunks(step) {
                        writer.write_all(piece).unwrap();
                        writer.flush().unwrap();
                    }
                    writer.finish().unwrap()
                });
                assert!(one == many, "{compression:?} of {size} bytes");
                assert!(one.len() < 64 + size / 2);
                let mut output = Vec::new();
                let mut reader = super::super::codec::decompress(&one[..]).unwrap();
                reader.read_to_end(&mut output).unwrap();
                assert!(output == input, "{compression:?} of {size} bytes");
            }
        }
    }

    #[test]
    fn a_full_disk_is_an_error() {
        for compression in [Compression::Gzip, Compression::Zstd] {
            let mut disk = [0; 100];
            let mut writer = Compressor::new(compression, &mut disk[..]).unwrap();
            let written = writer.write_all(&sample(GZIP_BLOCK));
            assert!(written.and_then(|()| writer.finish()).is_err());
        }
    }
}
