//! What an artifact offers to a runtime, found by streaming it once.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::layout;
use crate::archive::{self, Kind, Member};
use crate::model::contents::{Library, Program};
use crate::model::manifest::targets::is_plain_name;
use crate::model::{Contents, Rules};
use crate::path::{base_name, parent};
use crate::{elf, gpu};

/// Raise it when the code below finds something new. A change of the rules needs no such care.
const SCANNER: u32 = 2;
/// The identity of the first release's scan, which listed neither programs nor GPU targets.
pub const FIRST_SCAN: u32 = 1;

/// A number that changes whenever [`scan`] might find something else, and is above [`FIRST_SCAN`].
pub fn identity(rules: &Rules) -> u32 {
    let data: BTreeSet<&String> = rules.data.iter().flat_map(|rule| &rule.from).collect();
    let hash = Sha256::digest(serde_json::json!([SCANNER, data]).to_string());
    // Starlark reads this too, so it stays a small positive number.
    u32::from_be_bytes([1, hash[0], hash[1], hash[2]])
}

pub fn scan(archive: &Path, rules: &Rules) -> Result<Contents> {
    let contents = Contents {
        meta: true,
        ..Contents::default()
    };
    let mut scanner = Scanner { rules, contents };
    archive::visit(archive, &mut |member, stream| {
        (scanner.add(member, stream)).with_context(|| format!("cannot scan `{}`", member.path))
    })?;
    let mut contents = scanner.contents;
    contents.libraries.sort_by(|a, b| a.path.cmp(&b.path));
    contents.programs.sort_by(|a, b| a.path.cmp(&b.path));
    let sonames: BTreeSet<&String> = contents.libraries.iter().map(|lib| &lib.soname).collect();
    contents.links.retain(|name, _| !sonames.contains(name));
    Ok(contents)
}

struct Scanner<'a> {
    rules: &'a Rules,
    contents: Contents,
}

impl Scanner<'_> {
    fn add(&mut self, member: &Member, stream: &mut dyn Read) -> Result<()> {
        let (path, name) = (member.path.as_str(), base_name(&member.path));
        if member.kind == Kind::Directory || layout::is_documentation(path) {
            return Ok(());
        }
        let (contents, target) = (&mut self.contents, gpu::target_of(path));
        contents.meta = false;
        contents.per_gpu |= target.is_some();
        contents
            .headers
            .extend(layout::include_folder(path).map(str::to_owned));
        if let Some((root, _)) =
            layout::data_root(self.rules, path).filter(|_| member.kind == Kind::File)
        {
            contents.data.insert(root.to_owned());
            if let Some(target) = target {
                contents
                    .kernels
                    .entry(root.to_owned())
                    .or_default()
                    .insert(target.to_owned());
            }
        }
        let is_named_as_library = layout::is_library_name(name) && is_plain_name(name);
        let stands_for = match &member.kind {
            Kind::Symlink(target) | Kind::HardLink(target) => base_name(target),
            _ if !is_named_as_library && !member.executable => return Ok(()),
            _ => match elf::scan(stream)? {
                Some(linkage) => {
                    self.add_linked(path, linkage, is_named_as_library);
                    return Ok(());
                }
                // A linker script.
                None if name.ends_with(".so") => name,
                None => return Ok(()),
            },
        };
        if is_named_as_library && layout::is_library_folder(parent(path)) {
            self.contents
                .links
                .insert(name.to_owned(), stands_for.to_owned());
        }
        Ok(())
    }

    fn add_linked(&mut self, path: &str, linkage: elf::Linkage, is_named_as_library: bool) {
        let (name, needed) = (base_name(path), linkage.needed);
        if linkage.is_program {
            return self.contents.programs.push(Program {
                path: path.to_owned(),
                needed,
            });
        }
        // A module that a language runtime loads by path has neither a soname nor a library's name.
        let nameable = name.starts_with("lib") || layout::data_root(self.rules, path).is_some();
        let soname = linkage.soname.filter(|soname| is_plain_name(soname));
        if let Some(soname) = soname.or_else(|| nameable.then(|| name.to_owned()))
            && is_named_as_library
        {
            self.contents.libraries.push(Library {
                path: path.to_owned(),
                soname,
                needed,
            });
        }
    }
}
