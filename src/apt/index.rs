//! A `Packages` index, scanned once and then read one stanza at a time.
//!
//! The scan copies the few fields that solving uses to an unnamed file, and keeps only names and
//! offsets in memory. Nothing else in a stanza is parsed until the solver reaches it.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufWriter, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail};

use super::relation::{is_in_names, is_name};
use super::stanza::{Field, Stanza};
use crate::limits::{INDEX_NAMES, INDEX_SIZE, LINE_LENGTH};

const CANNOT_SPILL: &str = "cannot write a temporary file";

/// The stanzas of one index that suit one arch.
pub struct Index {
    records: File,
    tables: Tables,
    /// The first fault that the scan overlooked, as apt does.
    pub flaw: Option<String>,
}

#[derive(Default)]
struct Tables {
    /// Where each record ends in the file.
    ends: Vec<u64>,
    keys: Vec<Key>,
    /// The name of each record, one a line.
    names: String,
    /// Where each record's name starts in `names`.
    name_starts: Vec<u32>,
}

/// The hash of a name that a record has or provides, and the record's number. As a plain tuple it
/// would share its sort routine with a dependency that is built unoptimised.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u32, u32);

fn key(name: &[u8]) -> u32 {
    let mut hasher = DefaultHasher::new();
    hasher.write(name);
    hasher.finish() as u32
}

impl Index {
    /// Scans decompressed text. `records` is an empty file that the index keeps.
    pub fn scan(input: impl BufRead, arch: &str, records: File) -> Result<Self> {
        let mut scanner = Scanner {
            arch,
            out: BufWriter::with_capacity(256 << 10, &records),
            tables: Tables::default(),
            values: Default::default(),
            open: None,
            line: 0,
            follows_spaces: false,
            flaw: None,
            max_line: LINE_LENGTH.get()?,
            max_names: INDEX_NAMES.get()?,
        };
        scanner.read(input)?;
        let flaw = scanner.flaw.take();
        let mut tables = scanner.finish()?;
        tables.keys.sort_unstable();
        tables.keys.dedup();
        Ok(Self {
            records,
            tables,
            flaw,
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tables.names.lines()
    }

    /// The number and name of each record that has or provides `name`, and rarely of another.
    fn records_for(&self, name: &str) -> impl Iterator<Item = (u32, &str)> {
        let Tables {
            keys,
            names,
            name_starts,
            ..
        } = &self.tables;
        let wanted = key(name.as_bytes());
        let rest = &keys[keys.partition_point(|entry| entry.0 < wanted)..];
        let found = rest.iter().take_while(move |entry| entry.0 == wanted);
        found.map(|&Key(_, number)| {
            let from_name = &names[name_starts[number as usize] as usize..];
            (number, from_name.lines().next().unwrap_or_default())
        })
    }

    /// The packages that have or provide `name`, and rarely one that does not.
    pub fn suppliers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.records_for(name).map(|(_, supplier)| supplier)
    }

    /// The stanzas of the real package `name`, in the index's order.
    pub fn find(&self, name: &str) -> Result<Vec<Stanza>> {
        let ends = &self.tables.ends;
        let found = (self.records_for(name)).filter(|(_, supplier)| *supplier == name);
        let read = |(number, _): (u32, &str)| {
            let start = number.checked_sub(1).map_or(0, |last| ends[last as usize]);
            let mut record = vec![0; (ends[number as usize] - start) as usize];
            (self.records.read_exact_at(&mut record, start))
                .context("cannot read a temporary file")?;
            Ok(Stanza::new(number, &record))
        };
        found.map(read).collect()
    }
}

struct Scanner<'a> {
    arch: &'a str,
    out: BufWriter<&'a File>,
    tables: Tables,
    /// The current stanza's value for each [`Field`].
    values: [Vec<u8>; Field::COUNT],
    /// The field that a folded line would continue, if it is one that is kept.
    open: Option<Field>,
    line: u64,
    /// The last line had only spaces, which some publishers take for the end of a stanza.
    follows_spaces: bool,
    flaw: Option<String>,
    max_line: u64,
    max_names: u64,
}

