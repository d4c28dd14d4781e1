//! ROCm releases: from a number to repositories.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::compiler::CompilerPackages;
use super::release::{self, Implied, Index, Release, Selection, dotted};
use super::{Lookup, Sdk, StarterKey, ubuntu};
use crate::gpu;
use crate::model::LockedRelease;
use crate::model::manifest::{AptSource, Rocm};
use crate::report::{self, with_hint};

pub mod compiler;
mod families;
pub mod jax;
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

static FACTS: LazyLock<Facts> = LazyLock::new(|| release::facts(include_str!("../rocm.toml")));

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
    let mut numbers = release::number(text, "rocm", "7.2.2")?;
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
    rocm.gfx = rocm
        .gfx
        .iter()
        .map(|target| gpu::normalise(target))
        .collect::<Result<_>>()?;
    rocm.gfx.sort();
    rocm.gfx.dedup();
    let Some(text) = &rocm.release else {
        return release::forbid(&[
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
        Some(text) if text != NO_GRAPHICS => *text = in_url(&release::number(text, "", "7.2.1")?),
        _ => {}
    }
    Ok(())
}

/// Removes a `graphics` of the release's own series, which the lock can remember instead. Left in
/// the manifest, it would hold that repository back at the next bump.
pub fn take_ordinary_graphics(rocm: &mut Rocm) -> Option<String> {
    let series = |text: &str| Some(release::number(text, "", "").ok()?[..2].to_vec());
    let own = series(rocm.release.as_deref()?);
    rocm.graphics.take_if(|graphics| series(graphics) == own)
}

impl Sdk for Rocm {
    fn open(&self, lookup: &Lookup) -> Result<Box<dyn Release>> {
        let mut release = RocmRelease::new(self, lookup.kept)?;
        let is_own_build = |table: &AptSource| {
            table.overrides.as_deref() == Some("rocm") && !table.urls.is_empty()
        };
        if !lookup.sources.iter().any(is_own_build) {
            check_published(&dotted(&release.numbers))?;
        }
        release.find_graphics(lookup.sources, lookup.exists)?;
        Ok(Box::new(release))
    }

    fn release_key(&self) -> Value {
        let Self {
            release,
            distro,
            graphics,
            snapshot,
            gfx: _,
            compiler: _,
            simulator: _,
        } = self;
        json!([release, distro, graphics, snapshot])
    }

    /// Only TheRock has a package for each GPU target.
    fn selection_key(&self) -> Value {
        match self.release.as_deref().map(layout) {
            Some(Ok(layout)) if layout.therock => json!(self.gfx),
            _ => Value::Null,
        }
    }

    fn compiler(&self) -> &'static [CompilerPackages] {
        match self.compiler {
            true => compiler::packages(),
            false => &[],
        }
    }

    fn starter_keys(&self) -> Vec<StarterKey> {
        let release = "To move to another release, change this line and lock again.";
        let gfx = "The GPU targets to keep kernels for. Without this, all are kept.";
        let graphics = "Remove this to take the newest that is not ahead of the release.";
        let compiler = "Locks the HIP compiler too, for `hip_library`.";
        vec![
            (release, "release", json!(self.release), ""),
            (ubuntu::DISTRO_COMMENT, "distro", json!(self.distro), ""),
            (gfx, "gfx", json!(self.gfx), "[\"gfx942\"]"),
            (
                compiler,
                "compiler",
                json!(self.compiler.then_some(true)),
                "true",
            ),
            (graphics, "graphics", json!(self.graphics), ""),
            ("", "snapshot", json!(self.snapshot), ""),
        ]
    }
}

pub struct RocmRelease {
    numbers: Vec<u32>,
    layout: &'static Layout,
    distro: String,
    snapshot: String,
    gfx: Vec<String>,
    graphics: Option<String>,
}

impl RocmRelease {
    /// Takes a normalised table that has a `release`.
    pub fn new(rocm: &Rocm, kept: Option<&LockedRelease>) -> Result<Self> {
        let (numbers, layout) = parse(rocm.release.as_deref().unwrap_or_default())?;
        let kept = kept.cloned().unwrap_or_default();
        let snapshot = rocm.snapshot.clone().or(kept.snapshot);
        Ok(Self {
            numbers,
            layout,
            distro: ubuntu::codename(rocm.distro.as_deref())?,
            snapshot: ubuntu::snapshot(snapshot.as_deref().unwrap_or(ubuntu::SNAPSHOT))?,
            gfx: rocm.gfx.clone(),
            graphics: rocm.graphics.clone().or(kept.graphics),
        })
    }

