//! A fatbin, which clang calls an offload bundle: a table of names, then one code object for each GPU target.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

use super::choice::CodeTarget;
use super::codec::{self, Header, Unpacker};
use crate::elf::Unsupported;
use crate::report::with_hint;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// Clang aligns fatbins and code objects to this, and HIP reads this much to find the table.
pub(super) const PAGE: u64 = 4096;
/// Far more than any table takes.
const MAX_TABLE_SIZE: u64 = 64 << 10;
/// How many bytes of code are in memory at once.
const CHUNK: usize = 128 << 10;

pub(super) fn damaged(what: impl Display) -> anyhow::Error {
    with_hint(
        format!("the bundle is damaged: {what}"),
        "fetch or build the file again",
    )
}

/// Rewords a failure to read a fatbin's bytes, unless it is the system's.
fn unreadable(error: io::Error) -> anyhow::Error {
    match error.kind() {
        _ if error.raw_os_error().is_some() => error.into(),
        io::ErrorKind::UnexpectedEof => damaged("it is cut short"),
        _ => damaged(format!("it does not decompress ({error})")),
    }
}

/// A little-endian number of `width` bytes.
pub(super) fn number(input: &mut (impl Read + ?Sized), width: usize) -> Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes[..width]).map_err(unreadable)?;
    Ok(u64::from_le_bytes(bytes))
}

/// A row of a fatbin's table.
#[derive(Debug, Clone)]
pub(super) struct CodeObject {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub name: String,
    /// From the start of the plain fatbin.
    pub offset: u64,
    pub size: u64,
}

impl CodeObject {
    pub fn end(&self) -> u64 {
        self.offset + self.size
    }

    /// The processor that it holds HIP code for.
    pub fn processor(&self) -> Option<&str> {
        let target = CodeTarget::parse(&self.name).filter(|_| self.size > 0);
        target.map(|target| target.processor)
    }
}

pub(super) fn encode_table(objects: &[CodeObject]) -> Vec<u8> {
    let mut bytes = [MAGIC, &(objects.len() as u64).to_le_bytes()].concat();
    for object in objects {
        let numbers = [object.offset, object.size, object.name.len() as u64];
        bytes.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(object.name.as_bytes());
    }
    bytes
}

/// Reads the table that follows the magic, in a plain fatbin of at most `available` bytes.
fn read_table(input: &mut dyn Read, available: u64) -> Result<Vec<CodeObject>> {
    let mut objects = Vec::new();
    let mut table_size = MAGIC.len() as u64 + 8;
    for _ in 0..number(input, 8)? {
        let (offset, size, length) = (number(input, 8)?, number(input, 8)?, number(input, 8)?);
        table_size = (table_size + 24).saturating_add(length);
        ensure!(
            length > 0 && table_size <= MAX_TABLE_SIZE,
            damaged("its table makes no sense")
        );
        let mut name = vec![0; length as usize];
        input.read_exact(&mut name).map_err(unreadable)?;
        let name =
            String::from_utf8(name).map_err(|_| damaged("a name in its table is not text"))?;
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= available),
            damaged(format!("the code for `{name}` lies beyond its end"))
        );
        objects.push(CodeObject { name, offset, size });
    }
    ensure!(
        (objects.iter()).all(|object| object.size == 0 || object.offset >= table_size),
        damaged("a code object lies within its table")
    );
    Ok(objects)
}

/// A part of a file, which several threads may read at once.
struct Slice<'a>(&'a File, Range<u64>);

impl Read for Slice<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, rest) = self;
        let wanted = (buffer.len() as u64).min(rest.end - rest.start) as usize;
        let count = file.read_at(&mut buffer[..wanted], rest.start)?;
        rest.start += count as u64;
        Ok(count)
    }
}

/// Where a fatbin lies, and what its table says.
#[derive(Debug)]
pub(super) struct Fatbin {
    pub in_file: Range<u64>,
    pub compression: Option<Header>,
    pub objects: Vec<CodeObject>,
}

