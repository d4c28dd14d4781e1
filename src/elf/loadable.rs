//! A file as glibc's loader sees it, and the reasons for which the loader refuses one.
//!
//! The reasons follow `open_verify`, `_dl_map_object_from_fd`, `elf_get_dynamic_info` and
//! `_dl_check_map_versions` in glibc's `elf` folder.

use anyhow::{Result, ensure};
use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, elf, pod};

use super::identity::Cpu;
use super::image::{Dynamic, Header, Image, Relocation, Segment, damaged, size};
use super::relocations::SymbolUses;
use super::tables::Tables;
use crate::report::with_hint;

/// The smallest page on either CPU.
const PAGE: u64 = 4 << 10;
/// No process has this many addresses.
const ADDRESS_SPACE: u64 = 1 << 47;
/// The first `EI_ABIVERSION` that glibc does not know.
const UNKNOWN_ABI_VERSION: u8 = 4;

/// A dynamically linked library or program.
pub struct Loadable {
    pub tables: Tables,
    pub(super) references: SymbolUses,
    pub interpreter: Option<String>,
    /// The file was linked as a program, so nothing can load it as a library.
    pub is_executable: bool,
    /// The file was linked with `-z nodlopen`.
    pub forbids_dlopen: bool,
    /// The file was linked with `-z nodefaultlib`.
    pub skips_system_folders: bool,
    pub needs_executable_stack: bool,
    /// The file has DT_RELR.
    pub has_packed_relocations: bool,
    /// The file's segments are aligned for the largest page that Linux uses on its CPU.
    pub fits_every_page_size: bool,
    /// The level of x86-64 that it declares it needs: 1 for the baseline, 2 for x86-64-v2, and so on.
    pub cpu_level: u32,
    /// A program may neither copy its protected variables nor give its protected functions an address.
    pub(super) needs_indirect_access: bool,
    /// The file's list of defined versions is in the one format that the loader reads.
    pub(super) has_readable_definitions: bool,
    pub thread_data: Option<ThreadData>,
}

/// A file's block of thread-local variables.
#[derive(Clone, Copy)]
pub struct ThreadData {
    pub size: u64,
    pub align: u64,
}

/// A library that the loader loads along with a file.
pub struct Dependency {
    pub name: String,
    /// The dependency comes from DT_FILTER or DT_AUXILIARY, and takes its place ahead of the file.
    pub is_filtee: bool,
    /// The dependency comes from DT_AUXILIARY, and the file loads without it.
    pub is_optional: bool,
}

impl Dependency {
    /// An empty name is that of the running program.
    pub fn is_the_program(&self) -> bool {
        self.name.is_empty()
    }
}

impl Loadable {
    /// `None` for a statically linked file. An error means that the loader would refuse it or crash.
    pub fn read(image: &Image) -> Result<Option<Self>> {
        let Some(tables) = Tables::read(image)? else {
            return Ok(None);
        };
        check_segments(image)?;
        let dynamic = &tables.dynamic;
        check_dynamic(image, dynamic)?;
        check_versions(image, &tables)?;
        let has_flag = |flag: u64| dynamic.get(elf::DT_FLAGS_1).unwrap_or(0) & flag != 0;
        let stack = image.segment(elf::PT_GNU_STACK);
        let thread_data = image.segment(elf::PT_TLS).filter(|tls| tls.memory_size > 0);
        let is_aligned = |load: &Segment| is_congruent(load, image.cpu.page_size());
        let levels = match image.cpu {
            Cpu::X86_64 => property(image, elf::GNU_PROPERTY_X86_ISA_1_NEEDED),
            Cpu::Aarch64 => 0,
        };
        Ok(Some(Self {
            references: SymbolUses::read(image, &tables)?,
            interpreter: interpreter(image)?,
            is_executable: image.header.e_type.get(LE) == elf::ET_EXEC || has_flag(elf::DF_1_PIE.0),
            forbids_dlopen: has_flag(elf::DF_1_NOOPEN.0),
            skips_system_folders: has_flag(elf::DF_1_NODEFLIB.0),
            needs_executable_stack: stack.map_or(image.cpu == Cpu::X86_64, is_executable),
            has_packed_relocations: dynamic.get(elf::DT_RELR).is_some(),
            fits_every_page_size: image.loads().all(is_aligned),
            cpu_level: u32::BITS - levels.leading_zeros(),
            needs_indirect_access: property(image, elf::GNU_PROPERTY_1_NEEDED) & 1 != 0,
            has_readable_definitions: match dynamic.get(elf::DT_VERDEF) {
                Some(address) => {
                    let first = image.load::<elf::Verdef<LE>>(address, 1, "the symbol versions")?;
                    first[0].vd_version.get(LE) == elf::VER_DEF_CURRENT
                }
                None => true,
            },
            thread_data: thread_data.map(|tls| ThreadData {
                size: tls.memory_size,
                align: tls.align.max(1),
            }),
            tables,
        }))
    }

