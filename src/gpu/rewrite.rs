//! Rebuilds one fatbin from some of its code objects.

use std::fs::File;
use std::io::{self, Read, Write};

use anyhow::{Result, ensure};

use super::codec::{Effort, Packer, Unpacker};
use super::fatbin::{CodeObject, Fatbin, PAGE, encode_table, plain_size};
use crate::elf::{Piece, Unsupported};

/// What one thread reuses from fatbin to fatbin.
#[derive(Default)]
pub(super) struct Worker {
    unpacker: Unpacker,
    packer: Packer,
}

/// The name, size and checksum of each code object, in the table's order.
pub(super) type Fingerprint = Vec<(String, u64, u32)>;

/// A fatbin as the output will have it.
pub(super) struct Rewritten {
    pub size: u64,
    pub pieces: Vec<(u64, Piece)>,
    /// Taken from the input.
    pub fingerprint: Fingerprint,
}

/// The first position at or after `free` that is aligned as `old` was, up to a page.
pub(super) fn place(free: u64, old: u64) -> u64 {
    free.next_multiple_of(1 << (old | PAGE).trailing_zeros())
}

/// The indexes of `objects` in the order of their bytes.
fn by_offset(objects: &[CodeObject]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..objects.len()).collect();
    order.sort_by_key(|index| (objects[*index].offset, objects[*index].size));
    order
}

/// The same code objects with no room between them but for their alignment.
fn packed(objects: &[CodeObject]) -> Result<Vec<CodeObject>> {
    let mut moved = objects.to_vec();
    let mut free = encode_table(objects).len() as u64;
    for index in by_offset(objects) {
        let (old, new) = (&objects[index], &mut moved[index]);
        new.offset = place(free, old.offset).min(old.offset);
        ensure!(
            old.size == 0 || new.offset >= free,
            Unsupported::because("two code objects overlap")
        );
        free = free.max(new.end());
    }
    Ok(moved)
}

fn fingerprint(objects: &[CodeObject], checksums: Vec<u32>) -> Fingerprint {
    let pairs = objects.iter().zip(checksums);
    pairs
        .map(|(object, checksum)| (object.name.clone(), object.size, checksum))
        .collect()
}

impl Worker {
    /// Reads some of a fatbin's code objects.
    pub fn fingerprint(
        &mut self,
        file: &File,
        fatbin: &Fatbin,
        objects: &[CodeObject],
    ) -> Result<Fingerprint> {
        let mut code = fatbin.open(file, &mut self.unpacker)?;
        let mut checksums = vec![0; objects.len()];
        for index in by_offset(objects) {
            checksums[index] = code.read(&objects[index], |_| Ok(()))?;
        }
        code.finish()?;
        Ok(fingerprint(objects, checksums))
    }

    /// The fatbin with only the code objects in `kept`. It is never larger than before.
    pub fn rewrite(
        &mut self,
        file: &File,
        fatbin: &Fatbin,
        kept: &[CodeObject],
    ) -> Result<Rewritten> {
        if kept.len() < fatbin.objects.len() {
            let moved = packed(kept)?;
            if fatbin.compression.is_none() {
                return self.rewrite_plain(file, fatbin, kept, &moved);
            }
            // The vendor may have compressed all the code better than a quick pass does a part.
            for effort in [Effort::Quick, Effort::Thorough] {
                let smaller = self.recompress(file, fatbin, kept, &moved, effort)?;
                if let Some(smaller) = smaller.filter(|new| new.size <= fatbin.size()) {
                    return Ok(smaller);
                }
            }
        }
        Ok(Rewritten {
            size: fatbin.size(),
            pieces: vec![(0, Piece::Copied(fatbin.in_file.clone()))],
            fingerprint: self.fingerprint(file, fatbin, &fatbin.objects)?,
        })
    }

    fn rewrite_plain(
        &mut self,
        file: &File,
        fatbin: &Fatbin,
        kept: &[CodeObject],
        moved: &[CodeObject],
    ) -> Result<Rewritten> {
        let start = fatbin.in_file.start;
        let mut pieces = vec![(0, Piece::New(encode_table(moved)))];
        for (old, new) in kept.iter().zip(moved) {
            pieces.push((
                new.offset,
                Piece::Copied(start + old.offset..start + old.end()),
            ));
        }
        Ok(Rewritten {
            size: plain_size(moved),
            pieces,
            fingerprint: self.fingerprint(file, fatbin, kept)?,
        })
    }

    /// `None` for a plain fatbin.
    fn recompress(
        &mut self,
        file: &File,
        fatbin: &Fatbin,
        kept: &[CodeObject],
        moved: &[CodeObject],
        effort: Effort,
    ) -> Result<Option<Rewritten>> {
        let Some(header) = &fatbin.compression else {
            return Ok(None);
        };
        let mut code = fatbin.open(file, &mut self.unpacker)?;
        let mut checksums = vec![0; kept.len()];
        let size = plain_size(moved);
        let pad = |out: &mut dyn Write, count| io::copy(&mut io::repeat(0).take(count), out);
        let bytes = self.packer.pack(header, size, effort, |out| {
            let table = encode_table(moved);
            out.write_all(&table)?;
            let mut written = table.len() as u64;
            for index in by_offset(kept)
                .into_iter()
                .filter(|index| kept[*index].size > 0)
            {
                pad(out, moved[index].offset - written)?;
                checksums[index] = code.read(&kept[index], |bytes| Ok(out.write_all(bytes)?))?;
                written = moved[index].end();
            }
            pad(out, size - written)?;
            code.finish()
        })?;
        Ok(Some(Rewritten {
            size: bytes.len() as u64,
            pieces: vec![(0, Piece::New(bytes))],
            fingerprint: fingerprint(kept, checksums),
        }))
    }
}
