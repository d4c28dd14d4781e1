//! Writes an edited copy of a library or program.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::pod::{bytes_of, bytes_of_slice};
use object::{LittleEndian as LE, elf};

use super::edit::{Edited, Edits};
use super::image::{Image, Relocation, Segment, Symbol, damaged, in_file};
use super::layout::Layout;
use super::output::Output;
use super::tables::Tables;
use super::verify;
use crate::report::with_hint;

/// Writes an edited, verified copy of `input`, and returns warnings.
///
/// Any bytes at all may be in `input`, which makes this the fuzzers' entry point.
pub fn patch(input: &Path, output: &Path, edits: &Edits) -> Result<Vec<String>> {
    let warnings =
        run(input, output, edits).with_context(|| format!("cannot patch {}", input.display()))?;
    let named = |warning| format!("{} {warning}", input.display());
    Ok(warnings.into_iter().map(named).collect())
}

fn run(input: &Path, destination: &Path, edits: &Edits) -> Result<Vec<String>> {
    edits.validate()?;
    let image = Image::open(input)?;
    let cannot_write = || format!("cannot write {}", destination.display());
    let Some(old) = Tables::read(&image)? else {
        ensure!(
            edits.is_empty(),
            with_hint(
                "it is statically linked, so it has no dynamic tables to edit",
                "use the file as it is",
            )
        );
        let copy = || {
            let output = Output::create(destination)?;
            output.copy_from(&image.file, image.length)?;
            output.file.set_len(image.length)?;
            Image::new(output.file.try_clone()?)?;
            output.publish()
        };
        return copy().map(|()| Vec::new()).with_context(cannot_write);
    };
    let edited = edits.apply(&old)?;
    if edits.strict && !edited.absent.is_empty() {
        bail!(with_hint(
            format!("it {}", edited.absent.join(", and ")),
            "correct the name, or turn `strict` off to make this a warning",
        ));
    }
    refuse_unknown_relocations(&edited)?;
    let layout = Layout::new(&image, &old, &edited.tables)?;
    let output = Output::create(destination).with_context(cannot_write)?;
    (output.copy_from(&image.file, layout.kept)).with_context(cannot_write)?;
    write(&image, &edited, &layout, &output.file).with_context(cannot_write)?;
    verify::output(&output.file, &image, &old, edits, &edited, &layout).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().next().unwrap_or("");
        with_hint(
            format!("the edited copy is wrong: {cause}"),
            "nothing was written; if the input loads, please report this with the file",
        )
    })?;
    output.publish().with_context(cannot_write)?;
    Ok(edited.absent.clone())
}

/// Symbols can change places only if every relocation that names one can be rewritten.
fn refuse_unknown_relocations(edited: &Edited) -> Result<()> {
    const DT_CREL: elf::DynamicTag = elf::DynamicTag(0x4000_0026);
    let formats = [
        (elf::DT_REL, "REL"),
        (DT_CREL, "CREL"),
        (elf::DT_ANDROID_REL, "Android's packed"),
        (elf::DT_ANDROID_RELA, "Android's packed"),
    ];
    for (tag, name) in formats {
        ensure!(
            edited.new_index.is_empty() || edited.tables.dynamic.get(tag).is_none(),
            with_hint(
                format!("it has {name} relocations, so the symbols it defines cannot be renamed"),
                "link it with ordinary RELA relocations",
            )
        );
    }
    Ok(())
}

/// Turns a copy of the input into the output.
fn write(image: &Image, edited: &Edited, layout: &Layout, file: &File) -> Result<()> {
    file.set_len(layout.length)?;
    for block in &layout.blocks {
        match (&block.content, block.moved_to) {
            (Some(bytes), Some((_, offset))) => file.write_all_at(bytes, offset)?,
            (Some(bytes), None) => file.write_all_at(bytes, block.range.start)?,
            (None, Some((_, offset))) => {
                file.write_all_at(&image.read(block.range.clone(), "a table")?, offset)?
            }
            (None, None) => {}
        }
    }
    file.write_all_at(bytes_of(&layout.header), 0)?;
    let segments = Segment::encode_all(&layout.segments);
    file.write_all_at(&segments, layout.header.e_phoff.get(LE))?;
    let sections = bytes_of_slice(&layout.sections);
    file.write_all_at(sections, layout.header.e_shoff.get(LE))?;
    if !edited.new_index.is_empty() {
        for range in edited.tables.relocations(image)? {
            image.stream(range, "the relocations", |offset, all| {
                renumber(all, &edited.new_index)?;
                Ok(file.write_all_at(bytes_of_slice(all), offset)?)
            })?;
        }
    }
    if layout.blocks.iter().any(|block| block.moved_to.is_some()) {
        move_symbols(layout, file)?;
    }
    Ok(())
}

pub(super) fn renumber(relocations: &mut [Relocation], new_index: &[u32]) -> Result<()> {
    for rela in relocations {
        let new = (new_index.get(rela.r_sym(LE, false) as usize))
            .ok_or_else(|| damaged("a relocation names a symbol that does not exist"))?;
        rela.set_r_info(LE, false, *new, rela.r_type(LE, false));
    }
    Ok(())
}

/// Keeps labels such as `_DYNAMIC` on their sections, for debuggers and linters.
fn move_symbols(layout: &Layout, file: &File) -> Result<()> {
    let written = Image::new(file.try_clone()?)?;
    let is_table = |kind| matches!(kind, elf::SHT_SYMTAB | elf::SHT_DYNSYM);
    for table in (layout.sections.iter()).filter(|table| is_table(table.sh_type.get(LE))) {
        written.stream::<Symbol>(in_file(table), "the symbols", |offset, all| {
            let mut changed = false;
            for symbol in all.iter_mut() {
                changed |= layout.move_symbol(symbol);
            }
            if changed {
                file.write_all_at(bytes_of_slice(all), offset)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
