//! What a runtime starts from: the roots' libraries and data, and what `[runtime]` adds.

use anyhow::Result;

use super::{Node, Part, PartKey, Plan, in_lib};
use crate::model::contents::Program;
use crate::path::base_name;
use crate::report::{with_guess, with_hint};
use crate::runtime::PackagePath;
use crate::runtime::host::Host;
use crate::text::did_you_mean;

const ADD_ITS_PACKAGE: &str = "add the package that has it to `packages`";

impl<'a> Plan<'a> {
    /// The keys that the whole runtime starts from.
    pub fn roots(&self) -> Result<Vec<PartKey>> {
        let mut keys = self.included()?;
        for &package in &self.catalog.wanted {
            self.refuse_damaged_library(package)?;
            let links = self.catalog.packages[package].1.links.values();
            let linked = links.filter_map(|name| self.catalog.libraries.resolve(name));
            let linked = linked.filter(|soname| !self.catalog.is_c_library_module(soname));
            keys.extend(
                linked
                    .chain(self.catalog.own_libraries(package))
                    .map(in_lib),
            );
            keys.extend(self.data_of.get(package).into_iter().flatten().cloned());
        }
        keys.extend(self.programs.iter().cloned());
        Ok(keys)
    }

    /// The keys of the libraries under `include`.
    pub fn included(&self) -> Result<Vec<PartKey>> {
        let key = |name: &String| {
            let found = self
                .catalog
                .libraries
                .resolve(name)
                .or_else(|| self.catalog.libraries.resolve(&format!("{name}.so")));
            found.map(in_lib).ok_or_else(|| {
                with_guess(
                    format!("`[runtime]` includes `{name}`, which no locked package has"),
                    did_you_mean(name, self.catalog.libraries.keys().copied()),
                    ADD_ITS_PACKAGE,
                )
            })
        };
        self.catalog.settings.include.iter().map(key).collect()
    }

    fn refuse_damaged_library(&self, package: &'a str) -> Result<()> {
        let (host, (artifact, contents)) = (
            Host::of(&self.catalog.settings),
            self.catalog.packages[package],
        );
        let mut damaged = contents
            .damaged
            .iter()
            .filter(|path| self.catalog.source(package, path).is_some());
        match damaged.find(|path| !host.supplies(base_name(path))) {
            Some(path) => Err(with_hint(
                format!(
                    "`{path}` in `{package}` {} is cut short, or is not a library",
                    artifact.version
                ),
                format!(
                    "lock another version, or do without the file: name `{}` in `host` under `[runtime]`",
                    base_name(path)
                ),
            )),
            None => Ok(()),
        }
    }

    /// Adds what `programs` names to `bin/`: all the programs of a package, or else one program.
    pub(super) fn add_requested_programs(&mut self) -> Result<()> {
        for wanted in self.catalog.settings.programs.clone() {
            if self.catalog.has_first_scan {
                return Err(with_hint(
                    "`programs` needs a newer scan than the lock has",
                    "run `accel-repo lock`, or the hub's `:lock`",
                ));
            }
            let mut commands = self.commands();
            let names: Vec<&str> = commands
                .iter()
                .flat_map(|(name, source, _)| [*name, source.package])
                .collect();
            if names
                .iter()
                .skip(1)
                .step_by(2)
                .any(|package| *package == wanted)
            {
                commands.retain(|(_, source, _)| source.package == wanted)
            } else {
                commands.retain(|(name, ..)| *name == wanted)
            }
            if commands.is_empty() {
                let message =
                    format!("`programs` under `[runtime]` has `{wanted}`, which names no program");
                if self.catalog.packages.contains_key(&*wanted) {
                    let hint = "that package has none in a `bin` folder; scripts do not count";
                    return Err(with_hint(message, hint));
                }
                return Err(with_guess(
                    message,
                    did_you_mean(&wanted, names),
                    ADD_ITS_PACKAGE,
                ));
            }
            for (name, source, program) in commands {
                let path = PartKey(format!("bin/{name}"));
                self.programs.insert(path.clone());
                self.add_program(path, source, program);
            }
        }
        Ok(())
    }

    /// Every program in a `bin` folder, by its name there.
    fn commands(&self) -> Vec<(&'a str, PackagePath<'a>, &'a Program)> {
        let mut commands = Vec::new();
        for (&package, &(_, contents)) in &self.catalog.packages {
            let tied = contents.tied_commands.iter();
            let tied = tied.flat_map(|(name, paths)| paths.iter().map(move |path| (name, path)));
            for (name, path) in contents.commands.iter().chain(tied) {
                let program = contents
                    .programs
                    .iter()
                    .find(|program| program.path == *path);
                if let Some((source, program)) = self.catalog.source(package, path).zip(program) {
                    commands.push((name.as_str(), source, program));
                }
            }
        }
        commands
    }

    pub(super) fn add_program(
        &mut self,
        path: PartKey,
        source: PackagePath<'a>,
        program: &'a Program,
    ) {
        match self.nodes.get_mut(&path).map(|node| &mut node.part) {
            Some(Part::Linked { sources, .. } | Part::Static { sources, .. }) => {
                sources.extend((!sources.contains(&source)).then_some(source));
            }
            _ if program.needed.is_empty() => {
                let part = Part::Static {
                    path: path.to_string(),
                    sources: vec![source],
                };
                self.nodes.insert(
                    path,
                    Node {
                        part,
                        needs: Vec::new(),
                    },
                );
            }
            _ => self.add_linked(
                path,
                vec![source],
                base_name(&program.path),
                &program.needed,
                &program.demands,
            ),
        }
    }
}
