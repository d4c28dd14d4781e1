//! The manifest's `[[wheel]]` tables.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use pep440_rs::VersionSpecifiers;
use serde::{Deserialize, Serialize};

use super::Manifest;
use super::targets::{Package, sibling};
use crate::model::{Arch, is_default};
use crate::net::Url;
use crate::report::with_hint;
use crate::wheel::tags::Python;
use crate::wheel::{github, name, version};

/// The target, in a wheel's folder of the hub, that is the wheel's file.
pub const WHEEL_TARGET: &str = "whl";

/// A `[[wheel]]` table of the manifest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WheelTable {
    pub name: String,
    /// A version, or PEP 440 specifiers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Empty asks for one wheel that runs on every Python 3.
    #[serde(default, skip_serializing_if = "is_default")]
    pub python: Vec<String>,
    /// Empty stands for the manifest's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arches: Vec<String>,
    /// The SDK version that the wheel must be built for.
    #[serde(rename = "rocm", default, skip_serializing_if = "is_default")]
    pub sdk_version: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: Option<String>,
    /// `OWNER/REPO`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub github: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub github_api_url: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Option<WheelRole>,
}

/// What a wheel has to do with the hub's runtime.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WheelRole {
    /// The wheel's native files load from the runtime.
    Uses,
    /// The wheel's libraries, headers and data are part of the runtime.
    Supplies,
}

/// A bare version means `==` that version.
pub fn specifiers(text: &str) -> Result<VersionSpecifiers> {
    let bare = !text.trim().starts_with(['=', '<', '>', '!', '~']);
    let operator = if bare { "==" } else { "" };
    version::specifiers(&format!("{operator}{text}")).ok_or_else(|| {
        with_hint(
            format!("`{text}` is neither a version nor a range of them"),
            "write `0.9.1`, `0.9.*` or `>=0.9,<0.10`",
        )
    })
}

impl WheelTable {
    pub fn pythons(&self) -> Result<Vec<Python>> {
        self.python.iter().map(|text| text.parse()).collect()
    }

    pub fn api_url(&self) -> &str {
        let url = self.github_api_url.as_deref();
        url.unwrap_or(github::DEFAULT_API_URL)
    }

    fn normalise(&mut self, arches: &[String]) -> Result<()> {
        if !name::is_project(&self.name) {
            let hint = "give the bare name, and any version under `version`";
            return Err(with_hint("that is not the name of a Python project", hint));
        }
        self.name = name::normalise(&self.name);
        // As in a rule's attributes, an empty string is a value that is not set.
        for key in [
            &mut self.version,
            &mut self.index,
            &mut self.github,
            &mut self.github_api_url,
            &mut self.tag,
        ] {
            key.take_if(|value| value.trim().is_empty());
        }
        self.version.as_deref().map(specifiers).transpose()?;

        self.python
            .sort_by_cached_key(|text| text.parse::<Python>().ok());
        self.python.dedup();
        let mut seen = BTreeSet::new();
        for python in self.pythons()? {
            ensure!(
                seen.insert(python.to_string()),
                "`python` has {python} twice"
            );
        }
        for arch in &mut self.arches {
            *arch = Arch::normalise(arch)?;
        }
        self.arches.sort();
        self.arches.dedup();
        if let Some(arch) = self.arches.iter().find(|arch| !arches.contains(arch)) {
            let known = crate::text::quoted(arches);
            bail!("`{arch}` is not among the manifest's `arches`, {known}");
        }
        match (&self.index, &self.github) {
            (Some(_), Some(_)) => Err(with_hint("it has both `index` and `github`", "keep one")),
            (None, Some(name)) => github::validate(name, self.api_url()),
            _ if self.tag.is_some() || self.github_api_url.is_some() => Err(with_hint(
                "`tag` and `github_api_url` need a repository",
                "add `github = \"OWNER/REPO\"`",
            )),
            (Some(index), None) => Url::parse_base(index).map(drop),
            (None, None) => Ok(()),
        }
    }
}

pub fn no_source() -> anyhow::Error {
    with_hint(
        "it does not say where the wheel is",
        "add `index = \"URL\"` or `github = \"OWNER/REPO\"`",
    )
}

/// A wheel is opened only by build actions, so its targets cannot depend on what is in it.
fn check_targets(table: &Package, wheel: &str) -> Result<()> {
    let excludes = table
        .filegroup
        .values()
        .any(|group| !group.exclude.is_empty());
    if excludes || table.strip_prefix.is_some() || !table.cc_library.is_empty() {
        return Err(with_hint(
            "`strip_prefix`, `cc_library` and `exclude` are only for debs",
            "use `patchelf` and `filegroup` tables with exact paths",
        ));
    }
    if let Some(taken) = table
        .names()
        .find(|name| [wheel, WHEEL_TARGET].contains(name))
    {
        bail!("the name `{taken}` is taken; rename that target");
    }
    let groups = table.filegroup.values().flat_map(|group| &group.srcs);
    for entry in groups.chain(table.patchelf.values().map(|patchelf| &patchelf.src)) {
        let usable = match sibling(entry) {
            Some(target) => table.names().any(|name| name == target),
            None => {
                !entry.contains(['*', '?'])
                    && !entry.split('/').any(|part| ["", ".", ".."].contains(&part))
            }
        };
        if !usable && !entry.is_empty() {
            return Err(with_hint(
                format!("`{entry}` is neither one file nor a target that is declared here"),
                "give the exact path at which the file is installed, such as `pkg/libx.so`",
            ));
        }
    }
    Ok(())
}

impl Manifest {
    pub fn role_of(&self, wheel: &str) -> Option<WheelRole> {
        self.wheels
            .iter()
            .find(|table| table.name == wheel)?
            .runtime
    }

    pub fn is_supplied_by(&self, wheel: &str) -> bool {
        self.role_of(wheel) == Some(WheelRole::Supplies)
    }
}

/// Checks the `[[wheel]]` tables and puts them in normal form. The arches must be normal already.
pub fn normalise(manifest: &mut Manifest) -> Result<()> {
    for wanted in &mut manifest.wheels {
        let context = format!("[[wheel]] `{}` is wrong", wanted.name);
        (wanted.normalise(&manifest.arches)).context(context)?;
        if let Some(table) = manifest.package.get(&wanted.name) {
            check_targets(table, &wanted.name)
                .with_context(|| format!("in [package.{}], which is a wheel's", wanted.name))?;
        }
    }
    manifest.wheels.sort_by(|a, b| a.name.cmp(&b.name));
    match manifest
        .wheels
        .array_windows()
        .find(|[a, b]| a.name == b.name)
    {
        Some([twice, _]) => Err(with_hint(
            format!("there are two [[wheel]] tables for `{}`", twice.name),
            "keep one, and list every Python version under `python`",
        )),
        None => Ok(()),
    }
}
