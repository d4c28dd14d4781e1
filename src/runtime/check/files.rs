//! The loader's and the kernel's demands that concern neither names nor symbols.

use std::collections::BTreeSet;

use super::checker::Checker;
use super::requirements::Requirement;
use super::setting::Setting;
use super::verdict::{Finding, Kind};
use crate::elf::{Cpu, ThreadData};
use crate::model::ceiling::Version;
use crate::path::base_name;
use crate::runtime::host::Age;
use crate::runtime::loader::file::Escape;
use crate::runtime::loader::file::File;
use crate::runtime::loader::folders::Variant;
use crate::runtime::loader::process::{Process, Resolution, Why};
use crate::runtime::loader::tree::Id;

/// glibc keeps 1,664 bytes of each thread's fixed block for libraries that are opened later.
/// Rounding adds up to 63, depending on the program.
const STATIC_TLS_SURPLUS: u64 = 1664;
/// The alignment of that block in a program that asks for no more.
const STATIC_TLS_ALIGN: u64 = 64;
const HIGHEST_CPU_LEVEL: u32 = 4;

const CLEAR_STACK: &str = "unless its code needs one, clear the flag with `accel-repo patch --clear-execstack`, or `clear_execstack` in a `patchelf` rule";

impl Setting<'_> {
    /// Whether every host is known to have glibc 2.41 or later, whose loader differs in two ways.
    pub fn has_glibc_2_41(&self) -> bool {
        self.options.max_glibc >= Some(Version::new(&[2, 41]))
    }

    /// The kinds of machine on which the files must load.
    pub fn variants(&self) -> BTreeSet<Variant> {
        let may_be_old = self.options.max_glibc < Some(Version::new(&[2, 37]));
        let present = self.tree.folders.variants().map(|(variant, ..)| variant);
        (present.filter(|variant| may_be_old || *variant != Variant::OldLoader))
            .chain([Variant::BASELINE])
            .collect()
    }

    /// Why a library that a program could link against cannot be part of a `dlopen`.
    pub fn refusal_of_dlopen(&self, id: Id) -> Vec<Finding> {
        let file = &self.tree[id];
        let nodlopen = file.loadable.forbids_dlopen.then(|| {
            let message = "was linked with `-z nodlopen`, so `dlopen` refuses it and every library that needs it";
            Finding::new(Kind::CannotDlopen, &file.path, "nodlopen", message.to_owned())
        });
        nodlopen
            .into_iter()
            .chain(executable_stack(file).filter(|_| self.has_glibc_2_41()))
            .collect()
    }

    /// What `dlopen` asks of the host for the very library that it is given, if that is a filter (glibc's bug 16272).
    pub fn requirement_of_dlopen(&self, process: &Process, id: Id) -> Option<Requirement> {
        let file = &self.tree[id];
        let mut filtees = file.dependencies.iter().filter(|it| it.is_filtee);
        let target = filtees.find_map(|filtee| {
            if filtee.is_the_program() {
                return Some("the running program".to_owned());
            }
            let is_other_file = match process.resolve(id, &filtee.name) {
                Resolution::File(other) => self.tree[other].inode != file.inode,
                target => !target.is_missing(),
            };
            is_other_file.then(|| format!("`{}`", filtee.name))
        })?;
        let version = "GLIBC_2.32";
        let claim = format!("is a filter of {target}, so `dlopen` aborts on it until glibc 2.32");
        Some(Requirement {
            age: Age::of(version)?,
            finding: Finding::new(Kind::HostTooOld, &file.path, version, claim),
        })
    }
}

fn total_size(blocks: impl Iterator<Item = ThreadData>) -> u64 {
    let padded = |block: ThreadData| block.size.checked_next_multiple_of(block.align);
    blocks.fold(0, |total, block| {
        total.saturating_add(padded(block).unwrap_or(u64::MAX))
    })
}

fn executable_stack(file: &File) -> Option<Finding> {
    (file.loadable.needs_executable_stack && !file.is_program).then(|| {
        let message = format!("asks for an executable stack, so glibc 2.41 and later refuse to `dlopen` it; {CLEAR_STACK}");
        Finding::new(Kind::ExecutableStack, &file.path, "execstack", message)
    })
}

/// The path by which every Linux system with glibc has the loader.
fn interpreter_of(cpu: Cpu) -> &'static str {
    match cpu {
        Cpu::X86_64 => "/lib64/ld-linux-x86-64.so.2",
        Cpu::Aarch64 => "/lib/ld-linux-aarch64.so.1",
    }
}

