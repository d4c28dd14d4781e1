//! Rereads an edited file as the loader would, before it gets its name.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use object::pod::{bytes_of, bytes_of_slice};
use object::{LittleEndian as LE, elf};

use super::block::{Kind, blocks};
use super::edit::{Edited, Edits};
use super::image::{Image, Segment, is_loaded};
use super::layout::Layout;
use super::patch::renumber;
use super::tables::{TABLE_TAGS, Tables};

pub(super) fn output(
    file: &File,
    input: &Image,
    old: &Tables,
    edits: &Edits,
    edited: &Edited,
    layout: &Layout,
) -> Result<()> {
    let image = Image::new(file.try_clone()?)?;
    let new = Tables::read(&image)?.context("it has no dynamic section")?;
    segments(&image, input, layout)?;
    let sections = image.sections()?;
    ensure!(
        sections.len() == layout.sections.len(),
        "its section headers differ"
    );
    // A copy that another edit would refuse as damaged is refused now.
    blocks(&image, &sections, &new, &new)?;
    if !layout.cut.is_empty() {
        addresses(&image, input, layout)?;
    }
    let stack = image.segment(elf::PT_GNU_STACK);
    ensure!(
        !edits.clear_execstack || stack.is_some_and(|stack| stack.flags.0 & elf::PF_X.0 == 0),
        "its stack is still executable"
    );
    ensure!(new.dynamic == layout.dynamic, "its dynamic section differs");
    for tag in TABLE_TAGS.into_iter().filter(|tag| *tag != elf::DT_SYMTAB) {
        let is_same = new.encode(tag) == edited.tables.encode(tag);
        ensure!(is_same, "its table {tag:?} differs");
    }
    ensure!(new.definitions == old.definitions, "its versions differ");
    symbols(&new, edited, layout)?;
    requests(&new, old, edits)?;
    if !edits.rename_dynamic_symbols.is_empty() {
        ensure!(
            unreachable_symbols(&new) <= unreachable_symbols(old),
            "a hash table misses a symbol"
        );
    }
    if !edited.new_index.is_empty() {
        for range in old.relocations(input)? {
            input.stream(range, "the relocations", |offset, expected| {
                renumber(expected, &edited.new_index)?;
                let (expected, offset) = (bytes_of_slice(expected), layout.cut.map(offset));
                let found: Vec<u8> =
                    image.read(offset..offset + expected.len() as u64, "a relocation")?;
                ensure!(found == expected, "its relocations differ");
                Ok(())
            })?;
        }
    }
    Ok(())
}

fn segments(image: &Image, input: &Image, layout: &Layout) -> Result<()> {
    ensure!(
        image.length == layout.length && image.segments == layout.segments,
        "its program headers differ"
    );
    let loads: Vec<&Segment> = image.loads().collect();
    let is_old = |load: &Segment| {
        if layout.cut.is_empty() {
            input.segments.contains(load)
        } else {
            input
                .loads()
                .any(|old| old.in_memory().contains(&load.address))
        }
    };
    if let Some((last, rest)) = loads.split_last().filter(|_| layout.has_new_segment) {
        let page = last.address - last.address % image.cpu.page_size();
        let is_below = |load: &&Segment| is_old(load) && load.address + load.memory_size <= page;
        ensure!(
            rest.iter().all(is_below) && last.address % last.align == last.offset % last.align,
            "its new segment is misplaced"
        );
    }
    for block in (layout.blocks.iter()).filter(|block| block.kind == Kind::Verbatim) {
        let address = block.moved_to.map_or(block.address, |(address, _)| address);
        let found = image.load::<u8>(address, block.new_size(), "a note")?;
        let expected: Vec<u8> = input.read(block.range.clone(), "a note")?;
        ensure!(found == expected, "a note or the interpreter differs");
    }
    Ok(())
}

/// After a cut, the code and data that were copied must be loaded where they were before.
fn addresses(image: &Image, input: &Image, layout: &Layout) -> Result<()> {
    for (old, new) in input.sections()?.iter().zip(&layout.sections) {
        let (address, size) = (old.sh_addr.get(LE), old.sh_size.get(LE));
        let is_copied = old.sh_type.get(LE) == elf::SHT_PROGBITS
            && is_loaded(old)
            && (new.sh_addr.get(LE), new.sh_size.get(LE)) == (address, size);
        let sample = size.min(64);
        for start in [address, address + size - sample]
            .into_iter()
            .filter(|_| is_copied)
        {
            let read = |image: &Image| image.load::<u8>(start, sample, "a section");
            ensure!(read(image)? == read(input)?, "a section has moved");
        }
    }
    Ok(())
}

fn symbols(new: &Tables, edited: &Edited, layout: &Layout) -> Result<()> {
    let expected = &edited.tables.symbols;
    let mut pairs = new.symbols.iter().zip(expected.iter().copied());
    let is_same = pairs.all(|(found, mut expected)| {
        layout.move_symbol(&mut expected);
        bytes_of(found) == bytes_of(&expected)
    });
    let is_complete = new.symbols.len() == expected.len();
    ensure!(is_same && is_complete, "its symbols differ");
    Ok(())
}

/// Compares the result with the request, not with what the editor made of it.
fn requests(new: &Tables, old: &Tables, edits: &Edits) -> Result<()> {
    let soname = edits.soname.clone().or(old.soname());
    ensure!(new.soname() == soname, "its soname differs");
    let kept = (old.needed().into_iter())
        .filter(|name| !edits.remove_needed.contains(name))
        .map(|name| edits.replace_needed.get(&name).cloned().unwrap_or(name));
    let expected: Vec<String> = kept.chain(edits.add_needed.iter().cloned()).collect();
    let found = new.needed();
    ensure!(
        found.iter().all(|name| expected.contains(name))
            && expected.iter().all(|name| found.contains(name)),
        "its needed libraries differ"
    );
    let is_right = match &edits.set_rpath {
        _ if !edits.touches_rpath() => (new.rpath(), new.runpath()) == (old.rpath(), old.runpath()),
        Some(path) if edits.add_rpath.is_empty() && edits.remove_rpath.is_empty() => {
            new.runpath().is_none() && new.rpath().unwrap_or_default() == *path
        }
        _ => new.runpath().is_none(),
    };
    ensure!(is_right, "its search path differs");
    let stray_needs = |tables: &Tables| {
        let needed = tables.needed();
        let libraries = tables.version_needs().map(|need| need.library);
        (libraries.filter(|library| !needed.iter().any(|name| name.as_bytes() == *library))).count()
    };
    ensure!(
        stray_needs(new) <= stray_needs(old),
        "it needs a version of a library that it does not need"
    );
    Ok(())
}

/// How many symbols a lookup by name fails to find.
fn unreachable_symbols(tables: &Tables) -> usize {
    let is_lost = |(index, symbol): &(usize, _)| {
        let (name, is_same) = (tables.name(symbol), |found| found == *index);
        let gnu = tables.gnu.as_ref().filter(|gnu| gnu.covers(*index));
        gnu.is_some_and(|gnu| !gnu.any(elf::gnu_hash(name), is_same))
            || (tables.sysv.as_ref()).is_some_and(|sysv| !sysv.any(name, is_same))
    };
    let symbols = tables.symbols.iter().copied().enumerate();
    symbols.skip(1).filter(is_lost).count()
}
