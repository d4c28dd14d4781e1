//! An ELF file on disk: its headers, and bounded reads of the rest.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, DynamicTag, ProgramFlags, ProgramType};
use object::pod::{self, Pod};

use super::class::Class;
use super::identity::{Cpu, Identity};
use crate::limits;
use crate::report::with_hint;

pub(super) type Header = elf::FileHeader64<LE>;
pub(super) type ProgramHeader = elf::ProgramHeader64<LE>;
pub(super) type Section = elf::SectionHeader64<LE>;
pub(super) type Symbol = elf::Sym64<LE>;
pub(super) type Relocation = elf::Rela64<LE>;

/// No real offset, address or size reaches this, and sums of smaller ones cannot overflow.
const PLAUSIBLE: u64 = 1 << 56;
/// How many bytes of a table that is streamed are in memory at once.
const CHUNK: u64 = 1 << 20;

pub(super) const fn size<T>() -> u64 {
    size_of::<T>() as u64
}

pub(super) fn damaged(what: impl Display) -> anyhow::Error {
    with_hint(
        format!("it is damaged: {what}"),
        "fetch or build the file again",
    )
}

/// The whole records at the start of `bytes`.
pub(super) fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(all, _)| all)
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Segment {
    pub kind: ProgramType,
    pub flags: ProgramFlags,
    pub offset: u64,
    pub address: u64,
    pub physical: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
}

impl Segment {
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>> {
        let parse = |header: &ProgramHeader| {
            let segment = Self {
                kind: header.p_type.get(LE),
                flags: header.p_flags.get(LE),
                offset: header.p_offset.get(LE),
                address: header.p_vaddr.get(LE),
                physical: header.p_paddr.get(LE),
                file_size: header.p_filesz.get(LE),
                memory_size: header.p_memsz.get(LE),
                align: header.p_align.get(LE),
            };
            let sizes = segment.file_size | segment.memory_size;
            let all = segment.offset | segment.address | sizes | segment.align;
            ensure!(all < PLAUSIBLE, damaged("a segment is out of range"));
            Ok(segment)
        };
        records(bytes).iter().map(parse).collect()
    }

    pub fn encode_all(segments: &[Self]) -> Vec<u8> {
        let encode = |segment: &Self| ProgramHeader {
            p_type: segment.kind.into(),
            p_flags: segment.flags.into(),
            p_offset: segment.offset.into(),
            p_vaddr: segment.address.into(),
            p_paddr: segment.physical.into(),
            p_filesz: segment.file_size.into(),
            p_memsz: segment.memory_size.into(),
            p_align: segment.align.into(),
        };
        pod::bytes_of_slice(&segments.iter().map(encode).collect::<Vec<_>>()).to_vec()
    }

    pub fn find(segments: &[Self], kind: ProgramType) -> Option<&Self> {
        segments.iter().rfind(|segment| segment.kind == kind)
    }

    pub fn is_load(&self) -> bool {
        self.kind == elf::PT_LOAD
    }

    pub fn in_file(&self) -> Range<u64> {
        self.offset..self.offset + self.file_size
    }

    pub fn in_memory(&self) -> Range<u64> {
        self.address..self.address + self.memory_size
    }

    /// The part of the file from `address` to the end of the segment that loads it.
    pub fn locate(segments: &[Self], address: u64) -> Option<Range<u64>> {
        segments.iter().rev().find_map(|load| {
            let into = address.checked_sub(load.address)?;
            let rest = load.offset.saturating_add(into)..load.in_file().end;
            (load.is_load() && !rest.is_empty()).then_some(rest)
        })
    }
}

/// The entries of the dynamic section, without the final DT_NULL.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Dynamic(pub Vec<(DynamicTag, u64)>);

impl Dynamic {
    pub fn parse(bytes: &[u8]) -> Self {
        let entries = records::<elf::Dyn64<LE>>(bytes).iter();
        let entries = entries.map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
        let used = entries.take_while(|(tag, _)| *tag != elf::DT_NULL);
        Self(used.collect())
    }

    pub fn encode(&self) -> Vec<u8> {
        let entries = self.0.iter().chain([&(elf::DT_NULL, 0)]);
        let words = entries.flat_map(|(tag, value)| [tag.0.to_le_bytes(), value.to_le_bytes()]);
        words.flatten().collect()
    }

    pub fn all(&self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        (self.0.iter()).filter_map(move |(own, value)| (*own == tag).then_some(*value))
    }

    /// The last entry wins, as in the loader.
    pub fn get(&self, tag: DynamicTag) -> Option<u64> {
        self.all(tag).last()
    }

    pub fn set(&mut self, tag: DynamicTag, value: u64) {
        let entries = self.0.iter_mut().filter(|entry| entry.0 == tag);
        entries.for_each(|entry| entry.1 = value);
    }