    /// What the loader demands of a library, and the kernel does not demand of a program.
    pub fn check_as_library(image: &Image) -> Result<()> {
        let ident = &pod::bytes_of(&image.header)[..16];
        let (os_abi, abi_version) = (ident[7], ident[8]);
        let is_gnu = os_abi == elf::ELFOSABI_GNU.0;
        ensure!(
            os_abi == 0 || is_gnu,
            with_hint(
                format!("it is for another operating system (OS ABI {os_abi})"),
                "use a build for Linux"
            )
        );
        ensure!(
            abi_version == 0 || (is_gnu && abi_version < UNKNOWN_ABI_VERSION),
            damaged(format!(
                "its header has the unknown ABI version {abi_version}"
            ))
        );
        ensure!(
            ident[5..7] == [1, 1] && ident[9..] == [0; 7] && image.header.e_version.get(LE) == 1,
            damaged("its header has a wrong byte order, version or padding")
        );
        // The loader reserves the addresses from the first segment to the last, as they are listed.
        let loads: Vec<&Segment> = image.loads().collect();
        if let [first, .., last] = loads[..] {
            let is_between =
                |load: &&Segment| (first.address..=last.address).contains(&load.address);
            let first_end = (first.address + first.file_size).next_multiple_of(PAGE);
            ensure!(
                loads.iter().all(is_between) && first_end <= last.address / PAGE * PAGE,
                damaged("its segments overlap or are out of order")
            );
        }
        Ok(())
    }

    /// In the order in which the loader looks for them.
    pub fn dependencies(&self) -> Vec<Dependency> {
        let describe = |&(tag, name): &(elf::DynamicTag, u64)| {
            let is_filtee = matches!(tag, elf::DT_FILTER | elf::DT_AUXILIARY);
            (is_filtee || tag == elf::DT_NEEDED).then(|| Dependency {
                name: self.tables.text(name),
                is_filtee,
                is_optional: tag == elf::DT_AUXILIARY,
            })
        };
        self.tables.dynamic.0.iter().filter_map(describe).collect()
    }

    /// Whether its code reaches its own thread-local variables at fixed offsets from the thread.
    pub fn uses_own_static_tls(&self) -> bool {
        self.references.uses_own_static_tls
    }
}

fn is_executable(segment: &Segment) -> bool {
    segment.flags.0 & elf::PF_X.0 != 0
}

fn is_congruent(load: &Segment, page: u64) -> bool {
    load.address % page == load.offset % page
}

fn check_segments(image: &Image) -> Result<()> {
    let end = image
        .loads()
        .map(|load| load.in_memory().end)
        .max()
        .unwrap_or(0);
    ensure!(
        image.loads().all(|load| is_congruent(load, PAGE)),
        damaged("a segment's address and offset differ by less than whole pages")
    );
    let protected = image
        .segment(elf::PT_GNU_RELRO)
        .map_or(0, |relro| relro.in_memory().end);
    let start = image.loads().map(|load| load.address).min().unwrap_or(0);
    ensure!(
        end - start < ADDRESS_SPACE && protected / PAGE * PAGE <= end.next_multiple_of(PAGE),
        damaged("a segment is out of range")
    );
    Ok(())
}

