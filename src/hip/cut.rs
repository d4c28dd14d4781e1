//! Takes the compiler out of its packages. Whoever packaged it, the result is:
//!
//! ```text
//! bin/clang          a script that starts the program with the packages' own loader
//! libexec/clang      the program; it is in bin/ instead where there is no such loader
//! lib/               the libraries that the programs need
//! glibc/             the loader and the C library
//! resource/include/  clang's own headers
//! amdgcn/bitcode/    the device libraries
//! ```

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;

use super::HEADERS;
use super::facts::Facts;
use super::sources::{
    CompilerSources, DOWNLOADS, NEW_DRIVERS_PROGRAMS, PROGRAMS, PackageToCut, is_llvm, is_loader,
    program_at,
};
use crate::file::same_bytes;
use crate::model::contents::stem;
use crate::parallel;
use crate::path::{base_name, below, lineage, parent};
use crate::report::with_hint;
use crate::runtime::host::loader_takes_argv0;
use crate::{archive, elf, text};

pub const DRIVER: &str = "bin/clang";
pub const RESOURCES: &str = "resource";
pub const BITCODE: &str = "amdgcn/bitcode";

/// glibc's libraries work only with their own loader, so no search path of a file leads to them.
const GLIBC: [&str; 6] = ["libc", "libdl", "libm", "libpthread", "librt", "libutil"];

/// What a file of one of the compiler's packages is to the compiler.
enum Piece<'a> {
    Program(&'static str),
    /// A header of that version of clang, with its path among them.
    Header {
        version: &'a str,
        path: &'a str,
    },
    Bitcode(&'a str),
    HipVersion,
}

fn piece(path: &str) -> Option<Piece<'_>> {
    if let Some(program) = program_at(path) {
        return Some(Piece::Program(program));
    }
    if parent(path).ends_with(BITCODE) {
        return Some(Piece::Bitcode(base_name(path)));
    }
    if parent(path).ends_with(HEADERS) && base_name(path) == "hip_version.h" {
        return Some(Piece::HipVersion);
    }
    let llvm = lineage(path).find(|folder| is_llvm(folder))?;
    let (version, rest) = below("lib/clang", below(llvm, path)?)?.split_once('/')?;
    let path = rest.strip_prefix("include/")?;
    Some(Piece::Header { version, path })
}

/// The unpacked files, by what they are.
#[derive(Default)]
struct Found {
    programs: BTreeMap<String, PathBuf>,
    libraries: BTreeMap<String, PathBuf>,
    /// By their paths in the result.
    data: BTreeMap<String, PathBuf>,
    clang_version: Option<String>,
    hip_version_header: Option<PathBuf>,
}

fn folder_of(source: &PackageToCut) -> PathBuf {
    format!("{}.d", source.archive).into()
}

fn unpack(source: &PackageToCut) -> Result<Vec<archive::Member>> {
    let is_wanted = |path: &str| {
        source.libraries.iter().any(|(_, library)| library == path)
            || (source.is_part && piece(path).is_some())
    };
    let options = archive::Options {
        keep: Some(&is_wanted),
        ..archive::Options::default()
    };
    Ok(archive::unpack(Path::new(&source.archive), &folder_of(source), &options)?.members)
}

/// Refuses a file that differs from another with the same claim.
fn settle(known: &Path, file: &Path) -> Result<()> {
    let shown = |file: &Path| {
        file.strip_prefix(DOWNLOADS)
            .unwrap_or(file)
            .display()
            .to_string()
    };
    ensure!(
        known == file || same_bytes(known, file)?,
        with_hint(
            format!(
                "the compiler could take either of two files:\n  {}\n  {}",
                shown(known),
                shown(file)
            ),
            "put one of the packages in `exclude`, and lock again",
        )
    );
    Ok(())
}

fn claim(files: &mut BTreeMap<String, PathBuf>, name: &str, file: PathBuf) -> Result<()> {
    settle(files.entry(name.to_owned()).or_insert(file.clone()), &file)
}

impl Found {
    fn add(&mut self, source: &PackageToCut, members: &[archive::Member]) -> Result<()> {
        let folder = folder_of(source);
        for (name, path) in &source.libraries {
            claim(&mut self.libraries, name, folder.join(path))?;
        }
        for member in members.iter().filter(|_| source.is_part) {
            let file = folder.join(&member.path);
            match piece(&member.path).filter(|_| file.is_file()) {
                Some(Piece::Program(name)) => claim(&mut self.programs, name, file)?,
                Some(Piece::Header { version, path }) => {
                    self.clang_version = Some(version.to_owned());
                    claim(&mut self.data, &format!("{RESOURCES}/include/{path}"), file)?;
                }
                Some(Piece::Bitcode(name)) => {
                    claim(&mut self.data, &format!("{BITCODE}/{name}"), file)?
                }
                Some(Piece::HipVersion) => {
                    settle(self.hip_version_header.get_or_insert(file.clone()), &file)?
                }
                None => {}
            }
        }
        Ok(())
    }

