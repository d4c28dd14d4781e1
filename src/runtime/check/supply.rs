//! Which locked package would meet a need.

use super::{Checker, dlopen};
use crate::gpu;
use crate::model::rules::Data;
use crate::model::{Arch, Contents, Lock};
use crate::path::base_name;
use crate::runtime::layout;

impl<'a> Checker<'a> {
    fn packages(&self) -> impl Iterator<Item = (&'a str, &'a Contents)> + use<'a> {
        let cpu = Some(self.tree.cpu);
        let all = self.options.lock.iter().flat_map(Lock::suppliers);
        all.filter(move |it| Arch::named(&it.arch).cpu == cpu)
            .filter_map(|it| Some((&*it.name, it.contents.as_ref()?)))
    }

    /// The package with that soname; for an unversioned name, with any version of it.
    pub(super) fn supplier(&self, name: &str) -> Option<&'a str> {
        let name = base_name(name);
        let with = |is_wanted: &dyn Fn(&str) -> bool| {
            let mut packages = self.packages();
            packages.find(|(_, it)| it.libraries.iter().any(|it| is_wanted(&it.soname)))
        };
        let unversioned = name.strip_suffix(".so");
        let found = with(&|soname| soname == name)
            .or_else(|| with(&|soname| unversioned.is_some_and(|it| dlopen::matches(it, soname))))
            .or_else(|| self.packages().find(|(_, it)| it.links.contains_key(name)));
        found.map(|(package, _)| package)
    }

    /// The package with that kind of kernels, unless it is named for another GPU.
    pub(super) fn kernel_supplier(&self, rule: &Data, target: &str) -> Option<&'a str> {
        let is_it = |root: &String| {
            layout::data_rule(&self.options.rules, root).is_some_and(|it| it.to == rule.to)
        };
        let holders = self
            .packages()
            .filter(|(_, it)| it.per_gpu && it.data.iter().any(is_it));
        holders
            .map(|(name, _)| name)
            .filter(|name| !gpu::is_named_for_other(target, name))
            .max_by_key(|name| name.contains(target))
    }
}
