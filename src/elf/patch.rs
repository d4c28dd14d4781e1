//! Writes an edited copy of a library or program.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::pod::{bytes_of, bytes_of_slice};
use object::{LittleEndian as LE, elf};

use super::class::Class;
use super::edit::{Edited, Edits};
use super::image::{Image, Relocation, Segment, Symbol, damaged, in_file};
use super::layout::Layout;
use super::output::Output;
use super::repack::{Cut, Repack};
use super::tables::Tables;
use super::verify;
use crate::report::with_hint;

/// Writes an edited, verified copy of `input`, and returns warnings.
///
/// Any bytes at all may be in `input`, which makes this the fuzzers' entry point.
pub fn patch(input: &Path, output: &Path, edits: &Edits) -> Result<Vec<String>> {
    patch_with(input, |image| {
        Patch {
            image,
            edits,
            repack: None,
        }
        .write(output, |_| Ok(()))
    })
}

/// Opens `input` for `write`, and puts the file's name in the error or warnings that come back.
pub fn patch_with(
    input: &Path,
    write: impl FnOnce(&Image) -> Result<Vec<String>>,
) -> Result<Vec<String>> {
    let warnings = (Image::open(input).and_then(|image| write(&image)))
        .with_context(|| format!("cannot patch {}", input.display()))?;
    let named = |warning| format!("{} {warning}", input.display());
    Ok(warnings.into_iter().map(named).collect())
}

/// Whether a file is a script or a static program, which has no search path to edit.
pub fn needs_no_loader(path: &Path) -> Result<bool> {
    let class = Class::of_file(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(match class {
        Class::Script => true,
        // A damaged file is left to the edit, which explains it.
        Class::Linked(_) => (Image::open(path))
            .is_ok_and(|image| Tables::read(&image).is_ok_and(|tables| tables.is_none())),
        _ => false,
    })
}

/// Everything that one pass over a file changes.
pub struct Patch<'a> {
    pub image: &'a Image,
    pub edits: &'a Edits,
    pub repack: Option<&'a Repack>,
}

impl Patch<'_> {
    /// How many bytes [`Patch::write`] would write.
    pub fn size(&self) -> Result<u64> {
        match Tables::read(self.image)? {
            Some(old) => Ok(self.layout(&old, &self.edits.apply(&old)?.tables)?.length),
            None => Ok(self.image.length),
        }
    }

    /// Writes the copy and returns warnings. The copy gets its name only once it has been read
    /// back, and `check` has accepted it too.
    pub fn write(
        &self,
        destination: &Path,
        check: impl FnOnce(&Image) -> Result<()>,
    ) -> Result<Vec<String>> {
        let Self {
            image,
            edits,
            repack,
        } = *self;
        edits.validate()?;
        let cannot_write = || format!("cannot write {}", destination.display());
        let Some(old) = Tables::read(image)? else {
            let segments = self.static_segments()?;
            let copy = || {
                let output = Output::create(destination, &image.file)?;
                output.copy(&image.file, 0..image.length, 0)?;
                output.file.set_len(image.length)?;
                let headers = Segment::encode_all(&segments);
                output
                    .file
                    .write_all_at(&headers, image.program_headers().start)?;
                Image::new(output.file.try_clone()?)?;
                output.publish()
            };
            return copy().map(|()| Vec::new()).with_context(cannot_write);
        };
        let edited = edits.apply(&old)?;
        refuse_impossible(edits, &edited)?;
        let layout = self.layout(&old, &edited.tables)?;
        let output = Output::create(destination, &image.file).with_context(cannot_write)?;
        let file = &output.file;
        let copied = match repack {
            Some(repack) => repack.copy(image, &layout, &output),
            None => (output.copy(&image.file, 0..layout.kept, 0)).map_err(Into::into),
        };
        (copied.and_then(|()| write_tables(image, &edited, &layout, file)))
            .with_context(cannot_write)?;
        if let Some(start) = layout.repeated_payload() {
            (output.copy(&image.file, layout.payload.clone(), start)).with_context(cannot_write)?;
        }
        verify::output(file, image, &old, edits, &edited, &layout).map_err(wrong_copy)?;
        if let Some(repack) = repack {
            (repack.move_pointers(image, &layout.cut, file))
                .and_then(|()| move_symbols(&layout, file, |symbol| repack.move_symbol(symbol)))
                .with_context(cannot_write)?;
        }
        check(&Image::new(file.try_clone()?)?).map_err(wrong_copy)?;
        output.publish().with_context(cannot_write)?;
        Ok(edited.absent.clone())
    }

    /// The program headers of a static program, of which only the stack's can be edited.
    fn static_segments(&self) -> Result<Vec<Segment>> {
        ensure!(
            !self.edits.touches_tables() && !self.adds_stack_header(),
            with_hint(
                "it is statically linked, so it has no dynamic tables to edit",
                "use the file as it is",
            )
        );
        let mut segments = self.image.segments.clone();
        self.clear_execstack(&mut segments);
        Ok(segments)
    }

    /// On x86-64, a file with no PT_GNU_STACK asks for an executable stack.
    fn adds_stack_header(&self) -> bool {
        self.edits.clear_execstack && self.image.segment(elf::PT_GNU_STACK).is_none()
    }

    fn clear_execstack(&self, segments: &mut [Segment]) {
        for segment in segments {
            if self.edits.clear_execstack && segment.kind == elf::PT_GNU_STACK {
                segment.flags.0 &= !elf::PF_X.0;
            }
        }
    }

    fn layout<'t>(&self, old: &Tables, new: &'t Tables) -> Result<Layout<'t>> {
        let whole = self.layout_without(Cut::default(), old, new)?;
        // A cut would move the payload.
        let Some(repack) = self.repack.filter(|_| whole.payload.is_empty()) else {
            return Ok(whole);
        };
        // Making room for one more program header can cost more than a small cut saves.
        let cut = self.layout_without(repack.cut(self.image), old, new)?;
        Ok(if cut.length < whole.length {
            cut
        } else {
            whole
        })
    }

    fn layout_without<'t>(&self, cut: Cut, old: &Tables, new: &'t Tables) -> Result<Layout<'t>> {
        let (image, sections) = (self.image, self.image.sections()?);
        let remainder =
            (self.repack).and_then(|repack| repack.remainder(&image.segments, &sections));
        let splits = remainder.is_some() && !cut.is_empty();
        let reserved = usize::from(splits) + usize::from(self.adds_stack_header());
        let mut layout = Layout::new(image, sections, old, new, reserved)?;
        self.clear_execstack(&mut layout.segments);
        if self.adds_stack_header() {
            let stack = Segment {
                kind: elf::PT_GNU_STACK,
                flags: elf::ProgramFlags(elf::PF_R.0 | elf::PF_W.0),
                align: 16,
                ..Segment::default()
            };
            layout.add_header(layout.segments.len(), stack)?;
        }
        if let Some(repack) = self.repack {
            repack.shrink(&mut layout, cut)?;
        }
        Ok(layout)
    }
}