    /// Settles on the newest graphics repository of the series that is not ahead of the release,
    /// since AMD does not publish one with every patch release.
    pub fn find_graphics(
        &mut self,
        tables: &[AptSource],
        exists: impl Fn(&AptSource) -> Result<bool>,
    ) -> Result<()> {
        let ([major, minor, patch], false, None) =
            (&self.numbers[..], self.layout.therock, &self.graphics)
        else {
            return Ok(());
        };
        let candidates = (0..=*patch)
            .rev()
            .take(10)
            .map(|patch| in_url(&[*major, *minor, patch]));
        let candidates: Vec<String> = candidates.collect();
        let source = |this: &Self, name: &str| {
            let implied = this
                .sources()
                .into_iter()
                .find(|implied| implied.name == name);
            let mut source = implied.map(|implied| implied.source).unwrap_or_default();
            let overrides = tables
                .iter()
                .filter(|table| table.overrides.as_deref() == Some(name));
            overrides.for_each(|table| source.apply(table));
            source
        };
        // With no such release, the error worth reading is the one about the main repository.
        if !exists(&source(self, "rocm"))? {
            return Ok(());
        }
        for candidate in &candidates {
            self.graphics = Some(candidate.clone());
            if exists(&source(self, "graphics"))? {
                if *candidate != candidates[0] {
                    report::note(format_args!(
                        "Using graphics {candidate}, as AMD has no {}",
                        candidates[0]
                    ));
                }
                return Ok(());
            }
        }
        Err(with_hint(
            format!(
                "{} has no graphics repository; tried {}",
                self.title(),
                candidates.join(", ")
            ),
            format!("set `graphics` in [rocm] to a version that exists, or to \"{NO_GRAPHICS}\""),
        ))
    }
}

impl Release for RocmRelease {
    fn title(&self) -> String {
        format!("ROCm {} for {}", dotted(&self.numbers), self.distro)
    }

    fn sources(&self) -> Vec<Implied> {
        let release = in_url(&self.numbers);
        let graphics = self.graphics.as_deref().unwrap_or(&release);
        let values = [
            ("series", &*dotted(&self.numbers[..2])),
            ("version", &dotted(&self.numbers)),
            ("release", &release),
            ("graphics", graphics),
            ("distro", &self.distro),
            ("ubuntu", ubuntu::number(&self.distro)),
        ];
        let mut sources = release::fill(&self.layout.source, &values);
        sources.retain(|implied| implied.name != "graphics" || graphics != NO_GRAPHICS);
        sources.sort_by_key(|implied| implied.name != "rocm");
        sources[0].yields_to_recorded_key = self.layout.therock;
        sources.extend(ubuntu::sources(&self.distro, &self.snapshot));
        sources
    }

    fn locked(&self) -> LockedRelease {
        LockedRelease {
            version: dotted(&self.numbers),
            graphics: self.graphics.clone(),
            snapshot: Some(self.snapshot.clone()),
        }
    }

    fn undeclared(&self, package: &str) -> Vec<String> {
        let series = dotted(&self.numbers[..2]);
        let in_series = |name: &str, series: &str| {
            therock::Name::parse(name).map_or(name.to_owned(), |name| name.in_series(series))
        };
        let needed = FACTS
            .undeclared
            .get(&in_series(package, ""))
            .into_iter()
            .flatten();
        needed.map(|name| in_series(name, &series)).collect()
    }

    fn root_for(&self, package: &str) -> Option<String> {
        if let Some(name) = therock::Name::parse(package).filter(|_| self.layout.therock) {
            let is_own = name.series == Some(&dotted(&self.numbers[..2])) && name.target.is_none();
            return is_own.then(|| name.stem.trim_end_matches("-host").into());
        }
        // Each package has twins: for installing beside other releases, for sanitizers, and for WSL.
        let is_twin = package.ends_with(&dotted(&self.numbers))
            || package.contains("-asan")
            || package.contains("4wsl");
        (!is_twin).then(|| package.into())
    }

    fn why_absent(&self, soname: &str) -> Option<&'static str> {
        let is_therocks = soname.starts_with("librocm_sysdeps_") && !self.layout.therock;
        is_therocks.then_some("only TheRock's releases, 7.13 and later, have such libraries")
    }

    fn select(&self, index: &dyn Index, selection: &mut Selection) -> Result<()> {
        if self.layout.therock {
            families::select(index, &self.numbers, &self.gfx, selection)?;
        }
        Ok(())
    }
}
