//! The BUILD file of one package's repository: every target that needs its list of files.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Reply;
use super::listing::Listing;
use crate::bazel::build_file::{BuildFile, Target, Value};
use crate::gpu::Gfx;
use crate::model::Rules;
use crate::model::manifest::targets::{self, CcLibrary, DEFAULT_TARGETS, Filegroup, sibling};
use crate::path::{base_name, parent};
use crate::report::with_hint;
use crate::runtime::layout;
use crate::sdk;
use crate::text::quoted;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    package: String,
    cc_library_bzl: String,
    /// The manifest's table, in a hub's package. Absent in a repository that users name themselves.
    declared: Option<targets::Package>,
    /// The manifest's `[runtime]`, of which only the data rules are sent.
    #[serde(default)]
    runtime: targets::Runtime,
    /// The GPUs that the package was unpacked for.
    #[serde(default)]
    gfx: Vec<Gfx>,
}

/// The target that holds the files of a declared target. The hub gives it its public name.
pub fn declared_target(name: &str) -> String {
    format!("_declared/{name}")
}

/// The target that holds the data for one place in the runtime.
pub fn data_target(to: &str) -> String {
    format!("_data/{to}")
}

/// The target that holds the dynamically linked programs among that data.
pub fn data_programs_target(to: &str) -> String {
    format!("_data_programs/{to}")
}

/// The target that holds the files that one GPU uses, and not every GPU does.
pub fn gpu_target(gpu: Gfx) -> String {
    format!("_gpu/{}", gpu.name())
}

/// The target behind one of [`DEFAULT_TARGETS`], under a name that no file of a package has.
pub fn default_target(name: &str) -> String {
    format!("_default/{name}")
}

/// The default target that holds the files of `headers`.
pub const HEADER_FILES: &str = "header_files";

fn labels<'a>(files: impl IntoIterator<Item = &'a str>) -> Value {
    let unique: BTreeSet<&str> = files.into_iter().collect();
    Value::list(unique.into_iter().map(|file| format!(":{file}")))
}

fn filegroup<'a>(name: &str, files: impl IntoIterator<Item = &'a str>) -> Target {
    Target::native("filegroup", name).attr("srcs", labels(files))
}

/// Old locks: the first scan listed no programs.
fn is_linked_program(path: &str) -> Result<bool> {
    let is_executable = std::fs::metadata(path)?.permissions().mode() & 0o100 != 0;
    Ok(is_executable && crate::elf::scan_file(path.as_ref())?.is_some_and(|file| file.is_program))
}

struct Writer<'a> {
    request: &'a Request,
    listing: &'a Listing,
    rules: &'a Rules,
    build: BuildFile,
}

impl<'a> Writer<'a> {
    fn files(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.listing.files.iter().map(String::as_str)
    }

    fn add_defaults(&mut self) {
        self.build.push(Target::exports_files(
            self.files().map(str::to_owned).collect(),
        ));
        self.build
            .push(filegroup(&default_target("files"), self.files()));
        let libraries = self.files().filter(|file| {
            layout::is_library_name(base_name(file)) && layout::is_library_folder(parent(file))
        });
        self.build
            .push(filegroup(&default_target("libs"), libraries));

        let is_header = |file: &&str| layout::search_folders(file).next().is_some();
        let headers: Vec<&str> = self.files().filter(is_header).collect();
        let includes: BTreeSet<&str> = headers
            .iter()
            .flat_map(|h| layout::search_folders(h))
            .collect();
        let defines = self.rules.define.iter();
        let defines = defines.filter(|define| headers.iter().any(|h| h.ends_with(&define.header)));
        let target = self
            .header_library(&default_target("headers"))
            .attr("defines", Value::list(defines.map(|define| &define.name)))
            // Bazel expands Make variables in this attribute.
            .attr(
                "includes",
                Value::list(includes.iter().map(|at| at.replace('$', "$$"))),
            )
            .attr("hdrs", vec![format!(":{}", default_target(HEADER_FILES))]);
        self.build.push(target);
        self.build
            .push(filegroup(&default_target(HEADER_FILES), headers));
    }

    fn add_public_names(&mut self) {
        let own_name = (self.request.package.as_str(), "files");
        let names = BTreeMap::from_iter(
            [own_name]
                .into_iter()
                .chain(DEFAULT_TARGETS.map(|n| (n, n))),
        );
        for (name, actual) in names {
            if !self.listing.files.contains(name) {
                let actual = format!(":{}", default_target(actual));
                self.build
                    .push(Target::native("alias", name).attr("actual", actual));
            }
        }
    }