fn wrong_copy(error: anyhow::Error) -> anyhow::Error {
    let text = error.to_string();
    let cause = text.lines().next().unwrap_or("");
    with_hint(
        format!("the edited copy is wrong: {cause}"),
        "nothing was written; if the input loads, please report this with the file",
    )
}

fn refuse_impossible(edits: &Edits, edited: &Edited) -> Result<()> {
    if edits.strict && !edited.absent.is_empty() {
        bail!(with_hint(
            format!("it {}", edited.absent.join(", and ")),
            "correct the name, or turn `strict` off to make this a warning",
        ));
    }
    // Symbols can change places only if every relocation that names one can be rewritten.
    match edited.tables.unknown_relocations() {
        Some(name) if !edited.new_index.is_empty() => Err(with_hint(
            format!("it has {name} relocations, so the symbols it defines cannot be renamed"),
            "link it with ordinary RELA relocations",
        )),
        _ => Ok(()),
    }
}

/// Writes the headers and the edited tables into a copy of the input.
fn write_tables(image: &Image, edited: &Edited, layout: &Layout, file: &File) -> Result<()> {
    file.set_len(layout.length)?;
    let write = |bytes: &[u8], offset| file.write_all_at(bytes, layout.cut.map(offset));
    for block in &layout.blocks {
        match (&block.content, block.moved_to) {
            (Some(bytes), Some((_, offset))) => write(bytes, offset)?,
            (Some(bytes), None) => write(bytes, block.range.start)?,
            (None, Some((_, offset))) => {
                write(&image.read(block.range.clone(), "a table")?, offset)?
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
                Ok(write(bytes_of_slice(all), offset)?)
            })?;
        }
    }
    // Labels such as `_DYNAMIC` stay on their sections, for debuggers and linters.
    if layout.blocks.iter().any(|block| block.moved_to.is_some()) {
        move_symbols(layout, file, |symbol| layout.move_symbol(symbol))?;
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

/// Passes every symbol of the output to `change`, which says whether it changed it.
fn move_symbols(layout: &Layout, file: &File, change: impl Fn(&mut Symbol) -> bool) -> Result<()> {
    let written = Image::new(file.try_clone()?)?;
    let is_table = |kind| matches!(kind, elf::SHT_SYMTAB | elf::SHT_DYNSYM);
    for table in (layout.sections.iter()).filter(|table| is_table(table.sh_type.get(LE))) {
        written.stream::<Symbol>(in_file(table), "the symbols", |offset, all| {
            let mut changed = false;
            for symbol in all.iter_mut() {
                changed |= change(symbol);
            }
            if changed {
                file.write_all_at(bytes_of_slice(all), offset)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
