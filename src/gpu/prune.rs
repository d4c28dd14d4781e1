//! Removes the embedded code that the chosen GPUs would not load.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::choice::keep;
use super::embedded::{self, Fatbins};
use super::fatbin::{CodeObject, Fatbin, PAGE, describe};
use super::rewrite::{Fingerprint, Worker, place};
use super::target::Gfx;
use crate::elf::{self, Edits, Image, Item, Patch, Region, Repack, Unsupported};
use crate::parallel;
use crate::report::with_hint;

/// Each thread may hold a compression window, so a large machine does not use all its cores.
const MAX_THREADS: usize = 16;

/// As [`elf::patch`], and in the same pass keeps only the embedded code that `gpus` would load.
/// With no `gpus`, all of it is kept.
pub fn patch(input: &Path, output: &Path, edits: &Edits, gpus: &[Gfx]) -> Result<Vec<String>> {
    elf::patch_with(input, |image| {
        let plan = Pruning::new(image, gpus)?;
        if let (true, Some(missing)) = (edits.strict, &plan.missing) {
            bail!(with_hint(
                format!("it {missing}"),
                "correct the target, or turn `strict` off to make this a warning",
            ));
        }
        let patch = Patch {
            image,
            edits,
            repack: plan.repack.as_ref(),
        };
        let mut warnings = patch.write(output, |written| plan.verify(written))?;
        warnings.extend(plan.warnings());
        Ok(warnings)
    })
}

/// What pruning does to one file.
#[derive(Default)]
pub(super) struct Pruning {
    /// `None` if the file's code stays as it is.
    pub repack: Option<Repack>,
    /// What each fatbin of the output must hold.
    fingerprints: Vec<Fingerprint>,
    /// The parts of plain fatbins that are never read, in the file's order.
    dropped: Vec<Range<u64>>,
    /// Says which of the GPUs can load none of the file's code.
    missing: Option<String>,
    /// Why code that could have gone stays.
    obstacle: Option<String>,
}

impl Pruning {
    pub fn new(image: &Image, gpus: &[Gfx]) -> Result<Self> {
        let mut plan = Self::default();
        if !gpus.is_empty()
            && let Err(error) = plan.fill(image, gpus)
        {
            plan.obstacle = Some(error.downcast::<Unsupported>()?.0);
        }
        Ok(plan)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let obstacle = (self.obstacle.iter())
            .map(|reason| format!("keeps its code for every GPU, because {reason}"));
        self.missing.clone().into_iter().chain(obstacle)
    }

    /// Whether the output does not depend on these bytes of the input.
    pub fn drops(&self, bytes: &Range<u64>) -> bool {
        let index = self.dropped.partition_point(|range| range.end < bytes.end);
        self.dropped
            .get(index)
            .is_some_and(|range| range.start <= bytes.start)
    }