impl Scanner<'_> {
    fn read(&mut self, mut input: impl BufRead) -> Result<()> {
        let max_size = INDEX_SIZE.get()?;
        let mut unfinished = Vec::new();
        let mut total = 0;
        loop {
            let chunk = input.fill_buf()?;
            let count = chunk.len();
            if count == 0 {
                return self.take_line(&unfinished);
            }
            total += count as u64;
            if total > max_size {
                return Err(INDEX_SIZE.exceeded(max_size));
            }
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', chunk) {
                if unfinished.is_empty() {
                    self.take_line(&chunk[start..end])?;
                } else {
                    unfinished.extend_from_slice(&chunk[start..end]);
                    self.take_line(&unfinished)?;
                    unfinished.clear();
                }
                start = end + 1;
            }
            unfinished.extend_from_slice(&chunk[start..]);
            input.consume(count);
            self.check_length(unfinished.len())?;
        }
    }

    fn check_length(&self, length: usize) -> Result<()> {
        if length as u64 > self.max_line {
            return Err(LINE_LENGTH.exceeded(self.max_line));
        }
        Ok(())
    }

    fn take_line(&mut self, line: &[u8]) -> Result<()> {
        self.line += 1;
        self.check_length(line.len())?;
        match line {
            [] | [b'\r'] => self.end_stanza()?,
            [b'#', ..] => {}
            [0xef, 0xbb, 0xbf, rest @ ..] if self.line == 1 => self.take_field(rest)?,
            [b' ' | b'\t', ..] => {
                if let Some(field) = self.open {
                    self.values[field as usize].extend_from_slice(line.trim_ascii_end());
                    self.check_length(self.values[field as usize].len())?;
                }
            }
            _ => self.take_field(line)?,
        }
        self.follows_spaces = line.trim_ascii_start().is_empty();
        Ok(())
    }

    fn overlook(&mut self, fault: &str) {
        let line = self.line;
        (self.flaw).get_or_insert_with(|| format!("line {line} {fault}"));
    }

    fn take_field(&mut self, line: &[u8]) -> Result<()> {
        let Some(colon) = line.iter().position(|byte| *byte == b':') else {
            // Outside a stanza, this is more likely a web page than a typo.
            if self.values[Field::Package as usize].is_empty() {
                bail!("line {} is not a field of a package index", self.line);
            }
            self.overlook("is not a field, and is ignored");
            self.open = None;
            return Ok(());
        };
        let Some(field) = Field::named(line[..colon].trim_ascii_end()) else {
            self.open = None;
            return Ok(());
        };
        if !self.values[field as usize].is_empty() {
            self.take_repeat(field)?;
        }
        self.open = Some(field);
        self.values[field as usize].extend_from_slice(line[colon + 1..].trim_ascii());
        Ok(())
    }

    /// Makes room for a field that the stanza already has.
    fn take_repeat(&mut self, field: Field) -> Result<()> {
        match field {
            Field::Package if self.follows_spaces => {
                self.overlook("starts a stanza after a line that is blank but not empty");
                self.end_stanza()?;
            }
            // Apt would make one package of the fields of two.
            Field::Package => bail!("line {} repeats a field of its stanza", self.line),
            _ => {
                self.overlook("repeats a field of its stanza, and the last one counts");
                self.values[field as usize].clear();
            }
        }
        Ok(())
    }

    fn end_stanza(&mut self) -> Result<()> {
        let arch = self.values[Field::Architecture as usize].trim_ascii();
        if arch == self.arch.as_bytes() || arch == b"all" || arch.is_empty() {
            self.keep_stanza()?;
        }
        self.values.iter_mut().for_each(Vec::clear);
        self.open = None;
        Ok(())
    }

    fn keep_stanza(&mut self) -> Result<()> {
        // No relation can spell a name that is not valid, so such a stanza could never be wanted.
        let name = str::from_utf8(self.values[Field::Package as usize].trim_ascii());
        let Some(name) = name.ok().filter(|name| is_name(name)) else {
            return Ok(());
        };
        let Tables {
            ends,
            keys,
            names,
            name_starts,
        } = &mut self.tables;
        let number = u32::try_from(ends.len()).context("it has too many stanzas")?;
        name_starts.push(u32::try_from(names.len()).context("it has too many stanzas")?);
        names.extend([name, "\n"]);
        if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            keys.push(Key(key(name.to_ascii_lowercase().as_bytes()), number));
        }
        keys.push(Key(key(name.as_bytes()), number));
        for entry in self.values[Field::Provides as usize].split(|byte| b",|".contains(byte)) {
            let provided = entry
                .split(|byte| !is_in_names(*byte))
                .find(|word| !word.is_empty());
            keys.extend(provided.map(|word| Key(key(word), number)));
        }
        if keys.len() as u64 > self.max_names {
            return Err(INDEX_NAMES.exceeded(self.max_names));
        }
        if !self.values[Field::Sha256 as usize].is_empty() {
            self.values[Field::Sha512 as usize].clear();
        }
        let mut end = ends.last().copied().unwrap_or(0);
        for value in &mut self.values {
            value.push(b'\n');
            self.out.write_all(value).context(CANNOT_SPILL)?;
            end += value.len() as u64;
        }
        ends.push(end);
        Ok(())
    }

    fn finish(mut self) -> Result<Tables> {
        self.end_stanza()?;
        self.out.flush().context(CANNOT_SPILL)?;
        Ok(self.tables)
    }
}
