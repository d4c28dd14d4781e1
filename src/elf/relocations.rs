//! The symbols that a file's relocations refer to. The loader looks up these, and no others.

use std::ops::Range;

use anyhow::{Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, RelocationType};

use super::identity::Cpu;
use super::image::{Image, Relocation, damaged, size};
use super::tables::{Tables, is_defined};

/// How many of a file's references to its own symbols are tried. They fail only if its hash table
/// is damaged, and a large C++ library has tens of thousands.
const OWN_SYMBOLS_TRIED: usize = 512;

/// What a relocation does with its symbol.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    /// The relocation takes the symbol's address, size or module.
    Plain,
    /// The relocation takes a thread-local variable's fixed offset from the thread.
    StaticTls,
    /// The relocation copies a variable into the program.
    Copy,
}

/// A symbol that the file cannot supply itself.
pub(super) struct Reference {
    pub symbol: usize,
    pub usage: Use,
    /// The GNU hash of its name.
    pub hash: u32,
}

#[derive(Default)]
pub(super) struct SymbolUses {
    pub external: Vec<Reference>,
    pub uses_own_static_tls: bool,
}

/// What a type of relocation means to the loader.
enum Meaning {
    Nothing,
    Relative,
    Symbolic(Use),
    Unknown,
}

fn meaning(cpu: Cpu, kind: RelocationType) -> Meaning {
    use elf::*;
    match (cpu, kind) {
        (_, RelocationType(0)) => Meaning::Nothing,
        (Cpu::X86_64, R_X86_64_RELATIVE | R_X86_64_RELATIVE64)
        | (Cpu::Aarch64, R_AARCH64_RELATIVE) => Meaning::Relative,
        (Cpu::X86_64, R_X86_64_COPY) | (Cpu::Aarch64, R_AARCH64_COPY) => {
            Meaning::Symbolic(Use::Copy)
        }
        (Cpu::X86_64, R_X86_64_TPOFF64) | (Cpu::Aarch64, R_AARCH64_TLS_TPREL) => {
            Meaning::Symbolic(Use::StaticTls)
        }
        (
            Cpu::X86_64,
            R_X86_64_64 | R_X86_64_32 | R_X86_64_PC32 | R_X86_64_SIZE32 | R_X86_64_SIZE64,
        )
        | (Cpu::X86_64, R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT | R_X86_64_IRELATIVE)
        | (Cpu::X86_64, R_X86_64_DTPMOD64 | R_X86_64_DTPOFF64 | R_X86_64_TLSDESC)
        | (Cpu::Aarch64, R_AARCH64_ABS64 | R_AARCH64_ABS32)
        | (Cpu::Aarch64, R_AARCH64_GLOB_DAT | R_AARCH64_JUMP_SLOT | R_AARCH64_IRELATIVE)
        | (Cpu::Aarch64, R_AARCH64_TLS_DTPMOD | R_AARCH64_TLS_DTPREL | R_AARCH64_TLSDESC) => {
            Meaning::Symbolic(Use::Plain)
        }
        _ => Meaning::Unknown,
    }
}

impl SymbolUses {
    pub fn read(image: &Image, tables: &Tables) -> Result<Self> {
        let uses = read_uses(image, tables)?;
        let has_version_lists = !tables.needs.is_empty() || !tables.definitions.is_empty();
        let mut references = Self::default();
        let mut own = Vec::new();
        for (index, (symbol, usage)) in tables.symbols.iter().zip(uses).enumerate() {
            let Some(usage) = usage else { continue };
            let is_local = symbol.st_bind() == elf::STB_LOCAL || is_hidden(symbol);
            let is_own = is_local || (is_defined(symbol) && usage != Use::Copy);
            ensure!(
                is_local
                    || has_version_lists
                    || tables
                        .versions
                        .get(index)
                        .is_none_or(|version| *version == 0),
                damaged("its symbols have versions that it does not list")
            );
            references.uses_own_static_tls |= is_own && usage == Use::StaticTls;
            match (is_own, is_local) {
                (false, _) => references
                    .external
                    .push(Reference::to(tables, index, usage)),
                (true, false) => own.push(index),
                (true, true) => {}
            }
        }
        // Even a symbol that the file defines is looked up, so that another file can replace it.
        let lost = |index: &usize| {
            let reference = Reference::to(tables, *index, Use::Plain);
            tables
                .find(&tables.import(&reference))
                .is_none()
                .then_some(reference)
        };
        let mut sample = own.iter().step_by(own.len() / OWN_SYMBOLS_TRIED + 1);
        if sample.any(|index| lost(index).is_some()) {
            references.external.extend(own.iter().filter_map(lost));
        }
        Ok(references)
    }
}

