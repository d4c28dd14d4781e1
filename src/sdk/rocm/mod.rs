//! ROCm's release numbers, and how AMD publishes each run of releases.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::{table, ubuntu};
use crate::dotted::dotted;
use crate::model::manifest::{AptSource, Rocm};
use crate::report::with_hint;

#[cfg(feature = "lock")]
mod families;
pub mod jax;
#[cfg(feature = "lock")]
pub mod release;
pub mod therock;
mod wheels;

pub use wheels::built_for;

/// The value of `graphics` that leaves that repository out.
pub const NO_GRAPHICS: &str = "none";

#[derive(Deserialize)]
struct Facts {
    layout: Vec<Layout>,
    /// By package, without TheRock's series.
    undeclared: BTreeMap<String, Vec<String>>,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| table::facts(include_str!("../rocm.toml")));

/// How AMD publishes a run of releases.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    from: Vec<u32>,
    /// One repository holds every release, with a package for each GPU target.
    #[serde(default)]
    pub therock: bool,
    /// The first release that its repository has, if that is later than `from`.
    #[serde(default)]
    published_from: Vec<u32>,
    /// The packages of a new manifest.
    pub starter: Vec<String>,
    source: BTreeMap<String, AptSource>,
}

fn parse(text: &str) -> Result<(Vec<u32>, &'static Layout)> {
    let mut numbers = table::number(text, "rocm", "7.2.2")?;
    let Some(layout) = FACTS.layout.iter().rfind(|layout| layout.from <= numbers) else {
        return Err(with_hint(
            format!(
                "ROCm {text} is older than {}",
                dotted(&FACTS.layout[0].from)
            ),
            "remove `release`, and list its repositories as [[source]] tables",
        ));
    };
    // In TheRock, two numbers mean whichever patch release is newest.
    if !layout.therock {
        numbers.resize(3, 0);
    }
    Ok((numbers, layout))
}

pub fn layout(release: &str) -> Result<&'static Layout> {
    Ok(parse(release)?.1)
}

/// Refuses a release that is in none of the repositories whose layout is known.
pub fn check_published(release: &str) -> Result<()> {
    let (numbers, layout) = parse(release)?;
    if numbers >= layout.published_from {
        return Ok(());
    }
    Err(with_hint(
        format!(
            "ROCm {} cannot be locked by its number: AMD's repository for TheRock starts at {}",
            dotted(&numbers),
            dotted(&layout.published_from)
        ),
        "`release` works for 6.0 to 7.2, and for 7.13 and later; for another, remove `release` and give its repository as a [[source]]",
    ))
}

/// A version as AMD's URLs have it: `7.2` for 7.2.0.
fn in_url(numbers: &[u32]) -> String {
    match numbers {
        [major, minor, 0] => dotted(&[*major, *minor]),
        _ => dotted(numbers),
    }
}

/// Checks `[rocm]` and gives it one spelling.
pub fn normalise(rocm: &mut Rocm) -> Result<()> {
    rocm.gfx.sort();
    rocm.gfx.dedup();
    let Some(text) = &rocm.release else {
        return table::forbid(&[
            ("graphics", &rocm.graphics),
            ("snapshot", &rocm.snapshot),
            ("distro", &rocm.distro),
        ]);
    };
    let (numbers, layout) = parse(text)?;
    rocm.release = Some(dotted(&numbers));
    rocm.distro = Some(ubuntu::codename(rocm.distro.as_deref())?);
    rocm.snapshot = rocm.snapshot.as_deref().map(ubuntu::snapshot).transpose()?;
    match &mut rocm.graphics {
        Some(_) if layout.therock => {
            bail!("ROCm {} has no `graphics` repository", dotted(&numbers))
        }
        Some(text) if text != NO_GRAPHICS => *text = in_url(&table::number(text, "", "7.2.1")?),
        _ => {}
    }
    Ok(())
}
