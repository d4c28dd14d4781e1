//! What a package offers to a bundle, found by streaming it once.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::layout;
use crate::archive::{self, Kind, Member};
use crate::elf;
use crate::manifest::targets::{is_default, is_plain_name};
use crate::text::base_name;
use crate::vendor::gfx;

/// Part of the key of a cached scan. Raise it when [`scan`] finds something new.
pub const SCAN_VERSION: u32 = 1;

/// Paths are the archive's own, before any prefix is stripped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: Vec<Library>,
    /// Other names in its library folders, each with the name it stands for, which may be another
    /// package's. A linker script stands for itself.
    #[serde(skip_serializing_if = "is_default")]
    pub links: BTreeMap<String, String>,
    /// Its `include` folders.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeSet<String>,
    /// The folders and files that a vendor's libraries read.
    #[serde(skip_serializing_if = "is_default")]
    pub data: BTreeSet<String>,
    /// Some of its files are for one GPU target.
    #[serde(skip_serializing_if = "is_default")]
    pub per_gpu: bool,
    /// It holds only documentation, so it stands for what it depends on.
    #[serde(skip_serializing_if = "is_default")]
    pub meta: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Library {
    /// The regular file.
    pub path: String,
    /// DT_SONAME, else the file's name.
    pub soname: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needed: Vec<String>,
}

/// Scans a deb or a wheel.
pub fn scan(archive: &Path) -> Result<Contents> {
    let mut contents = Contents {
        meta: true,
        ..Contents::default()
    };
    archive::visit(archive, &mut |member, stream| {
        contents
            .add(member, stream)
            .with_context(|| format!("cannot scan `{}`", member.path))
    })?;
    contents.libraries.sort_by(|a, b| a.path.cmp(&b.path));
    let sonames: BTreeSet<&String> = contents.libraries.iter().map(|lib| &lib.soname).collect();
    contents.links.retain(|name, _| !sonames.contains(name));
    Ok(contents)
}

impl Contents {
    /// Whether stripping a prefix would drop all its libraries, headers and data, of which it has some.
    pub fn lie_outside(&self, prefix: &str) -> bool {
        let libraries = self.libraries.iter().map(|library| &library.path);
        let mut paths = libraries.chain(&self.headers).chain(&self.data).peekable();
        paths.peek().is_some() && paths.all(|path| layout::below(path, prefix).is_none())
    }

    fn add(&mut self, member: &Member, stream: &mut dyn Read) -> Result<()> {
        let (path, name) = (member.path.as_str(), base_name(&member.path));
        if member.kind == Kind::Directory || layout::is_paperwork(path) {
            return Ok(());
        }
        self.meta = false;
        self.per_gpu |= gfx::target_of(path).is_some();
        self.headers
            .extend(layout::include_folder(path).map(str::to_owned));
        if member.kind == Kind::File {
            self.data
                .extend(layout::data_root(path).map(|(root, _)| root.to_owned()));
        }
        if !layout::is_library_name(name) || !is_plain_name(name) {
            return Ok(());
        }
        let stands_for = match &member.kind {
            Kind::Symlink(target) | Kind::HardLink(target) => base_name(target),
            _ => match elf::scan(stream)? {
                Some(linkage) => {
                    self.add_library(path, linkage);
                    return Ok(());
                }
                None if name.ends_with(".so") => name,
                None => return Ok(()),
            },
        };
        if layout::is_library_folder(layout::parent(path)) {
            self.links.insert(name.to_owned(), stands_for.to_owned());
        }
        Ok(())
    }

    fn add_library(&mut self, path: &str, linkage: elf::Linkage) {
        // A module that a language runtime loads by path has neither a soname nor a library's name.
        let name = base_name(path);
        let nameable = name.starts_with("lib") || layout::data_root(path).is_some();
        let soname = linkage.soname.filter(|soname| is_plain_name(soname));
        if let Some(soname) = soname.or_else(|| nameable.then(|| name.to_owned()))
            && !linkage.is_program
        {
            self.libraries.push(Library {
                path: path.to_owned(),
                soname,
                needed: linkage.needed,
            });
        }
    }
}
