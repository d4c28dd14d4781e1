//! Which of a bundle's code objects HIP loads on a GPU.
//!
//! It takes code for the GPU's own processor, else for its generic target, else SPIR-V. A feature
//! that a code object names must be the same on the GPU, and one that it omits may be either way.

use super::bundle::CodeObject;

/// The name under which SPIR-V is listed among the targets.
const SPIRV: &str = "amdgcnspirv";

/// LLVM's generic targets, and the processors that load each.
#[rustfmt::skip]
const GENERIC: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
    ("gfx10-3-generic", &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"]),
    ("gfx11-generic", &["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"]),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
];

/// Every way in which the two features of a GPU can be set.
const SETTINGS: [[&str; 2]; 4] = [
    ["sramecc+", "xnack+"],
    ["sramecc+", "xnack-"],
    ["sramecc-", "xnack+"],
    ["sramecc-", "xnack-"],
];

/// What a code object was built for.
pub(super) struct Target<'a> {
    pub processor: &'a str,
    /// Separated by colons, such as `sramecc+:xnack-`.
    features: &'a str,
}

impl<'a> Target<'a> {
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

/// Where `target` comes in the order in which HIP tries targets on `gpu`; `None` if it is not tried.
fn rank(gpu: &str, target: &str) -> Option<u8> {
    let is_generic = match GENERIC.iter().find(|(name, _)| *name == target) {
        Some((_, processors)) => processors.contains(&gpu),
        // A generic target newer than the table goes by its digits: `gfx12-5-generic` is gfx125x.
        None => (target.strip_suffix("-generic"))
            .is_some_and(|family| gpu.starts_with(&family.replace('-', ""))),
    };
    [target == gpu, is_generic, target == SPIRV]
        .into_iter()
        .zip(0..)
        .find_map(|(is_tried, rank)| is_tried.then_some(rank))
}

/// Whether HIP on `gpu` loads code that was built for one of `targets`: the GPU itself, its generic
/// target or SPIR-V. The names have no features, as [`super::embedded_targets`] gives them.
pub fn can_load<T: AsRef<str>>(gpu: &str, targets: impl IntoIterator<Item = T>) -> bool {
    (targets.into_iter()).any(|target| rank(gpu, target.as_ref()).is_some())
}

/// The processor whose code Debian's HIP, unlike AMD's, loads on `gpu` when there is no other.
pub fn substitute(gpu: &str) -> Option<&'static str> {
    match gpu {
        "gfx902" | "gfx909" | "gfx90c" => Some("gfx900"),
        "gfx1011" | "gfx1012" | "gfx1013" => Some("gfx1010"),
        "gfx1031" | "gfx1032" | "gfx1033" | "gfx1034" | "gfx1035" | "gfx1036" => Some("gfx1030"),
        _ => None,
    }
}

/// For each code object, whether one of `gpus` could load it. One that is not HIP's is kept too.
pub(super) fn keep(objects: &[CodeObject], gpus: &[String]) -> Vec<bool> {
    let targets: Vec<_> = objects
        .iter()
        .map(|object| Target::parse(&object.name))
        .collect();
    let mut kept: Vec<bool> = targets.iter().map(Option::is_none).collect();
    for gpu in gpus {
        let mut candidates: Vec<(u8, usize, &Target)> = (targets.iter().enumerate())
            .filter_map(|(index, target)| {
                let target = target.as_ref()?;
                let last = (substitute(gpu) == Some(target.processor)).then_some(u8::MAX);
                Some((rank(gpu, target.processor).or(last)?, index, target))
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
