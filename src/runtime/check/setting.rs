//! What stays the same throughout a check.

use std::cell::RefCell;
use std::collections::HashMap;

use super::options::Options;
use crate::elf::Import;
use crate::model::Arch;
use crate::runtime::Catalog;
use crate::runtime::host::Table;
use crate::runtime::loader::process::Machine;
use crate::runtime::loader::tree::Tree;

pub(super) struct Setting<'a> {
    pub tree: &'a Tree,
    pub options: &'a Options,
    /// The host's glibc, libstdc++ and libgcc.
    pub system: Table,
    /// What the lock has for the files' CPU.
    pub catalog: Option<Catalog<'a>>,
    /// The answers of [`Self::is_defined_anywhere`], by name.
    defined: RefCell<HashMap<Vec<u8>, bool>>,
}

impl<'a> Setting<'a> {
    pub fn new(tree: &'a Tree, options: &'a Options) -> Self {
        let catalog = options.lock.as_ref().and_then(|lock| {
            let arches = || lock.suppliers().map(|package| package.arch.as_str());
            // An empty folder does not tell its CPU.
            let any = arches()
                .next()
                .filter(|_| tree.files.is_empty() && options.cpu.is_none());
            let arch = arches().find(|arch| Arch::named(arch).cpu == Some(tree.cpu));
            Catalog::new(lock, arch.or(any)?, &options.rules)
        });
        Self {
            tree,
            options,
            system: Table::new(tree.cpu),
            catalog,
            defined: RefCell::default(),
        }
    }

    /// Whether any file might answer an import, in any process.
    pub fn is_defined_anywhere(&self, import: &Import) -> bool {
        let look = || (self.tree.files.iter()).any(|file| file.loadable.export(import).is_some());
        import.version.is_some()
            || *self
                .defined
                .borrow_mut()
                .entry(import.name.to_vec())
                .or_insert_with(look)
    }

    pub fn machine(&self) -> Machine<'_> {
        Machine {
            tree: self.tree,
            system: &self.system,
            host: &self.options.host,
            rules: &self.options.rules,
        }
    }
}