impl Checker<'_> {
    /// What is wrong with each loaded file, however it is loaded.
    pub(super) fn check_files(&mut self) {
        let tree = self.setting.tree;
        for file in Vec::from_iter(self.needs.keys().map(|id| &tree[*id])) {
            self.check_search_path(file);
            self.check_cpu(file);
            if file.is_program {
                self.check_program(file);
            }
            self.hints
                .extend(executable_stack(file).filter(|hint| !self.findings.contains(hint)));
            let version = "GLIBC_ABI_DT_RELR";
            if let Some(age) = Age::of(version).filter(|_| file.loadable.has_packed_relocations) {
                let claim = format!(
                    "uses packed relocations, which came with glibc {}",
                    age.number
                );
                let finding = Finding::new(Kind::HostTooOld, &file.path, version, claim);
                self.requirements.insert(Requirement { age, finding });
            }
        }
    }

    fn check_search_path(&mut self, file: &File) {
        for (entry, escape) in &file.search.escapes {
            let mut optional = self.setting.options.rules.optional_host_of(file.stem());
            if optional.any(|rule| rule.folders.contains(entry)) {
                continue;
            }
            let place = match escape {
                Escape::Absolute => "a folder of the host",
                Escape::WorkingDirectory => "which depends on the working directory",
                Escape::Outside | Escape::Nowhere => "which is outside the bundle",
                Escape::HostsToken => "which is another folder on some hosts",
            };
            let finding = Finding::new(
                Kind::EscapingPath,
                &file.path,
                entry,
                format!("searches `{entry}`, {place}"),
            );
            self.report(*escape != Escape::HostsToken, finding);
        }
    }

    fn check_cpu(&mut self, file: &File) {
        let tree = self.setting.tree;
        let is_only_variant = |&(_, variant, folder): &(Variant, _, _)| {
            variant == file.folder
                && file
                    .names
                    .iter()
                    .all(|name| tree.candidate(folder, name).is_none())
        };
        let level = match tree.folders.variants().find(is_only_variant) {
            Some((Variant::Level(level), ..)) => level.max(file.loadable.cpu_level),
            _ => file.loadable.cpu_level,
        };
        if level > 1 {
            let need = format!("x86-64-v{level}");
            let message = format!("loads only on a CPU of the level {need}");
            self.report(
                level > HIGHEST_CPU_LEVEL,
                Finding::new(Kind::WrongCpu, &file.path, &need, message),
            );
        }
        if !file.loadable.fits_every_page_size {
            let message = "does not load on a kernel with 64 KiB pages; link it with `-z max-page-size=65536`";
            self.hints.insert(Finding::new(
                Kind::WrongCpu,
                &file.path,
                "64 KiB pages",
                message.to_owned(),
            ));
        }
    }

    fn check_program(&mut self, file: &File) {
        let usual = interpreter_of(file.cpu);
        if let Some(interpreter) = file
            .loadable
            .interpreter
            .as_deref()
            .filter(|path| *path != usual)
        {
            let is_in_system_folder = interpreter.trim_start_matches("/usr").starts_with("/lib");
            let is_same_loader = is_in_system_folder && base_name(interpreter) == base_name(usual);
            let is_left_to_host = self
                .setting
                .options
                .host
                .added
                .iter()
                .any(|name| name == base_name(interpreter));
            let message = format!(
                "is started by `{interpreter}`, but a host is known to have only `{usual}`"
            );
            self.report(
                !is_same_loader && !is_left_to_host,
                Finding::new(Kind::CannotStart, &file.path, interpreter, message),
            );
        }
        if !file.may_be_executed {
            let message = "is a program, but lacks the permission to be executed".to_owned();
            self.findings.insert(Finding::new(
                Kind::CannotStart,
                &file.path,
                "permission",
                message,
            ));
        }
    }

    /// `files` were opened in one process, and need their thread-local variables in the fixed block.
    pub(super) fn check_static_tls(&mut self, files: &BTreeSet<Id>) {
        let tree = self.setting.tree;
        let blocks = || {
            files
                .iter()
                .filter_map(|id| Some((&tree[*id], tree[*id].loadable.thread_data?)))
        };
        let total = total_size(blocks().map(|(_, block)| block));
        let (file, is_certain, fault) = match (
            blocks().find(|(_, block)| block.align > STATIC_TLS_ALIGN),
            blocks().max_by_key(|(_, block)| block.size),
        ) {
            (Some((file, block)), _) => (
                file,
                true,
                format!(
                    "aligned to {} bytes, and `dlopen` offers {STATIC_TLS_ALIGN}",
                    block.align
                ),
            ),
            // The program may have opened other such libraries before.
            (None, Some((file, block))) if total > STATIC_TLS_SURPLUS / 2 => {
                let others = if total > total_size([block].into_iter()) {
                    format!(" ({total} with the libraries that load with it)")
                } else {
                    String::new()
                };
                let fault = format!(
                    "of {} bytes{others}, and `dlopen` has about {STATIC_TLS_SURPLUS} for a whole process",
                    block.size
                );
                (file, total > STATIC_TLS_SURPLUS + STATIC_TLS_ALIGN, fault)
            }
            _ => return,
        };
        let message = format!(
            "needs static thread-local storage {fault}; compile it without `-ftls-model=initial-exec`"
        );
        self.report(
            is_certain,
            Finding::new(Kind::CannotDlopen, &file.path, "static TLS", message),
        );
    }

    /// Reports the files that the host's libraries get in place of their own dependencies.
    pub(super) fn check_system_needs(&mut self, process: &Process) {
        let Setting { tree, system, .. } = self.setting;
        for (user, needs) in &process.system_needs {
            for (name, target) in needs {
                if let Resolution::Missing(Why::Unloadable(path)) = target {
                    let user = system.libraries[*user].soname;
                    let message = format!(
                        "is not a loadable library, and the host's `{user}` would take it for `{name}`"
                    );
                    (self.findings).insert(Finding::new(Kind::Unreadable, path, name, message));
                }
                let (Some(id), Some(replaced)) = (target.file(), system.library(name)) else {
                    continue;
                };
                let is_expected = |version: &[u8]| {
                    system.libraries[replaced]
                        .versions
                        .iter()
                        .any(|known| known.as_bytes() == version)
                };
                let is_usable = tree[id].loadable.defined_versions().any(is_expected);
                let fault = if is_usable {
                    "may be older than that one needs"
                } else {
                    "has none of that library's versions"
                };
                let message = format!(
                    "stands in for `{name}` for the host's `{}` too, and {fault}",
                    system.libraries[*user].soname
                );
                self.report(
                    !is_usable,
                    Finding::new(Kind::MissingVersion, &tree[id].path, name, message),
                );
            }
        }
    }
}