    /// Every rule gets a target, since pruning can empty a folder that the lock names.
    fn add_data(&mut self) -> Result<()> {
        let mut data: BTreeMap<&str, Vec<&str>> = self
            .rules
            .data
            .iter()
            .map(|rule| (rule.to.as_str(), Vec::new()))
            .collect();
        for file in self.files() {
            if let Some((_, rule)) = layout::data_root(self.rules, file) {
                data.entry(&rule.to).or_default().push(file);
            }
        }
        for (to, files) in data {
            let mut programs = Vec::new();
            for file in &files {
                programs.extend(
                    is_linked_program(file)
                        .with_context(|| format!("cannot read {file}"))?
                        .then_some(*file),
                );
            }
            self.build
                .push(filegroup(&data_programs_target(to), programs));
            self.build.push(filegroup(&data_target(to), files));
        }
        for &gpu in &self.request.gfx {
            let files = self.files().filter(|file| gpu.owns(file));
            self.build.push(filegroup(&gpu_target(gpu), files));
        }
        Ok(())
    }

    fn find_all(&self, patterns: &[String]) -> Result<Vec<&'a str>> {
        let paths = patterns.iter().filter(|entry| sibling(entry).is_none());
        Ok(paths
            .map(|path| self.listing.find(path))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    fn filegroup(&self, name: &str, group: &Filegroup) -> Result<Target> {
        let mut files = BTreeSet::from_iter(self.find_all(&group.srcs)?);
        for pattern in &group.exclude {
            for file in self.listing.search(pattern)? {
                files.remove(file);
            }
        }
        Ok(filegroup(name, files))
    }

    /// Newer rules_cc passes `includes` as `-I` without this feature, so a vendor's headers would
    /// warn in every user's build.
    fn header_library(&self, name: &str) -> Target {
        Target::loaded(&self.request.cc_library_bzl, "cc_library", name)
            .attr("features", Value::list(["system_include_paths"]))
    }

    fn cc_library(&self, name: &str, library: &CcLibrary) -> Result<Target> {
        Ok(self
            .header_library(name)
            .attr("hdrs", labels(self.find_all(&library.hdrs)?))
            .attr("defines", library.defines.clone())
            .attr("includes", library.includes.clone()))
    }

    fn patchelf_source(&self, name: &str, src: &String) -> Result<Target> {
        let files = self.find_all(std::slice::from_ref(src))?;
        if files.len() > 1 {
            let message = format!("`{src}` matches {}", quoted(&files));
            return Err(with_hint(message, "`src` must name one file"));
        }
        Ok(filegroup(name, files))
    }

    /// Warnings for the values whose matching nothing is no error.
    fn unmatched_values(&self, declared: &targets::Package) -> Result<Vec<String>> {
        let mut unmatched = Vec::new();
        for pattern in declared.filegroup.values().flat_map(|group| &group.exclude) {
            unmatched.extend(
                self.listing
                    .search(pattern)?
                    .is_empty()
                    .then_some(("exclude", pattern)),
            );
        }
        let folders = declared
            .cc_library
            .values()
            .flat_map(|library| &library.includes);
        unmatched.extend(
            folders
                .filter(|folder| !Path::new(".").join(folder).is_dir())
                .map(|folder| ("includes", folder)),
        );
        let package = &self.request.package;
        let warning = |(key, value)| {
            format!("`{value}` in `{key}` of [package.{package}] matches nothing in the package")
        };
        Ok(unmatched.into_iter().map(warning).collect())
    }

    fn add_declared(&mut self, declared: &targets::Package) -> Result<()> {
        for name in declared.names() {
            let private = declared_target(name);
            let target = if let Some(group) = declared.filegroup.get(name) {
                self.filegroup(&private, group)
            } else if let Some(library) = declared.cc_library.get(name) {
                self.cc_library(&private, library)
            } else {
                self.patchelf_source(&private, &declared.patchelf[name].src)
            };
            let package = &self.request.package;
            let context = || format!("cannot declare the target `{name}` of `[package.{package}]`");
            self.build.push(target.with_context(context)?);
        }
        Ok(())
    }
}

pub fn answer(request: Request) -> Result<Reply> {
    let listing = Listing::of_repository()?;
    let mut writer = Writer {
        request: &request,
        listing: &listing,
        rules: &sdk::rules(&request.runtime),
        build: BuildFile::default(),
    };
    let mut reply = Reply::default();
    writer.add_defaults();
    match &request.declared {
        Some(declared) => {
            writer.add_data()?;
            writer.add_declared(declared)?;
            reply.warnings = writer.unmatched_values(declared)?;
        }
        None => writer.add_public_names(),
    }
    writer.build.write(Path::new("."))?;
    Ok(reply)
}
