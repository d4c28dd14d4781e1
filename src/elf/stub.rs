//! Generates a tiny shared library from nothing.

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, ProgramFlags, ProgramType, SectionType};
use object::pod::{bytes_of, bytes_of_slice};

use super::hash::Sysv;
use super::identity::Cpu;
use super::image::{Header, ProgramHeader, Relocation, Section, Segment, Symbol, records, size};
use super::redirect::{LIBRARIES, Redirect};
use super::tables::Tables;

/// A tiny generated shared library.
#[derive(Debug, Clone, Default)]
pub struct Stub {
    pub machine: u16,
    pub soname: String,
    pub needed: Vec<String>,
    pub rpath: String,
    pub redirect: Option<Redirect>,
}

const READ: u64 = elf::SHF_ALLOC.0;
const RUN: u64 = READ | elf::SHF_EXECINSTR.0;
const WRITE: u64 = READ | elf::SHF_WRITE.0;

/// The sections in the file's order: name, type, flags, linked section and size of an entry.
/// Every stub has them all, some of them empty.
const SECTIONS: [(&str, SectionType, u64, usize, u64); 10] = [
    ("", elf::SHT_NULL, 0, 0, 0),
    (".hash", elf::SHT_HASH, READ, SYMBOLS, 4),
    (".dynsym", elf::SHT_DYNSYM, READ, STRINGS, size::<Symbol>()),
    (".dynstr", elf::SHT_STRTAB, READ, 0, 0),
    (
        ".rela.dyn",
        elf::SHT_RELA,
        READ,
        SYMBOLS,
        size::<Relocation>(),
    ),
    (".rodata", elf::SHT_PROGBITS, READ, 0, 0),
    (".text", elf::SHT_PROGBITS, RUN, 0, 0),
    (".got", elf::SHT_PROGBITS, WRITE, 0, 8),
    (".dynamic", elf::SHT_DYNAMIC, WRITE, STRINGS, 16),
    (".shstrtab", elf::SHT_STRTAB, 0, 0, 0),
];
const HASH: usize = 1;
const SYMBOLS: usize = 2;
const STRINGS: usize = 3;
const RELOCATIONS: usize = 4;
const LITERALS: usize = 5;
const CODE: usize = 6;
const SLOTS: usize = 7;
const DYNAMIC: usize = 8;
const NAMES: usize = 9;
const SEGMENTS: u64 = 4;

/// One value for each of [`SECTIONS`].
type Each<T> = [T; SECTIONS.len()];