    /// The loader's name, if it can start a program under another name, as it can from glibc 2.33.
    fn usable_loader(&self) -> Result<Option<&str>> {
        let Some((name, file)) = self.libraries.iter().find(|(name, _)| is_loader(name)) else {
            return Ok(None);
        };
        Ok(loader_takes_argv0(file)?.then_some(name.as_str()))
    }
}

fn absent(what: &str) -> anyhow::Error {
    with_hint(
        format!("the locked packages have no {what}"),
        "if the manifest's `exclude` names a package of the compiler, take it out and lock again",
    )
}

fn link(file: &Path, to: &str) -> Result<()> {
    crate::file::make_parent(to)?;
    let file = fs::canonicalize(file)?;
    Ok(fs::hard_link(&file, to).or_else(|_| fs::copy(&file, to).map(drop))?)
}

fn copy_with_rpath(file: &Path, to: &str) -> Result<()> {
    crate::file::make_parent(to)?;
    let edits = elf::Edits {
        set_rpath: Some(elf::origin::entry(to, "lib")),
        ..elf::Edits::default()
    };
    elf::patch(file, Path::new(to), &edits).map(drop)
}

/// clang looks for its helpers, itself among them, beside the name that it was started under. So
/// they too run with this loader, on a host whose own glibc is too old for them.
fn write_launcher(program: &str, loader: &str) -> Result<()> {
    let path = format!("bin/{program}");
    let script = format!(
        "#!/bin/sh\n\
         root=${{0%/*}}/..\n\
         exec \"$root/glibc/{loader}\" --library-path \"$root/lib:$root/glibc\" --argv0 \"$0\" \
         \"$root/libexec/{program}\" \"$@\"\n"
    );
    crate::file::write_output(&path, script)?;
    Ok(fs::set_permissions(&path, Permissions::from_mode(0o755))?)
}

/// Works in the current folder, which has the plan's downloads, and removes those.
pub fn cut(plan: &CompilerSources) -> Result<Facts> {
    let mut found = Found::default();
    // Each package is one xz stream, which one core must decode, so they are unpacked side by side.
    let unpacked = parallel::map_on(plan.sources.len(), &plan.sources, unpack);
    for (source, members) in plan.sources.iter().zip(unpacked) {
        found.add(source, &members?)?;
    }
    let clang_version = (found.clang_version.as_ref()).ok_or_else(|| absent("headers of clang"))?;
    let hip_header = (found.hip_version_header.as_ref()).ok_or_else(|| absent("HIP headers"))?;
    if !found.data.contains_key(&format!("{BITCODE}/ockl.bc")) {
        return Err(absent("device libraries (`ockl.bc`)"));
    }
    let loader = found.usable_loader()?;
    let mut linked = Vec::new();
    let optional = (NEW_DRIVERS_PROGRAMS.into_iter()).filter(|it| found.programs.contains_key(*it));
    for program in PROGRAMS.into_iter().chain(optional) {
        let file = (found.programs.get(program)).ok_or_else(|| absent(&format!("`{program}`")))?;
        let folder = if loader.is_some() { "libexec" } else { "bin" };
        copy_with_rpath(file, &format!("{folder}/{program}"))?;
        loader.map_or(Ok(()), |loader| write_launcher(program, loader))?;
        linked.extend((program == "clang").then_some(file));
    }
    for (name, file) in &found.libraries {
        if !is_loader(name) && !GLIBC.contains(&stem(name)) {
            copy_with_rpath(file, &format!("lib/{name}"))?;
            linked.extend(name.starts_with("libLLVM").then_some(file));
        } else if loader.is_some() {
            link(file, &format!("glibc/{name}"))?;
        }
    }
    for (path, file) in &found.data {
        link(file, path)?;
    }
    let bitcode = found.data.keys().filter_map(|path| below(BITCODE, path));
    let facts = Facts::new(clang_version, &text::read(hip_header)?, bitcode, &linked)?;
    fs::remove_dir_all(DOWNLOADS)?;
    Ok(facts)
}