    pub fn remove(&mut self, tag: DynamicTag) {
        self.0.retain(|entry| entry.0 != tag);
    }

    /// Whether a file with these entries relocates itself and never meets the loader.
    pub fn is_static(&self, segments: &[Segment]) -> bool {
        let is_pie = self.get(elf::DT_FLAGS_1).unwrap_or(0) & elf::DF_1_PIE.0 != 0;
        self.0.is_empty() || (is_pie && Segment::find(segments, elf::PT_INTERP).is_none())
    }
}

/// An open library or program for a supported CPU.
pub struct Image {
    pub(super) file: File,
    pub(super) length: u64,
    pub(super) cpu: Cpu,
    pub(super) header: Header,
    pub(super) segments: Vec<Segment>,
    table_limit: u64,
}

impl Image {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a named pipe would wait for a writer.
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        Self::new(File::open(path)?)
    }

    pub(super) fn new(file: File) -> Result<Self> {
        let length = file.metadata()?.len();
        let mut start = vec![0; length.min(size::<Header>()) as usize];
        file.read_exact_at(&mut start, 0)?;
        let cpu = Identity::of(&start)
            .ok_or_else(|| not_elf(&start))?
            .supported()?;
        let header = *records::<Header>(&start)
            .first()
            .ok_or_else(|| damaged("it ends inside the ELF header"))?;
        ensure!(
            u64::from(header.e_phentsize.get(LE)) == size::<ProgramHeader>(),
            damaged("its program headers have the wrong size")
        );
        let mut image = Self {
            file,
            length,
            cpu,
            header,
            segments: Vec::new(),
            table_limit: limits::ELF_TABLE_SIZE.get()?,
        };
        let table = image.read(image.program_headers(), "the program headers")?;
        image.segments = Segment::parse_all(&table)?;
        for load in image.loads().filter(|load| load.file_size > 0) {
            image.holds(&load.in_file(), "a segment")?;
        }
        Ok(image)
    }

    pub(super) fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.is_load())
    }

    pub(super) fn segment(&self, kind: ProgramType) -> Option<&Segment> {
        Segment::find(&self.segments, kind)
    }

    pub fn has_interpreter(&self) -> bool {
        self.segment(elf::PT_INTERP).is_some()
    }

    pub(super) fn program_headers(&self) -> Range<u64> {
        let start = self.header.e_phoff.get(LE);
        let count = u64::from(self.header.e_phnum.get(LE));
        start..start.saturating_add(count * size::<ProgramHeader>())
    }

    fn holds(&self, range: &Range<u64>, what: &str) -> Result<()> {
        let length = self.length;
        let cut = || format!("it is cut short at {length} bytes, before the end of {what}");
        ensure!(range.end <= length, damaged(cut()));
        Ok(())
    }

    pub(super) fn within_limit(&self, length: u64) -> Result<()> {
        let bound = self.table_limit;
        ensure!(length <= bound, limits::ELF_TABLE_SIZE.exceeded(bound));
        Ok(())
    }

    /// The whole records in a part of the file.
    pub(super) fn read<T: Pod>(&self, range: Range<u64>, what: &str) -> Result<Vec<T>> {
        self.holds(&range, what)?;
        let length = range.end - range.start;
        self.within_limit(length)?;
        // No record is larger than the ELF header.
        let zero = records::<T>(&[0; size_of::<Header>()])[0];
        let mut all = vec![zero; (length / size::<T>()) as usize];
        self.file
            .read_exact_at(pod::bytes_of_slice_mut(&mut all), range.start)
            .with_context(|| format!("cannot read {what}"))?;
        Ok(all)
    }

    /// Where the `length` bytes that are loaded at `address` lie in the file.
    pub(super) fn locate(&self, address: u64, length: u64, what: &str) -> Result<Range<u64>> {
        Segment::locate(&self.segments, address)
            .filter(|rest| length <= rest.end - rest.start)
            .map(|rest| rest.start..rest.start + length)
            .ok_or_else(|| damaged(format!("no segment holds {what}")))
    }

    pub(super) fn load<T: Pod>(&self, address: u64, count: u64, what: &str) -> Result<Vec<T>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let range = self.locate(address, count.saturating_mul(size::<T>()), what)?;
        self.read(range, what)
    }

    /// Visits a table of any size piece by piece, with each piece's offset.
    pub(super) fn stream<T: Pod>(
        &self,
        range: Range<u64>,
        what: &str,
        mut visit: impl FnMut(u64, &mut [T]) -> Result<()>,
    ) -> Result<()> {
        self.holds(&range, what)?;
        let step = CHUNK.min(self.table_limit).max(size::<T>()) / size::<T>() * size::<T>();
        for start in range.clone().step_by(step as usize) {
            let piece = start..range.end.min(start + step);
            visit(start, &mut self.read(piece, what)?)?;
        }
        Ok(())
    }

    /// The section headers, which the loader ignores and a file may lack.
    pub(super) fn sections(&self) -> Result<Vec<Section>> {
        let start = self.header.e_shoff.get(LE);
        if start == 0 {
            return Ok(Vec::new());
        }
        ensure!(
            u64::from(self.header.e_shentsize.get(LE)) == size::<Section>(),
            damaged("its section headers have the wrong size")
        );
        let read = |count: u64| -> Result<Vec<Section>> {
            let end = start.saturating_add(count.saturating_mul(size::<Section>()));
            self.read(start..end, "the section headers")
        };
        let sections = match self.header.e_shnum.get(LE) {
            0 => read(read(1)?[0].sh_size.get(LE))?,
            count => read(count.into())?,
        };
        let plausible = |section: &Section| {
            (section.sh_offset.get(LE) | section.sh_addr.get(LE) | section.sh_size.get(LE))
                < PLAUSIBLE
        };
        let is_sound = sections.iter().all(plausible);
        ensure!(is_sound, damaged("a section is out of range"));
        Ok(sections)
    }

    /// What follows the last byte that a header describes. It is empty if that is only padding.
    pub(super) fn payload(&self, sections: &[Section]) -> Result<Range<u64>> {
        let table = self.header.e_shoff.get(LE) + sections.len() as u64 * size::<Section>();
        let parts = (self.segments.iter().map(Segment::in_file))
            .chain(sections.iter().map(in_file))
            .chain([self.program_headers()]);
        let ends = parts.filter(|part| !part.is_empty()).map(|part| part.end);
        let rest = ends.fold(table, u64::max).min(self.length)..self.length;
        let mut tail = vec![0; (rest.end - rest.start).min(CHUNK) as usize];
        self.file.read_exact_at(&mut tail, rest.start)?;
        let is_padding = tail.len() < CHUNK as usize && tail.iter().all(|byte| *byte == 0);
        Ok(if is_padding { rest.end..rest.end } else { rest })
    }

    /// Visits the string literals in pieces that overlap by `margin` bytes. Several threads can
    /// share the pieces, each calling this with its own `share` out of `shares`.
    pub fn visit_literals(
        &self,
        margin: u64,
        (share, shares): (usize, usize),
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let mut buffer = vec![0; (CHUNK / 4 + margin) as usize];
        for range in self.literals() {
            self.holds(&range, "the read-only data")?;
            let starts = range.clone().step_by(CHUNK as usize / 4);
            for start in starts.skip(share).step_by(shares) {
                let length = buffer.len().min((range.end - start) as usize);
                self.file.read_exact_at(&mut buffer[..length], start)?;
                visit(&buffer[..length]);
            }
        }
        Ok(())
    }

    /// `.rodata`, which leaves out embedded GPU code, else every read-only segment.
    fn literals(&self) -> Vec<Range<u64>> {
        let rodata = || {
            let sections = self.sections().ok()?;
            let names = sections.get(usize::from(self.header.e_shstrndx.get(LE).0))?;
            let names: Vec<u8> = self.read(in_file(names), "the section names").ok()?;
            let is_rodata = |section: &&Section| {
                let name = names.get(section.sh_name.get(LE) as usize..);
                name.is_some_and(|name| name.starts_with(b".rodata"))
            };
            Some(sections.iter().filter(is_rodata).map(in_file).collect())
        };
        rodata().unwrap_or_else(|| {
            let read_only = self.loads().filter(|load| load.flags.0 & elf::PF_W.0 == 0);
            read_only.map(Segment::in_file).collect()
        })
    }
}

/// The bytes of the file that a section occupies.
pub(super) fn in_file(section: &Section) -> Range<u64> {
    let start = section.sh_offset.get(LE);
    match section.sh_type.get(LE) {
        elf::SHT_NOBITS | elf::SHT_NULL => start..start,
        _ => start..start + section.sh_size.get(LE),
    }
}

pub(super) fn is_loaded(section: &Section) -> bool {
    section.sh_flags.get(LE).0 & elf::SHF_ALLOC.0 != 0
}

pub(super) fn of_type(all: &[Section], kind: elf::SectionType) -> impl Iterator<Item = &Section> {
    (all.iter()).filter(move |section| section.sh_type.get(LE) == kind)
}

fn not_elf(start: &[u8]) -> anyhow::Error {
    let what = match Class::of(start) {
        Class::Damaged(reason) if start.starts_with(&elf::ELFMAG) => return damaged(reason),
        Class::Damaged(reason) => &format!(": {reason}"),
        Class::LinkerScript => " but a linker script",
        Class::StaticArchive => " but an archive",
        Class::Script => " but a script",
        _ => "",
    };
    with_hint(
        format!("it is not an ELF file{what}"),
        "give the shared library or program itself",
    )
}
