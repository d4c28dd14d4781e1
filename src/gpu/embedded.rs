//! Finds the fatbins that a library or program embeds.
//!
//! Clang puts them in one section. Another has a record for each source file, which points at that
//! file's fatbin, and which the library hands to HIP when it is loaded.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Result, bail, ensure};

use super::codec::Unpacker;
use super::fatbin::{Fatbin, MAGIC, PAGE};
use super::target::Gfx;
use crate::elf::{Image, Pointer, Region, Tables, Unsupported};

const FATBINS: &str = ".hip_fatbin";
const RECORDS: &str = ".hipFatBinSegment";
const PACK_REFERENCE: &str = ".rocm_kpack_ref";
pub const ANY_GPU: &str = "@GFXARCH@";
/// A record is a magic, a version, the pointer and eight unused bytes.
const RECORD_SIZE: usize = 24;
const RECORD_MAGIC: &[u8] = b"FPIH";
const POINTER_OFFSET: u64 = 8;

/// The fatbins of a part of a file, which has nothing else in it but zeros.
pub(super) struct Fatbins<'a> {
    file: &'a File,
    rest: Range<u64>,
    unpacker: Unpacker,
}

impl<'a> Fatbins<'a> {
    pub fn new(file: &'a File, part: Range<u64>) -> Self {
        Self {
            file,
            rest: part,
            unpacker: Unpacker::default(),
        }
    }

    fn read(&mut self) -> Result<Option<Fatbin>> {
        const ZEROS: [u8; PAGE as usize] = [0; _];
        let mut buffer = [0; PAGE as usize + MAGIC.len()];
        while !self.rest.is_empty() {
            let length = (self.rest.end - self.rest.start).min(buffer.len() as u64) as usize;
            self.file
                .read_exact_at(&mut buffer[..length], self.rest.start)?;
            let page = &buffer[..length.min(ZEROS.len())];
            if ZEROS.starts_with(page) {
                self.rest.start += page.len() as u64;
                continue;
            }
            let zeros = page.iter().take_while(|byte| **byte == 0).count();
            self.rest.start += zeros as u64;
            ensure!(
                Fatbin::starts(&buffer[zeros..length]),
                Unsupported::because(format!(
                    "the bytes at offset {:#x} are no bundle",
                    self.rest.start
                ))
            );
            let fatbin = Fatbin::read(self.file, self.rest.clone(), &mut self.unpacker)?;
            self.rest.start = fatbin.in_file.end;
            return Ok(Some(fatbin));
        }
        Ok(None)
    }
}

impl Iterator for Fatbins<'_> {
    type Item = Result<Fatbin>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.rest = 0..0).transpose()
    }
}

/// Every fatbin of a file, whatever points at it.
pub(super) fn fatbins(image: &Image) -> Result<impl Iterator<Item = Result<Fatbin>>> {
    let regions = image.regions(FATBINS)?.into_iter();
    Ok(regions.flat_map(|region| Fatbins::new(image.file(), region.in_file())))
}

/// The targets that a file embeds code for, without features: `gfx90a`, `gfx11-generic` or
/// `amdgcnspirv`. It is empty if the file has no such code, or keeps it in a form that is unknown.
///
/// Only the fatbins' tables are read, and no more of them once each of `gpus` can load something.
/// With no `gpus`, or one that can load nothing, the answer is complete.
pub fn embedded_targets(image: &Image, gpus: &[Gfx]) -> Result<BTreeSet<String>> {
    let mut targets = BTreeSet::new();
    // Most files have no GPU code, and their symbols need not be read to confirm it.
    if image
        .regions(FATBINS)
        .is_ok_and(|regions| regions.is_empty())
    {
        return Ok(targets);
    }
    for fatbin in fatbins(image)? {
        match fatbin {
            Ok(fatbin) => targets.extend(fatbin.processors().map(str::to_owned)),
            Err(error) if error.is::<Unsupported>() => return Ok(BTreeSet::new()),
            Err(error) => return Err(error),
        }
        if !gpus.is_empty() && gpus.iter().all(|gpu| gpu.runs_any(&targets)) {
            break;
        }
    }
    Ok(targets)
}

/// The packs that kpack has moved a file's code to, relative to its folder. In a name, [`ANY_GPU`]
/// stands for the GPU.
pub fn packs(image: &Image) -> Result<Vec<String>> {
    let mut packs = Vec::new();
    for bytes in image.read_sections(PACK_REFERENCE)? {
        // The section is MessagePack, in which a string is stored as it is.
        let path = regex_lite::Regex::new(r"(\.\./)*\.kpack/[\w@.+-]+?\.kpack")?;
        let text = String::from_utf8_lossy(&bytes);
        packs.extend(path.find_iter(&text).map(|found| found.as_str().to_owned()));
    }
    Ok(packs)
}

/// The section that holds a file's fatbins; `None` if the file has no GPU code of its own.
pub(super) fn section(image: &Image) -> Result<Option<Region>> {
    match image.regions(FATBINS)?[..] {
        [region] => Ok(Some(region)),
        // kpack moves the code out of a library, and leaves the records.
        [] if !image.regions(RECORDS)?.is_empty() || !registers_code(image)? => Ok(None),
        [] => bail!(Unsupported::because(format!(
            "it has no section named {FATBINS}"
        ))),
        _ => bail!(Unsupported::because(format!(
            "it has several sections named {FATBINS}"
        ))),
    }
}

fn registers_code(image: &Image) -> Result<bool> {
    let imports = |tables: Tables| tables.leaves_undefined(b"__hipRegisterFatBinary");
    Ok(Tables::read(image)?.is_some_and(imports))
}

/// Every pointer into the section. The fatbins may move only if a record leads to each of them,
/// and nothing leads anywhere else: code that uses a fatbin directly cannot be found or changed.
pub(super) fn pointers(
    image: &Image,
    section: &Region,
    fatbins: &[Fatbin],
) -> Result<Vec<Pointer>> {
    let mut slots = Vec::new();
    for region in image.regions(RECORDS)? {
        let bytes = image.read_region(&region)?;
        let mut at = 0;
        while let Some(record) = bytes.get(at..at + RECORD_SIZE) {
            // Zeros pad a record to the next one's alignment.
            if record.starts_with(&[0; 8]) {
                at += 8;
                continue;
            }
            match &record[..RECORD_MAGIC.len()] {
                RECORD_MAGIC => slots.push(region.address + at as u64 + POINTER_OFFSET),
                b"HIPK" => bail!(Unsupported::because(
                    "it loads its code from kpack archives"
                )),
                _ => bail!(Unsupported::because(format!(
                    "{RECORDS} holds an unknown record"
                ))),
            }
            at += RECORD_SIZE;
        }
    }
    slots.sort_unstable();
    let references = image.references(section, &slots)?;
    let address = |fatbin: &Fatbin| section.address + (fatbin.in_file.start - section.offset);
    let starts: BTreeSet<u64> = fatbins.iter().map(address).collect();
    let targets = references.pointers.iter().map(|pointer| &pointer.target);
    ensure!(
        targets
            .chain(&references.symbols)
            .all(|target| starts.contains(target)),
        Unsupported::because("something points into the middle of a bundle")
    );
    let recorded =
        (references.pointers.iter()).filter(|pointer| slots.binary_search(&pointer.slot).is_ok());
    ensure!(
        recorded
            .map(|pointer| pointer.target)
            .collect::<BTreeSet<_>>()
            == starts,
        Unsupported::because("it has a bundle that it does not register with HIP")
    );
    Ok(references.pointers)
}
