//! Reads a library's name and needs from a stream that cannot seek.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Result, ensure};
use object::{LittleEndian as LE, elf};
use tempfile::SpooledTempFile;

use super::identity::Identity;
use super::image::{Dynamic, Header, ProgramHeader, Segment, records, size};
use crate::report::with_hint;

/// How much of the stream is kept in memory; the rest goes to a temporary file.
const MEMORY: usize = 4 << 20;
/// How much of each end of a segment is kept. Linkers and editors put their tables there, and
/// what lies between can be gigabytes of GPU code.
const EDGE: u64 = 64 << 20;
/// More than the dynamic section or a library's name ever takes.
const ENTRIES_SIZE: u64 = 1 << 20;
const NAME_SIZE: u64 = 4096;

/// What the loader needs to know of a shared object before it maps it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Linkage {
    /// `e_machine`.
    pub machine: u16,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// The file has an interpreter and no soname: a program, not a library.
    pub is_program: bool,
}

/// As [`scan`], for a file on disk.
pub fn scan_file(path: &std::path::Path) -> Result<Option<Linkage>> {
    let linkage = scan(&mut fs_err::File::open(path)?);
    linkage.map_err(|error| error.context(format!("cannot read {}", path.display())))
}

/// Reads a file that can only be streamed, and no more of it than it must.
///
/// `None` unless it is a well-formed, dynamically linked file for x86-64 or aarch64.
pub fn scan(stream: &mut dyn Read) -> Result<Option<Linkage>> {
    scan_with_edge(stream, EDGE)
}

pub(super) fn scan_with_edge(stream: &mut dyn Read, edge: u64) -> Result<Option<Linkage>> {
    let mut start = Vec::with_capacity(size_of::<Header>());
    stream.take(size::<Header>()).read_to_end(&mut start)?;
    let is_supported =
        Identity::of(&start).is_some_and(|file| file.is_linked() && file.cpu().is_some());
    let (true, [header]) = (is_supported, records::<Header>(&start)) else {
        return Ok(None);
    };
    let mut recorder = Recorder {
        stream,
        position: size::<Header>(),
        store: SpooledTempFile::new(MEMORY),
        kept: Vec::new(),
    };
    // An editor may have put the program headers last. Any earlier byte may be a table.
    let table = header.e_phoff.get(LE);
    let table_size = u64::from(header.e_phnum.get(LE)) * size::<ProgramHeader>();
    recorder.keep_edges(0..table, edge)?;
    let table = recorder.read(table..table.saturating_add(table_size))?;
    let Ok(segments) = Segment::parse_all(&table) else {
        return Ok(None);
    };
    let locate = |address| Segment::locate(&segments, address);
    let place = |own: &Segment| Some((locate(own.address)?.start, own.file_size));
    let Some((entries, length)) = Segment::find(&segments, elf::PT_DYNAMIC).and_then(place) else {
        return Ok(None);
    };
    // Only the dynamic section says where the strings are, and they usually come before it.
    let mut loads: Vec<&Segment> = segments.iter().filter(|load| load.is_load()).collect();
    loads.sort_by_key(|load| load.offset);
    for load in loads {
        let before_entries = load.offset.min(entries)..load.in_file().end.min(entries);
        recorder.keep_edges(before_entries, edge)?;
    }
    let dynamic = Dynamic::parse(&recorder.read(entries..entries + length.min(ENTRIES_SIZE))?);
    let strings = dynamic.get(elf::DT_STRTAB).and_then(locate);
    let (Some(strings), false) = (strings, dynamic.is_static(&segments)) else {
        return Ok(None);
    };
    let length = dynamic.get(elf::DT_STRSZ).unwrap_or(u64::MAX);
    let strings = strings.start..strings.end.min(strings.start.saturating_add(length));
    recorder.keep(strings.clone())?;
    let soname = dynamic.get(elf::DT_SONAME);
    let mut needed = Vec::new();
    for offset in dynamic.all(elf::DT_NEEDED).chain(soname) {
        let start = strings.start.saturating_add(offset).min(strings.end);
        let bytes = recorder.read(start..strings.end.min(start + NAME_SIZE))?;
        let Some(end) = memchr::memchr(0, &bytes) else {
            return Ok(None);
        };
        // These names go into locks and messages.
        needed.push(crate::report::on_one_line(&String::from_utf8_lossy(
            &bytes[..end],
        )));
    }
    let soname = soname.and_then(|_| needed.pop());
    Ok(Some(Linkage {
        machine: header.e_machine.get(LE).0,
        is_program: soname.is_none() && Segment::find(&segments, elf::PT_INTERP).is_some(),
        soname,
        needed,
    }))
}

/// A stream, and the parts of it that were kept for a second look, at their own offsets.
struct Recorder<'a> {
    stream: &'a mut dyn Read,
    position: u64,
    store: SpooledTempFile,
    kept: Vec<Range<u64>>,
}

impl Recorder<'_> {
    /// Advances to the end of `range`, or of the stream, keeping what has not yet gone by.
    fn keep(&mut self, range: Range<u64>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let skipped = range.start.saturating_sub(self.position);
        self.position += io::copy(&mut self.stream.take(skipped), &mut io::sink())?;
        let start = self.position;
        self.store.seek(SeekFrom::Start(start))?;
        let mut wanted = self.stream.take(range.end.saturating_sub(start));
        self.position += io::copy(&mut wanted, &mut self.store)?;
        match self.kept.last_mut() {
            Some(last) if last.end == start => last.end = self.position,
            _ => self.kept.push(start..self.position),
        }
        Ok(())
    }

    fn keep_edges(&mut self, range: Range<u64>, edge: u64) -> io::Result<()> {
        self.keep(range.start..range.end.min(range.start.saturating_add(edge)))?;
        self.keep(range.start.max(range.end.saturating_sub(edge))..range.end)
    }

    /// The bytes of `range`; fewer if the file ends first or not all were kept.
    fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        self.keep(range.clone())?;
        let mut bytes = Vec::new();
        let Some(kept) = self.kept.iter().find(|kept| kept.contains(&range.start)) else {
            ensure!(
                range.is_empty() || !(size::<Header>()..self.position).contains(&range.start),
                with_hint(
                    "its dynamic tables lie in the middle of a very large segment",
                    "lock with `--no-scan`, and please report this with the file",
                )
            );
            return Ok(bytes);
        };
        self.store.seek(SeekFrom::Start(range.start))?;
        let length = range.end.min(kept.end) - range.start;
        (&mut self.store).take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
