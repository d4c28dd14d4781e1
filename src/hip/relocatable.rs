//! Objects compiled with `-fgpu-rdc`, and the host object that carries their linked device code.
//!
//! Such an object has its device code as bitcode, in sections that the host's linker drops. Its host
//! code refers to a fatbin and to a handle, which the device link must define. Objects that share a
//! handle are one module to the HIP runtime, and so share their device variables.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, Result};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};

const FATBIN: &str = "__hip_fatbin";
const HANDLE: &str = "__hip_gpubin_handle";
const DEVICE_SECTION: &str = "__CLANG_OFFLOAD_BUNDLE__hip";
const REGISTER_VARIABLE: [&str; 4] = [
    "__hipRegisterManagedVar",
    "__hipRegisterSurface",
    "__hipRegisterTexture",
    "__hipRegisterVar",
];

type Header = FileHeader64<LE>;

fn tables(object: &[u8]) -> Result<(SectionTable<'_, Header>, SymbolTable<'_, Header>)> {
    let sections = Header::parse(object)?.sections(LE, object)?;
    let symbols = sections.symbols(LE, object, elf::SHT_SYMTAB)?;
    Ok((sections, symbols))
}

/// What the device link must know of one object.
pub struct Relocatable {
    /// The processors that it has device code for.
    pub processors: BTreeSet<String>,
    pub has_variables: bool,
    /// The fatbins and handles that it refers to.
    wanted: Vec<String>,
}

impl Relocatable {
    pub fn read(object: &[u8]) -> Result<Self> {
        let (sections, symbols) = tables(object)?;
        let mut processors = BTreeSet::new();
        for section in sections.iter() {
            let name = String::from_utf8_lossy(sections.section_name(LE, section)?);
            if let Some(start) = name
                .find("-gfx")
                .filter(|_| name.starts_with(DEVICE_SECTION))
            {
                processors.extend(name[start + 1..].split(':').next().map(str::to_owned));
            }
        }
        let mut imports = Vec::new();
        for symbol in symbols.iter().filter(|symbol| symbol.is_undefined(LE)) {
            imports.push(String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?).into_owned());
        }
        let has_variables = (imports.iter()).any(|name| REGISTER_VARIABLE.contains(&name.as_str()));
        imports.retain(|name| name.starts_with(FATBIN) || name.starts_with(HANDLE));
        Ok(Self {
            processors,
            has_variables,
            wanted: imports,
        })
    }
}

/// Before clang 19 every object has the same two names, so a program with two unrelated libraries
/// would register one's kernels with the other's fatbin. This gives an object names of its own, and
/// leaves both for the device link to define, as later versions do.
pub fn give_own_names(object: &mut Vec<u8>, suffix: &str) -> Result<()> {
    let (sections, symbols) = tables(object)?;
    let strings_header = sections.section(symbols.string_section())?;
    let mut strings = strings_header.data(LE, &object[..])?.to_vec();
    let offset_of = |record: *const u8| record as usize - object.as_ptr() as usize;
    let mut edits = Vec::new();
    for symbol in symbols.iter().filter(|symbol| !symbol.is_local()) {
        let name = symbols.symbol_name(LE, symbol)?;
        if [FATBIN, HANDLE].map(str::as_bytes).contains(&name) {
            let mut import = Sym64::<LE>::default();
            import.st_name.set(LE, strings.len().try_into()?);
            import.set_st_info(elf::STB_GLOBAL, elf::STT_NOTYPE);
            import.st_other = symbol.st_other;
            strings.extend([name, b"_", suffix.as_bytes(), b"\0"].concat());
            let offset = offset_of(object::bytes_of(symbol).as_ptr());
            edits.push((offset, object::bytes_of(&import).to_vec()));
        }
    }
    if edits.is_empty() {
        return Ok(());
    }
    let mut moved: SectionHeader64<LE> = *strings_header;
    moved.sh_offset.set(LE, object.len() as u64);
    moved.sh_size.set(LE, strings.len() as u64);
    let offset = offset_of(object::bytes_of(strings_header).as_ptr());
    edits.push((offset, object::bytes_of(&moved).to_vec()));
    for (offset, bytes) in edits {
        let record = object.get_mut(offset..offset + bytes.len());
        record
            .context("a table lies outside it")?
            .copy_from_slice(&bytes);
    }
    object.extend(strings);
    Ok(())
}

/// The assembly of a host object that holds the file `fatbin`, for objects with their owners' labels.
///
/// Two libraries that share a dependency both define its names, so those are weak. That would give
/// the dependency's device variables two copies in silence, so a strong name makes it a link error.
pub fn assembly(fatbin: &str, objects: &[(&str, Relocatable)]) -> String {
    let mut text = format!(
        ".section .note.GNU-stack,\"\",%progbits\n\
         .section .hip_fatbin,\"a\",%progbits\n.p2align 12\n.Lbundle:\n.incbin {fatbin:?}\n\
         .bss\n.p2align 3\n.Lhandle:\n.zero 8\n"
    );
    let mut define = |binding: &str, name: &str, place: &str| {
        let _ = writeln!(
            text,
            ".{binding} {name}\n.hidden {name}\n.set {name}, {place}"
        );
    };
    let wanted: BTreeSet<&String> = objects
        .iter()
        .flat_map(|(_, object)| &object.wanted)
        .collect();
    for name in wanted {
        let place = if name.starts_with(FATBIN) {
            ".Lbundle"
        } else {
            ".Lhandle"
        };
        define("weak", name, place);
    }
    let with_variables = objects.iter().filter(|(_, object)| object.has_variables);
    for owner in with_variables
        .map(|(owner, _)| *owner)
        .collect::<BTreeSet<_>>()
    {
        let owner = owner.trim_start_matches(['@', '/', ':']);
        let owner = owner.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name =
            format!("device_variables_of_{owner}__need_one_rdc_hip_library_above_all_their_users");
        define("globl", &name, ".Lhandle");
    }
    text
}
