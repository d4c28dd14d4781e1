//! The header and the compression of a compressed fatbin.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Result, bail, ensure};
use flate2::{bufread::ZlibDecoder, write::ZlibEncoder};
use md5::{Digest, Md5};
use zstd::zstd_safe::{CCtx, CParameter, DCtx, DParameter, ResetDirective, get_error_name};

use super::fatbin::{damaged, number};
use crate::elf::Unsupported;
use crate::limits::{DECODER_MEMORY, FATBIN_SIZE};

pub(super) const MAGIC: &[u8] = b"CCOB";
const ZLIB: u64 = 0;
const ZSTD: u64 = 1;

/// The header of a compressed fatbin. The whole plain fatbin follows it as one stream.
#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    version: u64,
    method: u64,
    /// With the header.
    pub packed_size: u64,
    pub unpacked_size: u64,
}

impl Header {
    /// Reads what follows the magic.
    pub fn read(input: &mut impl BufRead) -> Result<Self> {
        let (version, method) = (number(input, 2)?, number(input, 2)?);
        let mut header = Self {
            version,
            method,
            packed_size: 0,
            unpacked_size: 0,
        };
        if !matches!((version, method), (2 | 3, ZLIB | ZSTD)) {
            bail!(Unsupported::because(format!(
                "a compressed bundle has version {version} and method {method}"
            )));
        }
        header.packed_size = number(input, header.width())?;
        header.unpacked_size = number(input, header.width())?;
        // The hash, which HIP does not check.
        number(input, 8)?;
        ensure!(
            header.packed_size > header.size(),
            damaged("it is shorter than its header")
        );
        let bound = FATBIN_SIZE.get()?;
        ensure!(header.unpacked_size <= bound, FATBIN_SIZE.exceeded(bound));
        Ok(header)
    }

    /// The bytes in each of the two sizes.
    fn width(&self) -> usize {
        if self.version == 2 { 4 } else { 8 }
    }

    pub fn size(&self) -> u64 {
        16 + 2 * self.width() as u64
    }

    fn encode(&self, hash: &[u8]) -> Vec<u8> {
        let [version, method, packed, unpacked] = [
            self.version,
            self.method,
            self.packed_size,
            self.unpacked_size,
        ]
        .map(u64::to_le_bytes);
        let width = self.width();
        [
            MAGIC,
            &version[..2],
            &method[..2],
            &packed[..width],
            &unpacked[..width],
            &hash[..8],
        ]
        .concat()
    }
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(get_error_name(code))
}

/// Decompresses one fatbin after another, and keeps its memory between them.
#[derive(Default)]
pub(super) struct Unpacker(DCtx<'static>);

impl Unpacker {
    /// The plain fatbin, given the bytes that follow `header`.
    pub fn open<'a>(
        &'a mut self,
        header: &Header,
        mut input: impl BufRead + 'a,
    ) -> Result<Box<dyn Read + 'a>> {
        if header.method == ZLIB {
            return Ok(Box::new(ZlibDecoder::new(input)));
        }
        let bound = DECODER_MEMORY.get()?;
        let window = match *input.fill_buf()? {
            // A frame with a single segment has a window as large as its content.
            [0x28, 0xb5, 0x2f, 0xfd, flags, ..] if flags & 0x20 != 0 => header.unpacked_size,
            [0x28, 0xb5, 0x2f, 0xfd, _, window, ..] => 1 << (10 + (window >> 3)),
            _ => 0,
        };
        ensure!(window <= bound, DECODER_MEMORY.exceeded(bound));
        self.0
            .reset(ResetDirective::SessionOnly)
            .map_err(zstd_error)?;
        let window_log = (bound.max(2).saturating_sub(1).ilog2() + 1).clamp(10, 31);
        self.0
            .set_parameter(DParameter::WindowLogMax(window_log))
            .map_err(zstd_error)?;
        Ok(Box::new(zstd::Decoder::with_context(input, &mut self.0)))
    }
}

/// How much time to spend on compression.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    Quick,
    Thorough,
}

/// Compresses one fatbin after another, and keeps its memory between them.
#[derive(Default)]
pub(super) struct Packer(CCtx<'static>);

impl Packer {
    /// A compressed fatbin of the `size` bytes that `fill` writes. It has the version and method of
    /// `like`, since an older runtime cannot read a newer one.
    pub fn pack(
        &mut self,
        like: &Header,
        size: u64,
        effort: Effort,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let (zlib_level, zstd_level) = match effort {
            // zstd's level 1 takes half the time of its default, for 3 to 10% more bytes.
            Effort::Quick => (6, 1),
            Effort::Thorough => (9, 12),
        };
        let mut bytes = vec![0; like.size() as usize];
        let mut hash = Md5::new();
        if like.method == ZLIB {
            let mut encoder = ZlibEncoder::new(&mut bytes, flate2::Compression::new(zlib_level));
            fill(&mut Hashing(&mut hash, &mut encoder))?;
            encoder.finish()?;
        } else {
            self.0
                .reset(ResetDirective::SessionOnly)
                .map_err(zstd_error)?;
            self.0
                .set_parameter(CParameter::CompressionLevel(zstd_level))
                .map_err(zstd_error)?;
            let mut encoder = zstd::Encoder::with_context(&mut bytes, &mut self.0);
            encoder.set_pledged_src_size(Some(size))?;
            fill(&mut Hashing(&mut hash, &mut encoder))?;
            encoder.finish()?;
        }
        let header = Header {
            packed_size: bytes.len() as u64,
            unpacked_size: size,
            ..*like
        };
        bytes[..like.size() as usize].copy_from_slice(&header.encode(&hash.finalize()));
        bytes.shrink_to_fit();
        Ok(bytes)
    }
}

/// Hashes what it passes on.
struct Hashing<'a, W>(&'a mut Md5, W);

impl<W: Write> Write for Hashing<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.1.write(bytes)?;
        self.0.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
