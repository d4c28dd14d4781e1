//! Warns where a HIP library and what it links are for different GPUs, or come from different hubs.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use crate::gpu::{Gfx, processor};
use crate::report::{self, Problem};
use crate::text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    label: String,
    gfx: Vec<String>,
    /// Lines of `kernels GFX,GFX LABEL`, `runtime HUB` and `headers REPOSITORY`, for all that the library links.
    linked: PathBuf,
    pruned: Option<Pruned>,
    out: PathBuf,
}

/// The toolchain's runtime has these packages' kernels only for these GPUs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pruned {
    hub: String,
    gfx: Vec<String>,
    packages: Vec<String>,
}

/// Whether some GPU runs the code of both targets.
fn overlap(a: &str, b: &str) -> bool {
    let (a, b) = (processor(a), processor(b));
    let runs = |gpu: &str, target| gpu.parse::<Gfx>().is_ok_and(|gpu| gpu.runs_any([target]));
    a == b || runs(a, b) || runs(b, a)
}

impl Request {
    /// The library's targets that `others` lack, for a message.
    fn lacking(&self, others: &[&str]) -> Option<String> {
        let mut lacking = self.gfx.clone();
        lacking.retain(|target| !others.iter().any(|other| overlap(target, other)));
        (!lacking.is_empty()).then(|| lacking.join(", "))
    }

    fn problems(&self, linked: &str) -> Vec<Problem> {
        let (label, mut problems) = (&self.label, Vec::new());
        let of = |kind| {
            linked
                .lines()
                .filter_map(move |line| line.strip_prefix(kind))
        };
        if let Some(Pruned { hub, gfx, packages }) = &self.pruned
            && !packages.is_empty()
            && let Some(lacking) = self.lacking(&Vec::from_iter(gfx.iter().map(String::as_str)))
        {
            problems.push(Problem::new(
                format!(
                    "{label} is compiled for {lacking}, but @{hub} has the kernels of {} only for {}, \
                     so a program that uses both fails on {lacking}",
                    text::quoted(packages),
                    gfx.join(", ")
                ),
                format!("add {lacking} to the manifest's `gfx`, and run `bazel run @{hub}//:lock`"),
            ));
        }
        for (gfx, other) in of("kernels ").filter_map(|rest| rest.split_once(' ')) {
            let gfx = Vec::from_iter(gfx.split(','));
            problems.extend(self.lacking(&gfx).map(|lacking| {
                Problem::new(
                    format!(
                        "{label} is compiled for {lacking}, but its dependency {other} only for {}",
                        gfx.join(", ")
                    ),
                    format!("add {lacking} to the `gfx` of {other}"),
                )
            }));
        }
        let mixed = |kind| of_hubs(label, of(kind).collect());
        problems.extend(mixed("runtime ").or_else(|| mixed("headers ")));
        problems
    }
}

/// What to say of a library or a program that has the HIP of these hubs.
pub fn of_hubs(subject: &str, hubs: BTreeSet<impl Display>) -> Option<Problem> {
    (hubs.len() > 1).then(|| {
        Problem::new(
            format!(
                "{subject} mixes the HIP of {}, and a process can use only one",
                text::quoted(hubs)
            ),
            "depend on one hub: the one whose `:hip_toolchain` is registered first",
        )
    })
}

pub fn check(request: Request) -> Result<()> {
    let problems = request.problems(&text::read(&request.linked)?);
    let lines: Vec<String> = problems.iter().map(Problem::one_line).collect();
    lines.iter().for_each(report::warn);
    Ok(fs_err::write(&request.out, lines.join("\n"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_and_generic_targets_are_no_mixture() {
        assert!(overlap("gfx90a:xnack+", "gfx90a") && overlap("gfx11-generic", "gfx1100"));
        assert!(overlap("gfx942", "gfx9-4-generic") && !overlap("gfx90a", "gfx9-generic"));
    }
}
