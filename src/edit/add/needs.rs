//! What some files need, and which of that a set of packages does not supply.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::archive::{self, Kind};
use crate::elf::{self, Cpu, Linkage};
use crate::file::{BrokenLinks, files_under};
use crate::graph;
use crate::model::contents::{Library, stem, unversioned};
use crate::model::{Artifact, Lock, Rules};
use crate::path::base_name;
use crate::report::{Problem, with_hint};
use crate::runtime::host::Host;
use crate::runtime::mentions::{self, Watched};
use crate::runtime::{Catalog, Plan, in_lib};

/// Names of libraries, each with the first file that asks for it. A name that ends in `.so` is met
/// by any version.
pub type Needs = BTreeMap<String, String>;

/// The user's files for one arch.
#[derive(Default)]
pub struct Binaries {
    needs: Needs,
    /// The names by which the files can satisfy each other.
    own: BTreeSet<String>,
}

/// Reads libraries, programs, folders and wheels, and groups what is in them by the name of its CPU.
pub fn read(paths: &[PathBuf], rules: &Rules) -> Result<BTreeMap<&'static str, Binaries>> {
    let mut reader = Reader {
        rules,
        arches: BTreeMap::new(),
        count: 0,
    };
    for path in paths {
        let before = reader.count;
        let files = files_under(path, BrokenLinks::Skip)
            .map_err(|error| Problem::of(&error).with_guess(Some(WHAT_TO_GIVE.into())))?;
        for (_, file) in files {
            (reader.read_file(&file)).with_context(|| format!("cannot read {}", file.display()))?;
        }
        let problem = format!(
            "{} has no shared library or dynamically linked program",
            path.display()
        );
        ensure!(reader.count > before, with_hint(problem, WHAT_TO_GIVE));
    }
    Ok(reader.arches)
}

const WHAT_TO_GIVE: &str = "give a library, a program, a folder or a wheel, for x86-64 or aarch64";

struct Reader<'a> {
    rules: &'a Rules,
    arches: BTreeMap<&'static str, Binaries>,
    count: usize,
}

impl Reader<'_> {
    fn read_file(&mut self, path: &Path) -> Result<()> {
        let mut file = File::open(path)?;
        if path.extension().is_some_and(|extension| extension == "whl") {
            return archive::visit(path, &mut |member, stream| match member.kind {
                Kind::File => self.read_stream(base_name(&member.path), stream),
                _ => Ok(()),
            });
        }
        self.read_stream(
            &path.file_name().unwrap_or_default().to_string_lossy(),
            &mut file,
        )
    }

    fn read_stream(&mut self, name: &str, stream: &mut dyn Read) -> Result<()> {
        let opened = self.rules.opened_by(name).map(|(pattern, _)| pattern);
        let opens = Vec::from_iter(opened.filter(|pattern| pattern.prefix().is_none()));
        let mut mentioned = BTreeSet::new();
        let mut watcher = Watched::new(stream, |bytes: &[u8]| {
            for pattern in &opens {
                let names = mentions::library_names(bytes).map(|mention| mention.name);
                mentioned.extend(
                    names
                        .filter(|name| pattern.matches(name))
                        .map(str::to_owned),
                );
            }
        });
        let Some(Linkage {
            machine,
            soname,
            needed,
            ..
        }) = elf::scan(&mut watcher)?
        else {
            return Ok(());
        };
        if !opens.is_empty() {
            std::io::copy(&mut watcher, &mut std::io::sink())?;
        }
        let Some(cpu) = Cpu::from_machine(machine) else {
            return Ok(());
        };
        self.count += 1;
        let binaries = self.arches.entry(cpu.name()).or_default();
        let needed = needed
            .iter()
            .filter(|need| !is_optional(self.rules, name, need));
        for need in needed.chain(&mentioned) {
            binaries
                .needs
                .entry(base_name(need).into())
                .or_insert_with(|| crate::report::on_one_line(name));
        }
        for own in soname.iter().map(String::as_str).chain([name]) {
            binaries.own.extend([own.into(), unversioned(own)]);
        }
        Ok(())
    }
}