impl Fatbin {
    /// Whether these are the first bytes of a fatbin.
    pub fn starts(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC) || bytes.starts_with(codec::MAGIC)
    }

    /// Reads the table of the fatbin that starts `room`, a part of `file`.
    pub fn read(file: &File, room: Range<u64>, unpacker: &mut Unpacker) -> Result<Self> {
        let input = BufReader::with_capacity(PAGE as usize, Slice(file, room.clone()));
        Self::parse(input, room.clone(), unpacker).with_context(|| describe(room.start))
    }

    /// As [`Fatbin::read`], from bytes that start at `room.start`.
    pub fn parse(
        mut input: impl BufRead,
        room: Range<u64>,
        unpacker: &mut Unpacker,
    ) -> Result<Self> {
        let available = room.end - room.start;
        let plain_table = |input: &mut dyn Read, available| {
            let mut magic = [0; MAGIC.len()];
            input.read_exact(&mut magic).map_err(unreadable)?;
            if magic != MAGIC {
                bail!(Unsupported::because(
                    "a compressed bundle holds an unknown format"
                ));
            }
            read_table(input, available)
        };
        let (size, compression, objects) = if input.fill_buf()?.starts_with(codec::MAGIC) {
            input.consume(codec::MAGIC.len());
            let header = Header::read(&mut input)?;
            ensure!(header.packed_size <= available, damaged("it is cut short"));
            let packed = input.take(header.packed_size - header.size());
            let objects = plain_table(&mut unpacker.open(&header, packed)?, header.unpacked_size)?;
            (header.packed_size, Some(header), objects)
        } else {
            let objects = plain_table(&mut input, available)?;
            (plain_size(&objects), None, objects)
        };
        Ok(Self {
            in_file: room.start..room.start + size,
            compression,
            objects,
        })
    }

    pub fn size(&self) -> u64 {
        self.in_file.end - self.in_file.start
    }

    pub fn processors(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().filter_map(CodeObject::processor)
    }

    /// The parts of the file that a plain fatbin does not need once only the `kept` objects stay.
    pub fn dropped(&self, kept: &[bool]) -> Vec<Range<u64>> {
        let start = self.in_file.start;
        let staying = (self.objects.iter().zip(kept)).filter(|(_, is_kept)| **is_kept);
        let mut needed: Vec<Range<u64>> = staying
            .map(|(object, _)| start + object.offset..start + object.end())
            .collect();
        needed.push(self.in_file.end..self.in_file.end);
        needed.sort_by_key(|range| range.start);
        let mut free = start + encode_table(&self.objects).len() as u64;
        let mut dropped = Vec::new();
        for range in needed {
            dropped.extend((free < range.start).then_some(free..range.start));
            free = free.max(range.end);
        }
        dropped
    }

    /// Opens its code objects for reading.
    pub fn open<'a>(&self, file: &'a File, unpacker: &'a mut Unpacker) -> Result<Code<'a>> {
        let stream = match &self.compression {
            Some(header) => {
                let packed = Slice(file, self.in_file.start + header.size()..self.in_file.end);
                let stream = unpacker.open(header, BufReader::with_capacity(CHUNK, packed))?;
                Some((stream, header.unpacked_size))
            }
            None => None,
        };
        Ok(Code {
            file,
            start: self.in_file.start,
            stream,
            position: 0,
            buffer: vec![0; CHUNK],
        })
    }
}

/// The context of an error in the fatbin at that file offset.
pub(super) fn describe(offset: u64) -> String {
    format!("cannot read the GPU code at offset {offset:#x}")
}

/// The size of a plain fatbin with these code objects.
pub(super) fn plain_size(objects: &[CodeObject]) -> u64 {
    (objects.iter().map(CodeObject::end)).fold(encode_table(objects).len() as u64, u64::max)
}

/// Reads a fatbin's code objects, in the order of their offsets.
pub(super) struct Code<'a> {
    file: &'a File,
    start: u64,
    /// What a compressed fatbin unpacks to, and how many bytes its header says that is.
    stream: Option<(Box<dyn Read + 'a>, u64)>,
    position: u64,
    buffer: Vec<u8>,
}

impl Code<'_> {
    /// Passes the bytes of a code object to `visit`, and returns their checksum.
    pub fn read(
        &mut self,
        object: &CodeObject,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<u32> {
        let mut checksum = crc32fast::Hasher::new();
        if object.size > 0 {
            ensure!(
                object.offset >= self.position,
                Unsupported::because("two code objects overlap")
            );
            match self.stream {
                Some(_) => self.advance(object.offset, |_| Ok(()))?,
                None => self.position = object.offset,
            }
            self.advance(object.end(), |bytes| {
                checksum.update(bytes);
                visit(bytes)
            })?;
        }
        Ok(checksum.finalize())
    }

    fn advance(&mut self, end: u64, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        while self.position < end {
            let chunk = &mut self.buffer[..(end - self.position).min(CHUNK as u64) as usize];
            let filled = match &mut self.stream {
                Some((stream, _)) => stream.read_exact(chunk),
                None => self.file.read_exact_at(chunk, self.start + self.position),
            };
            filled.map_err(unreadable)?;
            self.position += chunk.len() as u64;
            visit(chunk)?;
        }
        Ok(())
    }

    /// Decompresses the rest, since HIP refuses a fatbin that is damaged anywhere.
    pub fn finish(mut self) -> Result<()> {
        let size = self.stream.as_ref().map_or(0, |(_, size)| *size);
        self.advance(size, |_| Ok(()))?;
        if let Some((stream, _)) = &mut self.stream {
            let more = stream.read(&mut [0]).map_err(unreadable)?;
            ensure!(
                more == 0,
                damaged("it unpacks to more than its header says")
            );
        }
        Ok(())
    }
}