impl Stub {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.build(None)
            .with_context(|| format!("cannot generate `{}`", self.soname))
    }

    /// The stub with a DT_FILTER: the loader puts `target` in front of it, and then loads `needed`.
    pub fn to_filter_bytes(&self, target: &str) -> Result<Vec<u8>> {
        self.build(Some(target))
            .with_context(|| format!("cannot generate `{}`", self.soname))
    }

    fn build(&self, filter: Option<&str>) -> Result<Vec<u8>> {
        let cpu = Cpu::from_machine(self.machine)
            .with_context(|| format!("ELF machine {} is not x86_64 or aarch64", self.machine))?;
        let redirected = (self.redirect.iter()).flat_map(|redirect| {
            [&redirect.symbol, &redirect.name]
                .into_iter()
                .chain(&redirect.targets)
        });
        for name in self.needed.iter().chain([&self.soname]).chain(redirected) {
            let is_valid = (1..4096).contains(&name.len()) && !name.contains('\0');
            ensure!(is_valid, "`{name}` is not a valid name");
        }
        ensure!(!self.rpath.contains('\0'), "its rpath contains a NUL byte");

        // No size depends on an address, so a draft gives the layout.
        let mut offsets = Each::<u64>::default();
        let mut addresses = offsets;
        let mut end = size::<Header>() + SEGMENTS * size::<ProgramHeader>();
        for (index, content) in self
            .contents(cpu, filter, &addresses)?
            .iter()
            .enumerate()
            .skip(1)
        {
            offsets[index] = end.next_multiple_of(8);
            addresses[index] = match SECTIONS[index].2 {
                0 => 0,
                WRITE => offsets[index] + cpu.page_size(),
                _ => offsets[index],
            };
            end = offsets[index] + content.len() as u64;
        }
        let contents = self.contents(cpu, filter, &addresses)?;
        let sizes = contents.each_ref().map(|bytes| bytes.len() as u64);
        let section_headers = end.next_multiple_of(8);

        let span =
            |kind: ProgramType, flags: ProgramFlags, first: usize, last: usize, align| Segment {
                kind,
                flags: ProgramFlags(elf::PF_R.0 | flags.0),
                offset: offsets[first],
                address: addresses[first],
                physical: addresses[first],
                file_size: offsets[last] + sizes[last] - offsets[first],
                memory_size: offsets[last] + sizes[last] - offsets[first],
                align,
            };
        let segments: [Segment; SEGMENTS as usize] = [
            span(elf::PT_LOAD, elf::PF_X, 0, CODE, cpu.page_size()),
            span(elf::PT_LOAD, elf::PF_W, SLOTS, DYNAMIC, cpu.page_size()),
            span(elf::PT_DYNAMIC, elf::PF_W, DYNAMIC, DYNAMIC, 8),
            // Without this, loading the stub would make the process's stack executable.
            span(elf::PT_GNU_STACK, elf::PF_W, 0, 0, 16),
        ];

        let mut file = bytes_of(&self.header(section_headers)).to_vec();
        file.extend(Segment::encode_all(&segments));
        for (content, offset) in contents.iter().zip(offsets).skip(1) {
            file.resize(offset as usize, 0);
            file.extend(content);
        }
        file.resize(section_headers as usize, 0);
        let mut name_offset = 0;
        for (index, (name, kind, flags, link, entry_size)) in SECTIONS.into_iter().enumerate() {
            file.extend(bytes_of(&Section {
                sh_name: name_offset.into(),
                sh_type: kind.into(),
                sh_flags: elf::SectionFlags(flags).into(),
                sh_addr: addresses[index].into(),
                sh_offset: offsets[index].into(),
                sh_size: sizes[index].into(),
                sh_link: (link as u32).into(),
                // The number of local symbols.
                sh_info: u32::from(index == SYMBOLS).into(),
                sh_addralign: (8 * u64::from(index != 0)).into(),
                sh_entsize: entry_size.into(),
            }));
            name_offset += name.len() as u32 + 1;
        }
        Ok(file)
    }

    fn header(&self, section_headers: u64) -> Header {
        let mut start = [0; size_of::<Header>()];
        // 64-bit, little-endian, version 1.
        start[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
        Header {
            e_type: elf::ET_DYN.into(),
            e_machine: elf::Machine(self.machine).into(),
            e_version: 1.into(),
            e_phoff: size::<Header>().into(),
            e_shoff: section_headers.into(),
            e_ehsize: (size::<Header>() as u16).into(),
            e_phentsize: (size::<ProgramHeader>() as u16).into(),
            e_phnum: (SEGMENTS as u16).into(),
            e_shentsize: (size::<Section>() as u16).into(),
            e_shnum: (SECTIONS.len() as u16).into(),
            e_shstrndx: elf::SymbolSection(NAMES as u16).into(),
            ..records(&start)[0]
        }
    }

    fn contents(&self, cpu: Cpu, filter: Option<&str>, at: &Each<u64>) -> Result<Each<Vec<u8>>> {
        let mut contents = Each::<Vec<u8>>::default();
        let mut tables = Tables::default();
        tables.strings.push(0);
        tables.symbols.push(Symbol::default());
        let mut needed: Vec<&str> = self.needed.iter().map(String::as_str).collect();
        let mut entries = Vec::new();
        if let Some(redirect) = &self.redirect {
            let missing = LIBRARIES.map(|name| Some(name).filter(|name| !needed.contains(name)));
            needed.extend(missing.into_iter().flatten());
            add_function(redirect, cpu, at, &mut tables, &mut contents)?;
            entries.extend([
                (elf::DT_RELA, at[RELOCATIONS]),
                (elf::DT_RELASZ, contents[RELOCATIONS].len() as u64),
                (elf::DT_RELAENT, size::<Relocation>()),
            ]);
        }
        let filter = filter.into_iter().map(|name| (elf::DT_FILTER, name));
        let needed = needed.into_iter().map(|name| (elf::DT_NEEDED, name));
        let named = filter.chain(needed).chain([
            (elf::DT_SONAME, &*self.soname),
            (elf::DT_RPATH, &self.rpath),
        ]);
        for (tag, text) in named.filter(|(_, text)| !text.is_empty()) {
            let offset = tables.intern(text.as_bytes())?;
            tables.dynamic.0.push((tag, offset.into()));
        }
        entries.extend([
            (elf::DT_HASH, at[HASH]),
            (elf::DT_SYMTAB, at[SYMBOLS]),
            (elf::DT_SYMENT, size::<Symbol>()),
            (elf::DT_STRTAB, at[STRINGS]),
            (elf::DT_STRSZ, tables.strings.len() as u64),
        ]);
        tables.dynamic.0.extend(entries);
        let names: Vec<&[u8]> = tables.symbols.iter().map(|sym| tables.name(sym)).collect();
        contents[HASH] = Sysv::new(names.len(), &names).encode();
        contents[SYMBOLS] = bytes_of_slice(&tables.symbols).to_vec();
        contents[DYNAMIC] = tables.dynamic.encode();
        contents[STRINGS] = tables.strings;
        contents[NAMES] = SECTIONS
            .iter()
            .flat_map(|section| section.0.bytes().chain([0]))
            .collect();
        Ok(contents)
    }
}

fn add_function(
    redirect: &Redirect,
    cpu: Cpu,
    at: &Each<u64>,
    tables: &mut Tables,
    contents: &mut Each<Vec<u8>>,
) -> Result<()> {
    ensure!(
        !redirect.imports().contains(&&*redirect.symbol),
        "`{}` would call itself",
        redirect.symbol
    );
    let fill_slot = match cpu {
        Cpu::X86_64 => elf::R_X86_64_GLOB_DAT,
        Cpu::Aarch64 => elf::R_AARCH64_GLOB_DAT,
    };
    let mut function = Symbol::default();
    function.set_st_info(elf::STB_GLOBAL, elf::STT_FUNC);
    for name in redirect.imports() {
        let slot = at[SLOTS] + contents[SLOTS].len() as u64;
        contents[SLOTS].extend([0; 8]);
        contents[RELOCATIONS].extend(bytes_of(&Relocation {
            r_offset: slot.into(),
            r_info: Relocation::r_info(LE, false, tables.symbols.len() as u32, fill_slot),
            r_addend: 0.into(),
        }));
        function.st_name = tables.intern(name.as_bytes())?.into();
        tables.symbols.push(function);
    }
    contents[LITERALS] = redirect.literals();
    contents[CODE] = redirect.code(cpu, at[CODE], at[LITERALS], at[SLOTS]);
    function.st_name = tables.intern(redirect.symbol.as_bytes())?.into();
    function.st_shndx = elf::SymbolSection(CODE as u16).into();
    function.st_value = at[CODE].into();
    function.st_size = (contents[CODE].len() as u64).into();
    tables.symbols.push(function);
    Ok(())
}
