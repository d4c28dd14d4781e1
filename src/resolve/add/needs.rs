//! What some files need, and which of that a set of packages does not supply.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use walkdir::WalkDir;

use super::likeness::Place;
use crate::archive::{self, Kind};
use crate::elf::{self, Cpu, Linkage};
use crate::model::contents::{Library, stem};
use crate::model::{Artifact, Contents, Lock, Rules};
use crate::path::base_name;
use crate::report::with_hint;
use crate::runtime::host::Host;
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
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let context = || format!("cannot read {}", entry.path().display());
                    reader.read_file(entry.path()).with_context(context)?;
                }
                Ok(_) => {}
                // A link that dangles, or that leads back up, has nothing to load.
                Err(error) if error.depth() > 0 && error.path().is_some_and(Path::is_symlink) => {}
                Err(error) => {
                    let place = error.path().unwrap_or(path).display().to_string();
                    let cause = std::io::Error::from(error).kind();
                    return Err(with_hint(
                        format!("cannot read {place}: {cause}"),
                        WHAT_TO_GIVE,
                    ));
                }
            }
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
        let opens: Vec<&String> = (self.rules.dlopen.iter())
            .filter(|rule| rule.by == stem(name))
            .flat_map(|rule| rule.needs.iter().chain(&rule.tries))
            .filter(|opened| !opened.ends_with('*'))
            .collect();
        let mut watcher = Watcher {
            stream,
            stems: &opens,
            window: Vec::new(),
            mentioned: BTreeSet::new(),
        };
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
        for need in needed.chain(&watcher.mentioned) {
            binaries
                .needs
                .entry(base_name(need).into())
                .or_insert_with(|| name.into());
        }
        for own in soname.iter().map(String::as_str).chain([name]) {
            binaries
                .own
                .extend([own.into(), format!("{}.so", stem(own))]);
        }
        Ok(())
    }
}

fn is_optional(rules: &Rules, user: &str, need: &str) -> bool {
    rules
        .optional_host_of(user)
        .any(|rule| rule.library == need)
}

/// Passes a file through, and notes the names that it spells for the libraries that it is known to open.
struct Watcher<'a> {
    stream: &'a mut dyn Read,
    stems: &'a [&'a String],
    /// The end of what has been read, since a name may straddle two reads.
    window: Vec<u8>,
    mentioned: BTreeSet<String>,
}

impl Read for Watcher<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        /// The longest name of a file.
        const NAME_MAX: usize = 255;
        let length = self.stream.read(buffer)?;
        if self.stems.is_empty() {
            return Ok(length);
        }
        self.window
            .drain(..self.window.len().saturating_sub(NAME_MAX));
        self.window.extend(&buffer[..length]);
        for stem in self.stems {
            let start = format!("{stem}.so");
            for place in memmem::find_iter(&self.window, &start) {
                let rest = &self.window[place + start.len()..];
                if let Some(end) = rest
                    .iter()
                    .position(|byte| !byte.is_ascii_digit() && *byte != b'.')
                {
                    let version = String::from_utf8_lossy(&rest[..end]);
                    self.mentioned
                        .insert(format!("{start}{}", version.trim_end_matches('.')));
                }
            }
        }
        Ok(length)
    }
}

/// The names that a package's libraries answer to, each with its library.
pub fn names_in(contents: &Contents) -> BTreeMap<String, &Library> {
    let mut names = BTreeMap::new();
    for library in &contents.libraries {
        names.insert(format!("{}.so", stem(&library.soname)), library);
        names.insert(base_name(&library.path).to_owned(), library);
        names.insert(library.soname.clone(), library);
    }
    for (link, target) in &contents.links {
        if let Some(&library) = names.get(target) {
            names.insert(link.clone(), library);
        }
    }
    names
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
            if let Some(soname) = plan.catalog.resolve(name)
                && runtime
                    .as_ref()
                    .is_some_and(|keys| !keys.contains(&in_lib(soname)))
            {
                let package = plan.catalog.libraries[soname].sources[0].package;
                left_out.insert(name.clone(), plan.catalog.packages[package].0.clone());
            }
        }
        Ok(Gaps {
            unmet: self.unmet(lock, &host, rules),
            left_out,
        })
    }

    /// What the files need that no locked package has. The packages' own needs count too.
    fn unmet(&self, lock: &Lock, host: &Host, rules: &Rules) -> Needs {
        let mut libraries = BTreeMap::new();
        for package in lock.suppliers() {
            let names = package.contents.iter().flat_map(names_in);
            libraries.extend(names.filter(|(_, library)| Place::of(&library.path, "").is_some()));
        }
        let (mut unmet, mut seen) = (Needs::new(), BTreeSet::new());
        let mut pending: VecDeque<_> = self.needs.clone().into_iter().collect();
        while let Some((name, user)) = pending.pop_front() {
            if self.own.contains(&name) || host.supplies(&name) || !seen.insert(name.clone()) {
                continue;
            }
            let Some(library) = libraries.get(&name) else {
                unmet.insert(name, user);
                continue;
            };
            let linked = library
                .needed
                .iter()
                .filter(|need| !is_optional(rules, &library.soname, need));
            let opened = (rules.dlopen.iter())
                .filter(|rule| rule.by == stem(&library.soname))
                .flat_map(|rule| &rule.needs)
                .filter(|opened| !opened.ends_with('*'));
            let needs = (linked.map(|need| base_name(need).to_owned()))
                .chain(opened.map(|opened| format!("{opened}.so")));
            pending.extend(needs.map(|need| (need, library.soname.clone())));
        }
        unmet
    }
}
