//! Sparse members in pax format, which bsdtar writes by default and the `tar` crate does not read.

use std::io::{self, BufRead, Read};

use anyhow::Result;
use tar::Entry;

use super::codec::damaged;
use super::read::Tally;
use crate::limits::LINE_LENGTH;

/// What the `GNU.sparse.*` fields of a member say.
#[derive(Default)]
pub(super) struct Sparse {
    /// The real name. The header has a made-up one.
    pub name: Option<Vec<u8>>,
    pub size: u64,
    /// The offset and length of each stretch of data, in turn.
    map: Vec<u64>,
    /// Version 1.0 stores the map in front of the data.
    map_leads: bool,
}

impl Sparse {
    pub fn of(entry: &mut Entry<impl Read>) -> Result<Option<Self>> {
        let mut found: Option<Self> = None;
        for field in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = field.key_bytes().strip_prefix(b"GNU.sparse.") else {
                continue;
            };
            let (sparse, value) = (found.get_or_insert_default(), field.value_bytes());
            match key {
                b"name" => sparse.name = Some(value.to_vec()),
                b"size" | b"realsize" => sparse.size = number(value)?,
                b"major" => sparse.map_leads = number(value)? > 0,
                b"offset" | b"numbytes" | b"map" => {
                    for digits in value.split(|byte| *byte == b',') {
                        sparse.map.push(number(digits)?);
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// The member's content, with its holes filled in.
    pub fn expand<R: BufRead>(mut self, mut stored: R) -> Result<Expanded<R>> {
        if self.map_leads {
            let (mut length, mut line) = (Tally::new(LINE_LENGTH)?, Vec::new());
            let mut used = 0usize;
            let mut next = || -> Result<u64> {
                line.clear();
                used += stored.by_ref().take(21).read_until(b'\n', &mut line)?;
                length.add(line.len() as u64)?;
                Ok(number(&line)?)
            };
            let numbers = 0..next()?.saturating_mul(2);
            self.map = numbers.map(|_| next()).collect::<Result<_>>()?;
            stored.read_exact(&mut vec![0; used.next_multiple_of(512) - used])?;
        }
        self.map.extend([self.size, 0]);
        Ok(Expanded {
            stored,
            map: self.map.into_iter(),
            position: 0,
            start: 0,
            end: 0,
        })
    }
}

fn number(digits: &[u8]) -> io::Result<u64> {
    let number = str::from_utf8(digits).ok();
    let number = number.and_then(|digits| digits.trim_end().parse().ok());
    number.ok_or_else(|| damaged("the map of a sparse member holds something other than numbers"))
}

pub(super) struct Expanded<R> {
    stored: R,
    map: std::vec::IntoIter<u64>,
    position: u64,
    /// The current stretch of data.
    start: u64,
    end: u64,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.position == self.end {
            let (Some(offset), Some(length)) = (self.map.next(), self.map.next()) else {
                return Ok(0);
            };
            if offset < self.position {
                return Err(damaged("the map of a sparse member is out of order"));
            }
            (self.start, self.end) = (offset, offset.saturating_add(length));
        }
        let count = if self.position < self.start {
            let mut hole = io::repeat(0).take(self.start - self.position);
            hole.read(buffer)?
        } else {
            let mut data = self.stored.by_ref().take(self.end - self.position);
            data.read(buffer)?
        };
        self.position += count as u64;
        Ok(count)
    }
}
