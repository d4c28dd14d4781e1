//! Prunes libraries while their package is unpacked.
//!
//! A plain fatbin's table comes before its code, so the code for other GPUs can be skipped as it
//! arrives. That is a guess, since only the section headers at the file's end say what is a fatbin.
//! The file is then pruned as usual, which confirms that nothing that was skipped is needed.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;

use super::choice::keep;
use super::codec::Unpacker;
use super::fatbin::{Fatbin, MAGIC, PAGE};
use super::prune::Pruning;
use super::target::Gfx;
use crate::archive::Thinner;
use crate::elf::{Edits, Identity, Image, Patch};

/// Prunes each unpacked library and program as [`super::patch`] would. One that cannot be pruned
/// stays whole in silence, for the build to report if it uses the file.
pub struct Pruner<'a> {
    gpus: &'a [Gfx],
    file: Progress,
}

/// What is known of the file that is going by.
#[derive(Default)]
struct Progress {
    may_be_elf: bool,
    /// Whether it has had code for one of the GPUs. If it has none at all, it stays whole.
    is_useful: bool,
    /// Where the last fatbin ends.
    searched: u64,
    /// That fatbin's code for other GPUs, in the file's order.
    unwanted: VecDeque<Range<u64>>,
}

impl<'a> Pruner<'a> {
    pub fn new(gpus: &'a [Gfx]) -> Self {
        Self {
            gpus,
            file: Progress::default(),
        }
    }

    /// Notes what can go of the fatbin whose first `bytes` lie at `offset`, if they hold its table.
    fn note_fatbin(&mut self, offset: u64, bytes: &[u8]) {
        let Ok(fatbin) = Fatbin::parse(bytes, offset..u64::MAX, &mut Unpacker::default()) else {
            return;
        };
        let kept = keep(&fatbin.objects, self.gpus);
        let mut objects = fatbin.objects.iter().zip(&kept);
        self.file.is_useful |= objects.any(|(object, kept)| *kept && object.processor().is_some());
        self.file.searched = fatbin.in_file.end;
        if self.file.is_useful && kept.contains(&false) {
            self.file.unwanted = fatbin.dropped(&kept).into();
        }
    }

    /// Whether the file is now pruned, or can stay as it is.
    fn prune(&self, file: &Path, gaps: &[Range<u64>]) -> Result<bool> {
        let image = Image::open(file)?;
        let plan = Pruning::new(&image, self.gpus)?;
        if !gaps.iter().all(|gap| plan.drops(gap)) {
            return Ok(false);
        }
        if plan.repack.is_some() {
            let patch = Patch {
                image: &image,
                edits: &Edits::default(),
                repack: plan.repack.as_ref(),
            };
            patch.write(file, |written| plan.verify(written))?;
        }
        Ok(true)
    }
}

impl Thinner for Pruner<'_> {
    fn next_wanted(&mut self, offset: u64, bytes: &[u8]) -> u64 {
        let end = offset + bytes.len() as u64;
        if offset == 0 {
            let is_linked =
                Identity::of(bytes).is_some_and(|file| file.is_linked() && file.cpu().is_some());
            self.file.may_be_elf = is_linked || bytes.len() < Identity::SIZE;
        }
        let mut page = offset;
        while self.file.may_be_elf
            && let Some(start) = page
                .max(self.file.searched)
                .checked_next_multiple_of(PAGE)
                .filter(|start| *start < end)
        {
            let rest = &bytes[(start - offset) as usize..];
            if rest.starts_with(MAGIC) {
                self.note_fatbin(start, rest);
            }
            page = start + 1;
        }
        self.file.unwanted.retain(|range| range.end > end);
        let here = self
            .file
            .unwanted
            .front()
            .filter(|range| range.start <= end);
        here.map_or(end, |range| range.end)
    }

    fn finish(&mut self, file: &Path, gaps: &[Range<u64>]) -> Result<bool> {
        if !std::mem::take(&mut self.file).may_be_elf {
            return Ok(true);
        }
        let is_the_systems = |error: &anyhow::Error| {
            let mut causes = error
                .chain()
                .filter_map(|cause| cause.downcast_ref::<io::Error>());
            causes.any(|cause| cause.raw_os_error().is_some())
        };
        match self.prune(file, gaps) {
            Err(error) if !is_the_systems(&error) => Ok(gaps.is_empty()),
            result => result,
        }
    }
}
