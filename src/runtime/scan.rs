//! What an artifact offers to a runtime, found by streaming it once.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::layout;
use super::mentions::{self, Watched};
use crate::archive::{self, Kind, Member};
use crate::elf::{Class, Cpu};
use crate::model::contents::Soname;
use crate::model::contents::{Demands, Library, Program, Variant, stem};
use crate::model::manifest::targets::is_plain_name;
use crate::model::{Contents, Rules};
use crate::path::{base_name, join, parent, simplify};
use crate::{elf, gpu};

/// Raise it when the code below finds something new. A change of the rules needs no such care.
const SCANNER: u32 = 6;
/// A file with more names than this is not listing what it opens.
const MOST_NAMES: usize = 10_000;

/// A number that changes whenever [`scan`] might find something else. It is above 1, the first release's.
pub fn identity(rules: &Rules) -> u32 {
    let data: BTreeSet<&String> = rules.data.iter().flat_map(|rule| &rule.from).collect();
    let hash = Sha256::digest(serde_json::json!([SCANNER, data]).to_string());
    // Starlark reads this too, so it stays a small positive number.
    u32::from_be_bytes([1, hash[0], hash[1], hash[2]])
}

pub fn scan(archive: &Path, rules: &Rules) -> Result<Contents> {
    let mut scanner = Scanner {
        rules,
        contents: Contents::default(),
        links: BTreeMap::new(),
        executables: BTreeSet::new(),
    };
    scanner.contents.meta = true;
    archive::visit(archive, &mut |member, stream| {
        (scanner.add(member, stream)).with_context(|| format!("cannot scan `{}`", member.path))
    })?;
    Ok(scanner.finish())
}

struct Scanner<'a> {
    rules: &'a Rules,
    /// Until [`Scanner::finish`], every library has a `variant`, and its `opens` holds every stem that it mentions.
    contents: Contents,
    /// Each link's path, with the path that it leads to.
    links: BTreeMap<String, String>,
    executables: BTreeSet<String>,
}

/// What a file's bytes show it to be.
enum Format {
    Dynamic(elf::Linkage, Demands, BTreeSet<Soname>),
    /// ELF for a supported CPU with no dynamic section to be found: a static program, or a cut file.
    Unlinked,
    /// A linker script, a static archive, or ELF for something else.
    ForOtherTools,
    Unknown,
}

fn read_format(stream: &mut dyn Read) -> Result<Format> {
    let mut start = Vec::new();
    stream.take(Class::START).read_to_end(&mut start)?;
    match Class::of(&start) {
        Class::Linked(_) => {}
        Class::Damaged(_) | Class::Script | Class::Unknown => return Ok(Format::Unknown),
        Class::OtherElf(_) | Class::LinkerScript | Class::StaticArchive => {
            return Ok(Format::ForOtherTools);
        }
    }
    let (mut stems, mut glibc_minor) = (BTreeSet::new(), 0);
    let mut watched = Watched::new(start.as_slice().chain(stream), |bytes: &[u8]| {
        let names = mentions::library_names(bytes).take(MOST_NAMES.saturating_sub(stems.len()));
        stems.extend(names.map(|mention| stem(mention.name).into()));
        glibc_minor = glibc_minor.max(mentions::glibc_minor(bytes));
    });
    let mut sniffer = gpu::Sniffer::new(&mut watched);
    let Some(linkage) = elf::scan(&mut sniffer)? else {
        return Ok(Format::Unlinked);
    };
    let gpus = sniffer.finish()?;
    Ok(Format::Dynamic(
        linkage,
        Demands { gpus, glibc_minor },
        stems,
    ))
}

