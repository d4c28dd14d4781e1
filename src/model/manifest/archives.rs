//! The manifest's `[[archive]]` tables.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Manifest, names};
use crate::model::{Arch, is_default};
use crate::net::Url;
use crate::report::with_hint;
use crate::text;

/// A tarball or zip whose libraries, headers and data are part of the runtime.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArchiveTable {
    pub name: String,
    /// Mirrors of the file.
    pub urls: Vec<String>,
    /// Without it, the lock pins the file that it first finds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sha256: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub strip_prefix: String,
    /// Empty stands for the manifest's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arches: Vec<String>,
}

impl ArchiveTable {
    fn normalise(&mut self, arches: &[String]) -> Result<()> {
        names::check_package(&self.name)?;
        ensure!(
            !self.urls.is_empty(),
            with_hint("`urls` is empty", "give the file's URL, and any mirrors")
        );
        for url in &self.urls {
            Url::parse_setting(url)?;
        }
        if let Some(hash) = &mut self.sha256 {
            let hint = "give the 64 digits that sha256sum prints, or leave the key out and let `lock` find them";
            *hash = text::sha256(hash.trim())
                .ok_or_else(|| with_hint(format!("`{hash}` is not a SHA-256 hash"), hint))?;
        }
        self.strip_prefix = names::prefix(&self.strip_prefix)?;
        for arch in &mut self.arches {
            *arch = Arch::normalise(arch)?;
            ensure!(
                arches.contains(arch),
                "`{arch}` is not among the manifest's `arches`, {}",
                text::quoted(arches)
            );
        }
        self.arches.sort();
        self.arches.dedup();
        Ok(())
    }
}

impl Manifest {
    /// Each `[[archive]]` table with each arch that it is for.
    pub fn archives_by_arch(&self) -> impl Iterator<Item = (&ArchiveTable, &String)> {
        self.archives.iter().flat_map(|table| {
            let arches = if table.arches.is_empty() {
                &self.arches
            } else {
                &table.arches
            };
            arches.iter().map(move |arch| (table, arch))
        })
    }

    pub fn archive(&self, name: &str, arch: &str) -> Option<&ArchiveTable> {
        let found = self
            .archives_by_arch()
            .find(|(table, own)| table.name == name && *own == arch);
        found.map(|(table, _)| table)
    }
}

/// Checks the tables and puts them in normal form. The arches must be normal already.
pub fn normalise(manifest: &mut Manifest) -> Result<()> {
    for table in &mut manifest.archives {
        (table.normalise(&manifest.arches))
            .with_context(|| format!("[[archive]] `{}` is wrong", table.name))?;
    }
    manifest
        .archives
        .sort_by(|a, b| (&a.name, &a.arches).cmp(&(&b.name, &b.arches)));
    let mut seen = std::collections::BTreeSet::new();
    match manifest
        .archives_by_arch()
        .find(|(table, arch)| !seen.insert((&table.name, *arch)))
    {
        Some((table, arch)) => Err(with_hint(
            format!(
                "two [[archive]] tables are named `{}` for {arch}",
                table.name
            ),
            "rename one, or give each its own `arches`",
        )),
        None => Ok(()),
    }
}