    fn fill(&mut self, image: &Image, gpus: &[Gfx]) -> Result<()> {
        let Some(section) = embedded::section(image)? else {
            return Ok(());
        };
        let fatbins = Fatbins::new(image.file(), section.in_file()).collect::<Result<Vec<_>>>()?;
        let present: BTreeSet<&str> = fatbins.iter().flat_map(Fatbin::processors).collect();
        let is_served = |gpu: &Gfx| {
            gpu.runs_any(&present)
                || gpu
                    .substitute()
                    .is_some_and(|other| present.contains(other))
        };
        let unserved = gpus.iter().filter(|gpu| !is_served(gpu));
        let unserved: BTreeSet<&str> = unserved.map(|gpu| gpu.name()).collect();
        // A file that is of no use to any of the GPUs stays whole, so that it still shows its targets.
        let is_useless = gpus.iter().all(|gpu| !is_served(gpu));
        if !unserved.is_empty() && !present.is_empty() {
            let [unserved, present] = [unserved, present].map(|set| Vec::from_iter(set).join(", "));
            let outcome = if is_useless {
                "; it keeps all of that"
            } else {
                ""
            };
            self.missing = Some(format!(
                "has no code for {unserved}, only for {present}{outcome}"
            ));
        }
        let kept: Vec<Vec<CodeObject>> = fatbins
            .iter()
            .map(|fatbin| kept_objects(fatbin, gpus))
            .collect();
        let is_whole = |(fatbin, kept): (&Fatbin, &Vec<_>)| fatbin.objects.len() == kept.len();
        if is_useless || fatbins.iter().zip(&kept).all(is_whole) {
            return Ok(());
        }
        let pointers = embedded::pointers(image, &section, &fatbins)?;
        let rewritten = on_every_core(&fatbins, |worker, index| {
            worker.rewrite(image.file(), &fatbins[index], &kept[index])
        })?;
        let mut items: Vec<Item> = Vec::new();
        for (fatbin, new) in fatbins.iter().zip(rewritten) {
            let old_address = section.address + (fatbin.in_file.start - section.offset);
            let after = |last: &Item| place(last.address + last.size, old_address);
            let address = items.last().map_or(old_address, after);
            items.push(Item {
                old_address,
                address,
                size: new.size,
                pieces: new.pieces,
            });
            self.fingerprints.push(new.fingerprint);
            let kept = keep(&fatbin.objects, gpus);
            if fatbin.compression.is_none() && kept.contains(&false) {
                self.dropped.extend(fatbin.dropped(&kept));
            }
        }
        let size = section_size(&section, &items);
        self.repack = Some(Repack {
            region: section,
            size,
            items,
            pointers,
        });
        Ok(())
    }

    /// Follows the output's own pointers, and compares the code that they lead to with the input's.
    pub fn verify(&self, written: &Image) -> Result<()> {
        let Some(repack) = &self.repack else {
            return Ok(());
        };
        let section = embedded::section(written)?.context("it has lost its GPU code")?;
        let fatbins =
            Fatbins::new(written.file(), section.in_file()).collect::<Result<Vec<_>>>()?;
        let found = on_every_core(&fatbins, |worker, index| {
            worker.fingerprint(written.file(), &fatbins[index], &fatbins[index].objects)
        })?;
        ensure!(found == self.fingerprints, "a code object differs");
        let old_starts: Vec<u64> = repack.items.iter().map(|item| item.old_address).collect();
        let new_start = |fatbin: &Fatbin| section.address + (fatbin.in_file.start - section.offset);
        let new_starts: Vec<u64> = fatbins.iter().map(new_start).collect();
        // For each pointer, which fatbin it leads to.
        let routes = |pointers: &[elf::Pointer], starts: &[u64]| -> BTreeMap<_, _> {
            (pointers
                .iter()
                .map(|pointer| (pointer.slot, starts.binary_search(&pointer.target))))
            .collect()
        };
        let pointers = embedded::pointers(written, &section, &fatbins)?;
        ensure!(
            routes(&pointers, &new_starts) == routes(&repack.pointers, &old_starts),
            "a pointer leads to another bundle"
        );
        Ok(())
    }
}

fn kept_objects(fatbin: &Fatbin, gpus: &[Gfx]) -> Vec<CodeObject> {
    let pairs = fatbin.objects.iter().zip(keep(&fatbin.objects, gpus));
    pairs
        .filter(|(_, is_kept)| *is_kept)
        .map(|(object, _)| object.clone())
        .collect()
}

/// HIP reads a page from the start of a fatbin however small that is, so the page stays mapped.
fn section_size(section: &Region, items: &[Item]) -> u64 {
    let end = items
        .last()
        .map_or(section.address, |last| last.address + last.size.max(PAGE));
    (end - section.address).min(section.size)
}

/// Runs `work` for the index of each fatbin, largest first. The results are in the fatbins' order.
fn on_every_core<T: Send>(
    fatbins: &[Fatbin],
    work: impl Fn(&mut Worker, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let sizes: Vec<u64> = fatbins.iter().map(Fatbin::size).collect();
    let threads = parallel::cores().min(MAX_THREADS);
    let results = parallel::largest_first(threads, &sizes, |worker, index| {
        work(worker, index).with_context(|| describe(fatbins[index].in_file.start))
    });
    results.into_iter().collect()
}
