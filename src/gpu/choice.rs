//! Which of a fatbin's code objects HIP loads on a GPU.
//!
//! It takes code for the GPU's own processor, else for its generic target, else SPIR-V. A feature
//! that a code object names must be the same on the GPU, and one that it omits may be either way.

use super::fatbin::CodeObject;
use super::target::{Gfx, SPIRV};

/// Every way in which the two features of a GPU can be set.
const SETTINGS: [[&str; 2]; 4] = [
    ["sramecc+", "xnack+"],
    ["sramecc+", "xnack-"],
    ["sramecc-", "xnack+"],
    ["sramecc-", "xnack-"],
];

/// What a code object was built for.
pub(super) struct CodeTarget<'a> {
    pub processor: &'a str,
    /// Separated by colons, such as `sramecc+:xnack-`.
    features: &'a str,
}

impl<'a> CodeTarget<'a> {
    /// Reads a name such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. `None` for the host's entry,
    /// and for any that HIP does not load.
    pub fn parse(name: &'a str) -> Option<Self> {
        let ("hip" | "hipv4" | "hcc", triple) = name.split_once('-')? else {
            return None;
        };
        let rest = (triple.strip_prefix("amdgcn-amd-amdhsa-"))
            .or_else(|| triple.strip_prefix("spirv64-amd-amdhsa-"))?;
        let id = rest.trim_start_matches("unknown").trim_start_matches('-');
        let (processor, features) = id.split_once(':').unwrap_or((id, ""));
        (processor.starts_with("gfx") || processor == SPIRV).then_some(Self {
            processor,
            features,
        })
    }

    fn runs_with(&self, setting: &[&str]) -> bool {
        (self.features.split_terminator(':')).all(|feature| setting.contains(&feature))
    }
}

/// For each code object, whether one of `gpus` could load it. One that is not HIP's is kept too.
pub(super) fn keep(objects: &[CodeObject], gpus: &[Gfx]) -> Vec<bool> {
    let targets: Vec<_> = objects
        .iter()
        .map(|object| CodeTarget::parse(&object.name))
        .collect();
    let mut kept: Vec<bool> = targets.iter().map(Option::is_none).collect();
    for gpu in gpus {
        let mut candidates: Vec<(u8, usize, &CodeTarget)> = (targets.iter().enumerate())
            .filter_map(|(index, target)| {
                let target = target.as_ref()?;
                let last = (gpu.substitute() == Some(target.processor)).then_some(u8::MAX);
                Some((gpu.rank(target.processor).or(last)?, index, target))
            })
            .collect();
        candidates.sort_by_key(|(rank, ..)| *rank);
        let mut unserved = SETTINGS.to_vec();
        for variants in candidates.chunk_by(|a, b| a.0 == b.0) {
            if unserved.is_empty() {
                break;
            }
            for (_, index, target) in variants {
                kept[*index] = true;
                unserved.retain(|setting| objects[*index].size == 0 || !target.runs_with(setting));
            }
        }
    }
    kept
}