fn check_dynamic(image: &Image, dynamic: &Dynamic) -> Result<()> {
    let has = |tag| dynamic.get(tag).is_some();
    let is_foreign = [elf::DT_RELSZ, elf::DT_ANDROID_RELSZ, elf::DT_ANDROID_RELASZ]
        .into_iter()
        .any(|tag| dynamic.get(tag).is_some_and(|length| length > 0));
    ensure!(
        !is_foreign
            && dynamic
                .get(elf::DT_PLTREL)
                .is_none_or(|kind| kind == elf::DT_RELA.0 as u64),
        with_hint(
            "its relocations are in a format that glibc does not read on this CPU",
            "link it without `-z rel` and `--pack-dyn-relocs=android`"
        )
    );
    ensure!(
        (!has(elf::DT_RELA) || dynamic.get(elf::DT_RELAENT) == Some(size::<Relocation>()))
            && (!has(elf::DT_RELR) || dynamic.get(elf::DT_RELRENT) == Some(size::<u64>())),
        damaged("its relocations have the wrong size")
    );
    if let Some(address) = dynamic.get(elf::DT_INIT) {
        let holds = |load: &Segment| is_executable(load) && load.in_memory().contains(&address);
        ensure!(
            image.loads().any(holds),
            damaged("its initialiser lies outside its code")
        );
    }
    if let (Some(address), Some(length @ 1..)) = (
        dynamic.get(elf::DT_INIT_ARRAY),
        dynamic.get(elf::DT_INIT_ARRAYSZ),
    ) {
        image.locate(address, length, "the list of initialisers")?;
    }
    if let Some(address) = dynamic.get(elf::DT_GNU_HASH) {
        let head = image.load::<object::U32<LE>>(address, 4, "the GNU hash table")?;
        ensure!(
            head[2].get(LE).count_ones() <= 1,
            damaged("its GNU hash table is inconsistent")
        );
    }
    Ok(())
}

fn check_versions(image: &Image, tables: &Tables) -> Result<()> {
    let has_lists = !tables.needs.is_empty() || !tables.definitions.is_empty();
    ensure!(
        !has_lists || tables.has_versions(),
        damaged("it lists versions, but not which symbols have them")
    );
    let Some(address) = tables.dynamic.get(elf::DT_VERNEED) else {
        return Ok(());
    };
    let first = image.load::<elf::Verneed<LE>>(address, 1, "the symbol versions")?[0];
    ensure!(
        first.vn_version.get(LE) == elf::VER_NEED_CURRENT,
        damaged("its needed versions are in an unknown format")
    );
    let needs_libc = tables
        .needed()
        .iter()
        .any(|name| name.starts_with("libc.so."));
    let is_declared = tables
        .version_needs()
        .any(|need| need.name == b"GLIBC_ABI_DT_RELR");
    ensure!(
        tables.dynamic.get(elf::DT_RELR).is_none() || !needs_libc || is_declared,
        with_hint(
            "it has packed relocations, and does not need the version `GLIBC_ABI_DT_RELR`",
            "link it with `-z pack-relative-relocs` in place of `--pack-dyn-relocs=relr`"
        )
    );
    Ok(())
}

fn interpreter(image: &Image) -> Result<Option<String>> {
    let Some(segment) = image
        .segments
        .iter()
        .find(|segment| segment.kind == elf::PT_INTERP)
    else {
        return Ok(None);
    };
    let bytes: Vec<u8> = image.read(segment.in_file(), "the interpreter's name")?;
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok(Some(String::from_utf8_lossy(name).into_owned()))
}

/// The bits of a GNU property. As in the loader, a malformed note says nothing.
fn property(image: &Image, kind: elf::GnuPropertyType) -> u32 {
    let find = |segment: &Segment| {
        let bytes: Vec<u8> = image.read(segment.in_file(), "a note").ok()?;
        let mut notes = NoteIterator::<Header>::new(LE, segment.align, &bytes).ok()?;
        let mut notes = std::iter::from_fn(|| notes.next().ok()?);
        let mut properties = notes.find_map(|note| note.gnu_properties(LE))?;
        let mut properties = std::iter::from_fn(|| properties.next().ok()?);
        properties
            .find(|property| property.pr_type() == kind)?
            .data_u32(LE)
            .ok()
    };
    let is_note = |segment: &&Segment| matches!(segment.kind, elf::PT_NOTE | elf::PT_GNU_PROPERTY);
    let mut notes = image
        .segments
        .iter()
        .filter(is_note)
        .filter(|segment| segment.align == 8);
    notes.find_map(find).unwrap_or(0)
}