impl Reference {
    fn to(tables: &Tables, symbol: usize, usage: Use) -> Self {
        let hash = elf::gnu_hash(tables.name(&tables.symbols[symbol]));
        Self {
            symbol,
            usage,
            hash,
        }
    }
}

/// Whether no other file can see or replace the symbol.
pub(super) fn is_hidden(symbol: &super::image::Symbol) -> bool {
    matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL)
}

/// How each symbol is used, if at all.
fn read_uses(image: &Image, tables: &Tables) -> Result<Vec<Option<Use>>> {
    let dynamic = &tables.dynamic;
    let may_write_code = dynamic.get(elf::DT_TEXTREL).is_some()
        || dynamic.get(elf::DT_FLAGS).unwrap_or(0) & elf::DF_TEXTREL.0 != 0;
    let writable: Vec<Range<u64>> = (image.loads())
        .filter(|load| may_write_code || load.flags.0 & elf::PF_W.0 != 0)
        .map(|load| load.in_memory())
        .collect();
    let check_target = |relocation: &Relocation| {
        let target = relocation.r_offset.get(LE);
        ensure!(
            writable.iter().any(|range| range.contains(&target)),
            damaged("a relocation lies outside its writable segments")
        );
        Ok(())
    };
    let mut ranges = tables.relocations(image)?;
    // Most relocations are relative ones, which come first and are counted. Only the last is read.
    if let (Some(address), Some(count @ 1..), false) = (
        dynamic.get(elf::DT_RELA),
        dynamic.get(elf::DT_RELACOUNT),
        ranges.is_empty(),
    ) {
        let relative = image.locate(
            address,
            count.saturating_mul(size::<Relocation>()),
            "the relocations",
        )?;
        let last = image.read::<Relocation>(
            relative.end - size::<Relocation>()..relative.end,
            "the relocations",
        )?[0];
        ensure!(
            matches!(
                meaning(image.cpu, last.r_type(LE, false)),
                Meaning::Relative
            ),
            damaged("it miscounts its relative relocations")
        );
        check_target(&last)?;
        for range in ranges
            .iter_mut()
            .filter(|range| range.start == relative.start)
        {
            range.start = relative.end.min(range.end);
        }
    }
    let mut uses = vec![None; tables.symbols.len()];
    for range in ranges {
        image.stream(range, "the relocations", |_, all: &mut [Relocation]| {
            for relocation in all.iter() {
                let kind = relocation.r_type(LE, false);
                match meaning(image.cpu, kind) {
                    Meaning::Nothing => continue,
                    Meaning::Relative => {}
                    Meaning::Symbolic(usage) => {
                        let known = uses.get_mut(relocation.r_sym(LE, false) as usize);
                        let known = known.ok_or_else(|| damaged("a relocation names no symbol"))?;
                        *known = Some(usage).max(*known);
                    }
                    Meaning::Unknown => {
                        return Err(damaged(format!(
                            "it has a relocation of the unknown type {}",
                            kind.0
                        )));
                    }
                }
                check_target(relocation)?;
            }
            Ok(())
        })?;
    }
    Ok(uses)
}
