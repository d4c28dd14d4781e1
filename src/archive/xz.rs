//! Splits an xz file at its blocks, so that they can be decoded side by side, or skipped.
//!
//! Each run of blocks is dressed as a stream of its own, with the file's header and a new index
//! and footer. liblzma then checks its sizes and checksums as it would in the whole file.

use std::io::{Cursor, Read};

use super::codec::{XZ_MAGIC, decompress};
use super::pipe::Part;
use super::read::Region;

/// The length of a stream's header, and of its footer.
const EDGE: u64 = 12;
/// Smaller blocks are grouped, to be worth a thread.
const SMALLEST_PART: u64 = 1 << 20;
const LARGEST_INDEX: u64 = 4 << 20;

#[derive(Clone, Copy)]
struct Block {
    unpadded: u64,
    decoded: u64,
}

/// `None` unless the region is exactly one xz stream with a sound index. The sequential decoder
/// then reads it, or says what is wrong.
pub(super) fn parts(region: Region<'_>) -> Option<Vec<Part<'_>>> {
    let header: [u8; 12] = region.array(0).ok()?;
    let footer_at = region.len().checked_sub(EDGE)?;
    let footer: [u8; 12] = region.array(footer_at).ok()?;
    let flags = [header[6], header[7]];
    let index_size = (u64::from(u32::from_le_bytes(*footer[4..].first_chunk()?)) + 1) * 4;
    if !header.starts_with(XZ_MAGIC) || index_size > LARGEST_INDEX {
        return None;
    }
    let index_at = footer_at.checked_sub(index_size)?;
    let mut found = Vec::new();
    let mut ending = region.slice(index_at, index_size + EDGE);
    ending.read_to_end(&mut found).ok()?;
    let blocks = parse_index(&found)?;
    // Writing them again checks the padding, both checksums and the flags.
    if trailer(&blocks, flags) != found {
        return None;
    }

    let mut parts = Vec::new();
    let (mut first, mut start, mut end) = (0, EDGE, EDGE);
    let (mut size, mut total) = (0, 0u64);
    for (last, block) in blocks.iter().enumerate() {
        end = end.checked_add(block.unpadded.next_multiple_of(4))?;
        total = total.checked_add(block.decoded)?;
        size += block.decoded;
        if size >= SMALLEST_PART || last + 1 == blocks.len() {
            let stream = Cursor::new(header)
                .chain(region.slice(start, end - start))
                .chain(Cursor::new(trailer(&blocks[first..=last], flags)));
            parts.push(Part {
                size: Some(size),
                open: Box::new(move || Ok(decompress(stream)?)),
            });
            (first, start, size) = (last + 1, end, 0);
        }
    }
    (end == index_at).then_some(parts)
}

fn parse_index(index: &[u8]) -> Option<Vec<Block>> {
    let mut bytes = index.iter().skip(1);
    let mut number = || {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = bytes.next()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some(value);
            }
        }
        None
    };
    let count = number()?;
    let block = |_| {
        let (unpadded, decoded) = (number()?, number()?);
        Some(Block { unpadded, decoded })
    };
    (0..count).map(block).collect()
}

/// The index and footer of a stream that holds these blocks.
fn trailer(blocks: &[Block], flags: [u8; 2]) -> Vec<u8> {
    let checksum = |bytes: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        crc.sum().to_le_bytes()
    };
    let mut out = vec![0];
    let sizes = blocks.iter().flat_map(|one| [one.unpadded, one.decoded]);
    for mut number in [blocks.len() as u64].into_iter().chain(sizes) {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }
    out.resize(out.len().next_multiple_of(4), 0);
    let fields = [&(out.len() as u32 / 4).to_le_bytes()[..], &flags].concat();
    out.extend(checksum(&out));
    out.extend(checksum(&fields));
    out.extend(fields);
    out.extend(b"YZ");
    out
}
