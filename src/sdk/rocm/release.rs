//! A ROCm release in the lock stage: its repositories, and what to ask of them.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    FACTS, Layout, NO_GRAPHICS, check_published, families, in_url, layout, parse, therock,
};
use crate::dotted::dotted;
use crate::gpu::Gfx;
use crate::model::LockedRelease;
use crate::model::manifest::{AptSource, Rocm};
use crate::report::{self, with_hint};
use crate::sdk::release::{self, Implied, Index, Lookup, Release, Sdk, Selection, StarterKey};
use crate::sdk::{table, ubuntu};

/// Removes a `graphics` of the release's own series, which the lock can remember instead. Left in
/// the manifest, it would hold that repository back at the next bump.
pub fn take_ordinary_graphics(rocm: &mut Rocm) -> Option<String> {
    let series = |text: &str| Some(table::number(text, "", "").ok()?[..2].to_vec());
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

    fn starter_keys(&self) -> Vec<StarterKey> {
        vec![
            StarterKey {
                name: "release",
                comment: "To move to another release, change this line and lock again.",
                value: json!(self.release),
                ..StarterKey::default()
            },
            StarterKey {
                name: "distro",
                comment: ubuntu::DISTRO_COMMENT,
                value: json!(self.distro),
                ..StarterKey::default()
            },
            StarterKey {
                name: "gfx",
                comment: "The GPU targets to keep kernels for. Without this, all are kept.",
                value: json!(self.gfx),
                example: "[\"gfx942\"]",
            },
            StarterKey {
                name: "compiler",
                comment: "Locks the HIP compiler too, for `hip_library`.",
                value: json!(self.compiler.then_some(true)),
                example: "true",
            },
            StarterKey {
                name: "graphics",
                comment: "Remove this to take the newest that is not ahead of the release.",
                value: json!(self.graphics),
                ..StarterKey::default()
            },
            StarterKey {
                name: "snapshot",
                value: json!(self.snapshot),
                ..StarterKey::default()
            },
        ]
    }
}

pub struct RocmRelease {
    numbers: Vec<u32>,
    layout: &'static Layout,
    distro: String,
    snapshot: String,
    gfx: Vec<Gfx>,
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
        sources.extend(release::ubuntu_sources(&self.distro, &self.snapshot));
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