fn is_optional(rules: &Rules, user: &str, need: &str) -> bool {
    rules
        .optional_host_of(user)
        .any(|rule| rule.library == need)
}

/// What keeps some files from loading with a lock's runtime.
pub struct Gaps {
    /// The libraries that no locked package has.
    pub unmet: Needs,
    /// The libraries that are locked but not in the runtime, each with its package.
    pub left_out: BTreeMap<String, Artifact>,
}

impl Binaries {
    pub fn gaps(&self, lock: &Lock, arch: &str, rules: &Rules) -> Result<Gaps> {
        let catalog = Catalog::new(lock, arch, rules).context("the lock is not scanned")?;
        let host = Host::of(&catalog.settings);
        let plan = Plan::new(catalog, arch)?;
        // The roots' faults, such as an `include` that nothing supplies yet, are for the build to report.
        let runtime = plan
            .roots()
            .ok()
            .map(|roots| plan.closure(roots, &BTreeSet::new()));
        let mut left_out = BTreeMap::new();
        for name in self.needs.keys().filter(|name| !self.own.contains(*name)) {
            if let Some(soname) = plan.catalog.libraries.resolve(name)
                && runtime
                    .as_ref()
                    .is_some_and(|keys| !keys.contains(&in_lib(soname)))
            {
                let package = plan.catalog.libraries[soname].sources[0].package;
                left_out.insert(name.clone(), plan.catalog.packages[package].0.clone());
            }
        }
        Ok(Gaps {
            unmet: self.unmet(&plan.catalog, &host),
            left_out,
        })
    }

    /// For each root that alone brings the only package with a library of the files', those libraries.
    /// This spares locking once without each.
    pub fn only_through(
        &self,
        lock: &Lock,
        arch: &str,
        rules: &Rules,
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let catalog = Catalog::new(lock, arch, rules).context("the lock is not scanned")?;
        let depends = |name: &&str| {
            let package = catalog.packages.get(*name).into_iter();
            package.flat_map(|(package, _)| package.depends.iter().map(String::as_str))
        };
        let (mut roots_above, mut holders) = (BTreeMap::new(), BTreeMap::new());
        for (name, (package, contents)) in &catalog.packages {
            let is_asked_for = package.is_root() || package.compiler;
            for below in graph::closure(is_asked_for.then_some(*name), depends) {
                roots_above
                    .entry(below)
                    .or_insert_with(Vec::new)
                    .push(*name);
            }
            for library in &contents.libraries {
                holders
                    .entry(stem(&library.soname))
                    .or_insert_with(BTreeSet::new)
                    .insert(*name);
            }
        }
        let mut lost: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for name in self.needs.keys().filter(|name| !self.own.contains(*name)) {
            if holders.get(stem(name)).is_some_and(|all| all.len() == 1)
                && let Some(package) = catalog.libraries.package(name)
                && let Some([root]) = roots_above.get(package).map(Vec::as_slice)
            {
                lost.entry((*root).to_owned())
                    .or_default()
                    .push(name.clone());
            }
        }
        Ok(lost)
    }

    /// What the files need that the runtime could not get from any locked package. The packages' own needs count too.
    fn unmet(&self, catalog: &Catalog, host: &Host) -> Needs {
        let (mut users, mut unmet) = (self.needs.clone(), Needs::new());
        graph::closure(self.needs.keys().cloned(), |name| {
            if self.own.contains(name) || host.supplies(name) {
                return Vec::new();
            }
            let Some(Library { soname, needed, .. }) = catalog.libraries.library(name) else {
                unmet.insert(name.clone(), users[name].clone());
                return Vec::new();
            };
            let linked = (needed.iter()).filter(|need| !is_optional(catalog.rules, soname, need));
            let opened = (catalog.rules.opened_by(soname))
                .filter(|(pattern, is_needed)| *is_needed && pattern.prefix().is_none());
            let needs: Vec<String> = (linked.map(|need| base_name(need).to_owned()))
                .chain(opened.map(|(pattern, _)| unversioned(pattern)))
                .collect();
            for need in &needs {
                users
                    .entry(need.clone())
                    .or_insert_with(|| soname.to_string());
            }
            needs
        });
        unmet
    }
}
