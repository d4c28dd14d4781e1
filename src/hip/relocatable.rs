//! Host objects that still lack their fatbin, and the object that supplies it.
//!
//! Their code refers to a fatbin and to a handle. Objects that share a handle are one module to the HIP
//! runtime, and so share their device variables. One that was compiled with `-fgpu-rdc` also has its
//! device code as bitcode, in sections that the host's linker drops.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};

use crate::gpu::processor;

pub const FATBIN: &str = "__hip_fatbin";
pub const HANDLE: &str = "__hip_gpubin_handle";
/// The older offload driver has a section for the host and for each GPU, which starts so. The newer has one for all.
pub const BUNDLE_SECTION: &str = "__CLANG_OFFLOAD_BUNDLE__";
const PACKAGE_SECTION: &str = ".llvm.offloading";
/// Where the newer driver lists the kernels and variables to register.
pub const ENTRIES_SECTION: &str = "llvm_offload_entries";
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

/// The bytes of the section of that name.
pub fn section<'a>(object: &'a [u8], name: &str) -> Result<Option<&'a [u8]>> {
    let (sections, _) = tables(object)?;
    let mut named =
        (sections.iter()).filter(|it| sections.section_name(LE, it) == Ok(name.as_bytes()));
    let found = named.next().map(|section| section.data(LE, object));
    ensure!(named.next().is_none(), "it has two sections `{name}`");
    Ok(found.transpose()?)
}

/// The GPU targets in a run of LLVM's offload binaries. Each has images, and each image has pairs of strings.
fn packaged_targets(mut rest: &[u8]) -> Option<Vec<&str>> {
    let mut targets = Vec::new();
    while rest.starts_with(b"\x10\xff\x10\xad") {
        let binary = rest;
        let number =
            |at: usize| usize::try_from(u64::from_le_bytes(*binary.get(at..)?.first_chunk()?)).ok();
        let string = |at| {
            CStr::from_bytes_until_nul(binary.get(number(at)?..)?)
                .ok()?
                .to_str()
                .ok()
        };
        let (images, pair_size) = match binary.get(4)? {
            1 => (1, 16),
            2 => (number(24)?, 24),
            // This one may be compressed, and then gives its real size here.
            3 if number(32)? == 0 => (number(24)?, 24),
            _ => return None,
        };
        for image in (number(16)?..binary.len()).step_by(40).take(images) {
            for pair in (number(image + 8)?..binary.len())
                .step_by(pair_size)
                .take(number(image + 16)?)
            {
                targets.extend(string(pair + 8).filter(|_| string(pair) == Some("arch")));
            }
        }
        rest = binary.get(number(8).filter(|size| *size > 0)?..)?;
    }
    Some(targets)
}

/// What the device link must know of one object.
pub struct Relocatable {
    /// The processors that it has device code for.
    pub processors: BTreeSet<String>,
    /// How the older driver names the host among them: `host-` and a triple.
    pub host_entry: Option<String>,
    /// Whether that code is in the newer driver's form.
    pub is_packaged: bool,
    /// Whether it leaves its registration to the newer driver's link of a whole program.
    pub has_entries: bool,
    has_variables: bool,
    /// Whether it has the one handle that clang gave all objects before version 19.
    has_common_handle: bool,
    /// The fatbins and handles that it refers to.
    pub wanted: BTreeSet<String>,
}

impl Relocatable {
    pub fn read(object: &[u8]) -> Result<Self> {
        let (sections, symbols) = tables(object)?;
        let (mut processors, mut host_entry) = (BTreeSet::new(), None);
        for section in sections.iter() {
            let name = String::from_utf8_lossy(sections.section_name(LE, section)?);
            let entry = name.strip_prefix(BUNDLE_SECTION).unwrap_or_default();
            if entry.starts_with("host-") {
                host_entry = Some(entry.to_owned());
            } else if let Some(start) = entry.find("-gfx").filter(|_| entry.starts_with("hip")) {
                processors.insert(processor(&entry[start + 1..]).to_owned());
            }
        }
        let package = section(object, PACKAGE_SECTION)?;
        let targets = packaged_targets(package.unwrap_or_default());
        for target in targets.context("its device code is in an unknown form")? {
            processors.insert(processor(target).to_owned());
        }
        let is_common_handle =
            |it: &Sym64<LE>| it.is_weak() && symbols.symbol_name(LE, it) == Ok(HANDLE.as_bytes());
        let mut imports = BTreeSet::new();
        for symbol in symbols.iter().filter(|symbol| symbol.is_undefined(LE)) {
            imports.insert(String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?).into_owned());
        }
        let has_variables = (imports.iter()).any(|name| REGISTER_VARIABLE.contains(&name.as_str()));
        imports.retain(|name| name.starts_with(FATBIN) || name.starts_with(HANDLE));
        Ok(Self {
            processors,
            host_entry,
            is_packaged: package.is_some(),
            has_entries: sections
                .section_by_name(LE, ENTRIES_SECTION.as_bytes())
                .is_some(),
            has_variables,
            has_common_handle: symbols.iter().any(is_common_handle),
            wanted: imports,
        })
    }
}

/// Before clang 19 every object has the same two names, so a program with two unrelated libraries
/// would register one's kernels with the other's fatbin. This gives an object names of its own, and
/// leaves both for another object to define, as later versions do.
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

fn definition(binding: &str, name: &str) -> String {
    let place = if name.starts_with(FATBIN) {
        ".Lbundle"
    } else {
        ".Lhandle"
    };
    format!(".{binding} {name}\n.hidden {name}\n.set {name}, {place}\n")
}

/// The assembly of a host object that holds the file `fatbin`, and defines the `wanted` names.
pub fn holder(fatbin: &Path, wanted: &BTreeSet<String>) -> String {
    let mut text = format!(
        ".section .note.GNU-stack,\"\",%progbits\n\
         .section .hip_fatbin,\"a\",%progbits\n.p2align 12\n.Lbundle:\n.incbin {fatbin:?}\n\
         .bss\n.p2align 3\n.Lhandle:\n.zero 8\n"
    );
    text.extend(wanted.iter().map(|name| definition("weak", name)));
    text
}

/// Like [`holder`], for the linked device code of objects, which come with their owners' labels.
///
/// Two libraries that share a dependency both define its names, so those are weak. That would give
/// the dependency's device variables two copies in silence, so a strong name makes it a link error.
pub fn shared_holder(fatbin: &Path, objects: &[(&str, &Relocatable)]) -> String {
    let wanted = objects.iter().flat_map(|(_, object)| &object.wanted);
    let mut text = holder(fatbin, &wanted.cloned().collect());
    let mut strong = BTreeSet::new();
    for (owner, object) in objects {
        let owner = owner.trim_start_matches(['@', '/', ':']);
        let owner = owner.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        strong.extend((object.has_variables).then(|| {
            format!("device_variables_of_{owner}__need_one_rdc_hip_library_above_all_their_users")
        }));
        // A prebuilt object would keep its own, and be a second module with its own variables.
        strong.extend(object.has_common_handle.then(|| HANDLE.to_owned()));
    }
    text.extend(strong.iter().map(|name| definition("globl", name)));
    text
}
