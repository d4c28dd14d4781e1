//! What the lock says: which package would meet a need, and which libraries were asked for.

use super::verdict::{Finding, Kind};
use super::{Setting, dlopen};
use crate::gpu;
use crate::model::contents::Library;
use crate::model::rules::Data;
use crate::model::{Arch, Contents, Lock};
use crate::path::base_name;
use crate::runtime::{Catalog, layout};

impl<'a> Setting<'a> {
    fn packages(&self) -> impl Iterator<Item = (&'a str, &'a Contents)> + use<'a> {
        let cpu = Some(self.tree.cpu);
        let all = self.options.lock.iter().flat_map(Lock::suppliers);
        let for_cpu = all.filter(move |package| Arch::named(&package.arch).cpu == cpu);
        for_cpu.filter_map(|package| Some((&*package.name, package.contents.as_ref()?)))
    }

    fn package_with(&self, is_wanted: impl Fn(&Library) -> bool) -> Option<&'a str> {
        let found = self
            .packages()
            .find(|(_, contents)| contents.libraries.iter().any(&is_wanted));
        found.map(|(package, _)| package)
    }

    /// The package with that soname; for an unversioned name, with any version of it.
    pub fn supplier(&self, name: &str) -> Option<&'a str> {
        let name = base_name(name);
        let is_real = |library: &Library| !layout::is_link_stub(&library.path);
        let has_stem = |library: &Library| {
            name.strip_suffix(".so")
                .is_some_and(|stem| dlopen::matches(stem, &library.soname))
        };
        let with_link = || {
            self.packages()
                .find(|(_, contents)| contents.links.contains_key(name))
        };
        (self.package_with(|library| library.soname == name && is_real(library)))
            .or_else(|| self.package_with(|library| has_stem(library) && is_real(library)))
            .or_else(|| {
                with_link()
                    .map(|(package, _)| package)
                    .filter(|_| self.stub_supplier(name).is_none())
            })
    }

    /// The package that has that library as a stub to link against.
    pub fn stub_supplier(&self, name: &str) -> Option<&'a str> {
        self.package_with(|library| {
            layout::is_link_stub(&library.path)
                && [&library.soname, base_name(&library.path)].contains(&name)
        })
    }

    /// The package with that kind of kernels for `target`. `present` are those at hand, for other GPUs.
    pub fn kernel_supplier(
        &self,
        rule: &Data,
        target: &str,
        present: &[String],
    ) -> Option<&'a str> {
        let is_of_rule = |root: &&String| {
            layout::data_rule(&self.options.rules, root).is_some_and(|found| found.to == rule.to)
        };
        let supplies = |(name, contents): &(&str, &Contents)| {
            contents
                .data
                .iter()
                .filter(is_of_rule)
                .any(|root| match contents.kernels.get(root) {
                    Some(targets) => targets.iter().any(|known| gpu::serves(target, known)),
                    // An older scan does not say which GPUs a package has, so only its name can.
                    None => {
                        contents.per_gpu
                            && (name.contains(target)
                                || (present.is_empty() && !gpu::is_named_for_other(target, name)))
                    }
                })
        };
        self.packages()
            .filter(supplies)
            .map(|(name, _)| name)
            .max_by_key(|name| name.contains(target))
    }

    /// A finding for each library of the lock's roots that is not among the files.
    pub fn absent_roots(&self) -> Vec<Finding> {
        let Self { tree, options, .. } = self;
        let catalog = options.lock.as_ref().and_then(|lock| {
            let arches = || lock.suppliers().map(|package| package.arch.as_str());
            // An empty folder does not tell its CPU.
            let any = arches()
                .next()
                .filter(|_| tree.files.is_empty() && options.cpu.is_none());
            let arch = arches()
                .find(|arch| Arch::named(arch).cpu == Some(tree.cpu))
                .or(any)?;
            Catalog::new(lock, arch, &options.rules)
        });
        let Some(catalog) = catalog else {
            return Vec::new();
        };
        let mut absent = Vec::new();
        for &package in &catalog.wanted {
            for soname in catalog.own_libraries(package) {
                if tree.holders(soname).is_empty() && !options.host.supplies(soname) {
                    let message = "is absent, though the manifest asks for its package".to_owned();
                    absent.push(
                        Finding::new(
                            Kind::MissingLibrary,
                            &format!("lib/{soname}"),
                            soname,
                            message,
                        )
                        .supplied_by(Some(package)),
                    );
                }
            }
        }
        absent
    }
}
