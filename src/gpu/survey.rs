//! How much GPU code a file holds for each target, and how much of it pruning would save.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::choice::keep;
use super::embedded::{self, Fatbins};
use super::fatbin::Fatbin;
use super::names::{keeps, target_of};
use super::prune::Pruning;
use super::target::Gfx;
use crate::elf::{Edits, Identity, Image, Patch, Unsupported};

/// How a file holds its GPU code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// A library or program with fatbins in it.
    Embedded,
    /// A fatbin on its own, as `hipModuleLoad` takes it.
    #[serde(rename = "bundle")]
    Fatbin,
    /// Kernels or tuning data in a file that is named for its target.
    Named,
}

/// One target's part of a file.
#[derive(Debug, Default, Serialize)]
pub struct Share {
    /// Before compression.
    pub bytes: u64,
    /// Whether any of it stays for the chosen GPUs.
    pub kept: bool,
}

/// The GPU code of one file.
#[derive(Debug, Serialize)]
pub struct Survey {
    pub form: Form,
    pub size: u64,
    pub compressed: bool,
    pub targets: BTreeMap<String, Share>,
    /// How many bytes choosing the GPUs would save.
    pub saved: u64,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// Surveys the file at `path`, whose `name` may say what target it is for. `None` if it has no GPU
/// code. With no `gpus`, everything is kept.
pub fn survey(path: &Path, name: &str, gpus: &[Gfx]) -> Result<Option<Survey>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut start = Vec::new();
    (&file).take(64).read_to_end(&mut start)?;
    let mut survey = Survey {
        form: Form::Named,
        size,
        compressed: false,
        targets: BTreeMap::new(),
        saved: 0,
        warnings: Vec::new(),
    };
    if Identity::of(&start).is_some_and(|file| file.is_linked() && file.cpu().is_some()) {
        survey.add_embedded(&Image::open(path)?, gpus)?;
    }
    if let (true, Some(target)) = (survey.targets.is_empty(), target_of(name)) {
        let kept = keeps(gpus, name);
        (survey.form, survey.saved) = (Form::Named, if kept { 0 } else { size });
        survey
            .targets
            .insert(target.to_owned(), Share { bytes: size, kept });
    } else if Fatbin::starts(&start) {
        survey.form = Form::Fatbin;
        survey.add_fatbins(Fatbins::new(&file, 0..size), &[])?;
    }
    Ok((!survey.targets.is_empty() || !survey.warnings.is_empty()).then_some(survey))
}

impl Survey {
    fn add_embedded(&mut self, image: &Image, gpus: &[Gfx]) -> Result<()> {
        self.form = Form::Embedded;
        let plan = Pruning::new(image, gpus)?;
        let repack = plan.repack.as_ref();
        self.add_fatbins(embedded::fatbins(image)?, repack.map_or(&[], |_| gpus))?;
        if !gpus.is_empty() {
            self.warnings = plan.warnings().collect();
        }
        if repack.is_some() {
            self.saved = self.size.saturating_sub(
                Patch {
                    image,
                    edits: &Edits::default(),
                    repack,
                }
                .size()?,
            );
        }
        Ok(())
    }

    fn add_fatbins(
        &mut self,
        fatbins: impl Iterator<Item = Result<Fatbin>>,
        gpus: &[Gfx],
    ) -> Result<()> {
        for fatbin in fatbins {
            let fatbin = match fatbin {
                Ok(fatbin) => fatbin,
                Err(error) => {
                    let reason = error.downcast::<Unsupported>()?;
                    self.warnings
                        .push(format!("has GPU code that is not listed, because {reason}"));
                    continue;
                }
            };
            self.compressed |= fatbin.compression.is_some();
            for (object, is_kept) in fatbin.objects.iter().zip(keep(&fatbin.objects, gpus)) {
                if let Some(processor) = object.processor() {
                    let share = self.targets.entry(processor.to_owned()).or_default();
                    share.bytes = share.bytes.saturating_add(object.size);
                    share.kept |= is_kept || gpus.is_empty();
                }
            }
        }
        Ok(())
    }
}