impl Scanner<'_> {
    fn add(&mut self, member: &Member, stream: &mut dyn Read) -> Result<()> {
        let path = member.path.as_str();
        if member.kind == Kind::Directory || layout::is_documentation(path) {
            return Ok(());
        }
        self.contents.meta = false;
        self.contents.per_gpu |= gpu::target_of(path).is_some();
        self.contents
            .headers
            .extend(layout::include_folder(path).map(str::to_owned));
        let target = match &member.kind {
            Kind::Symlink(target) if !target.starts_with('/') => {
                simplify(&join(parent(path), target))
            }
            Kind::Symlink(target) | Kind::HardLink(target) => simplify(target),
            _ => return self.add_file(member, stream),
        };
        self.add_library_link(path, base_name(&target));
        self.links.insert(path.to_owned(), target);
        Ok(())
    }

    fn add_library_link(&mut self, path: &str, stands_for: &str) {
        let name = base_name(path);
        if layout::is_library_name(name)
            && is_plain_name(name)
            && layout::is_library_folder(parent(path))
        {
            self.contents
                .links
                .insert(name.to_owned(), stands_for.to_owned());
        }
    }

    fn add_file(&mut self, member: &Member, stream: &mut dyn Read) -> Result<()> {
        let (path, name) = (member.path.clone(), base_name(&member.path));
        let data = layout::data_root(self.rules, &member.path).map(|(root, _)| root.to_owned());
        if let Some(root) = &data {
            for target in gpu::targets_of(&path) {
                let of_root = self.contents.kernels.entry(root.clone()).or_default();
                of_root.insert(target.to_owned());
            }
        }
        self.contents.data.extend(data.clone());
        let is_named_as_library = layout::is_library_name(name) && is_plain_name(name);
        if member.executable && !is_named_as_library {
            self.executables.insert(path.clone());
        } else if !is_named_as_library {
            return Ok(());
        }
        match read_format(stream)? {
            Format::Dynamic(linkage, demands, _) if linkage.is_program => {
                self.contents.programs.push(Program {
                    path,
                    needed: linkage.needed,
                    demands,
                });
            }
            Format::Dynamic(linkage, demands, stems) if is_named_as_library => {
                // A module that a language runtime loads by path has neither a soname nor a library's name.
                let fallback = (name.starts_with("lib") || data.is_some()).then(|| name.to_owned());
                if let Some(soname) = linkage
                    .soname
                    .filter(|soname| is_plain_name(soname))
                    .or(fallback)
                {
                    let (needed, opens) = (linkage.needed, Vec::from_iter(stems));
                    self.contents.libraries.push(Library {
                        path,
                        soname: Soname(soname),
                        needed,
                        opens,
                        demands,
                        variant: Cpu::from_machine(linkage.machine).map(|cpu| Variant {
                            cpu: cpu.name().to_owned(),
                            named_in: None,
                        }),
                    });
                }
            }
            Format::ForOtherTools if name.ends_with(".so") => self.add_library_link(&path, name),
            Format::Unlinked if !is_named_as_library => self.contents.programs.push(Program {
                path,
                ..Program::default()
            }),
            Format::Unlinked | Format::Unknown
                if layout::is_exact_library_name(name) && !layout::is_special_build(&path) =>
            {
                self.contents.damaged.insert(path);
            }
            _ => {}
        }
        Ok(())
    }

    /// A path, and each that its links lead to. Linux follows at most 40.
    fn chain<'s>(&'s self, path: &'s String) -> impl Iterator<Item = &'s String> {
        std::iter::successors(Some(path), |path| self.links.get(*path)).take(40)
    }

    /// Says where the soname leads to each file that shares it with another.
    fn tell_variants_apart(&self, libraries: &mut [Library]) {
        let mut counts: BTreeMap<Soname, usize> = BTreeMap::new();
        let mut names: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
        for library in libraries.iter() {
            *counts.entry(library.soname.clone()).or_default() += 1;
        }
        for link in self.links.keys() {
            names
                .entry(self.chain(link).last().unwrap_or(link))
                .or_default()
                .push(link);
        }
        for Library {
            path,
            soname,
            variant,
            ..
        } in libraries
        {
            variant.take_if(|_| counts[soname] == 1);
            let Some(variant) = variant else { continue };
            let names = names
                .get(path)
                .into_iter()
                .flatten()
                .copied()
                .chain([&*path]);
            let named = names.filter(|name| base_name(name) == soname.as_str());
            let best = named.min_by_key(|name| !layout::is_library_folder(parent(name)));
            variant.named_in = best.map(|name| parent(name).to_owned());
        }
    }

    /// The highest folder decides: `bin/x` is the package's interface, rather than `lib/y/bin/x`.
    fn add_commands(&self, contents: &mut Contents) {
        let mut claims: BTreeMap<&str, BTreeSet<(usize, &String)>> = BTreeMap::new();
        for path in self.links.keys().chain(&self.executables) {
            if layout::is_command_folder(parent(path))
                && is_plain_name(base_name(path))
                && let Some(file) = self.chain(path).find(|it| self.executables.contains(*it))
            {
                let claim = (path.matches('/').count(), file);
                claims.entry(base_name(path)).or_default().insert(claim);
            }
        }
        for (name, mut claims) in claims {
            let Some((depth, file)) = claims.pop_first() else {
                continue;
            };
            contents.commands.insert(name.to_owned(), file.clone());
            for (_, file) in claims.into_iter().filter(|claim| claim.0 == depth) {
                let tied = contents.tied_commands.entry(name.to_owned()).or_default();
                tied.insert(file.clone());
            }
        }
    }

    fn finish(mut self) -> Contents {
        let mut contents = std::mem::take(&mut self.contents);
        self.tell_variants_apart(&mut contents.libraries);
        contents.libraries.sort_by(|a, b| a.path.cmp(&b.path));
        contents.programs.sort_by(|a, b| a.path.cmp(&b.path));
        let sonames: BTreeSet<Soname> = contents
            .libraries
            .iter()
            .map(|library| library.soname.clone())
            .collect();
        contents
            .links
            .retain(|name, _| !sonames.contains(name.as_str()));
        let by_stem: BTreeMap<&str, &Soname> = sonames
            .iter()
            .map(|soname| (stem(soname), soname))
            .collect();
        for Library {
            opens,
            soname,
            needed,
            ..
        } in &mut contents.libraries
        {
            opens.retain(|opened| {
                **opened != stem(soname) && needed.iter().all(|linked| stem(linked) != **opened)
            });
            *opens = opens
                .iter()
                .filter_map(|opened| by_stem.get(opened.as_str()).copied().cloned())
                .collect();
        }
        self.add_commands(&mut contents);
        contents
    }
}
