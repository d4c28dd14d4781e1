//! Whether each chosen GPU has its kernels.

use super::Checker;
use super::tree::File;
use super::verdict::{Finding, Kind};
use crate::gpu;
use crate::model::rules::Data;
use crate::path::simplify;

/// Where a library looks for its data, with a final slash.
pub(super) fn folder(rule: &Data, library: &File) -> String {
    let from_library = match rule.to.strip_prefix("lib/") {
        Some(beside) => format!("../{beside}"),
        None => format!("../../{}", rule.to),
    };
    simplify(&format!("{}/{from_library}", library.path)) + "/"
}

impl Checker<'_> {
    pub(super) fn check_kernels(&mut self) {
        let (tree, options) = (self.tree, self.options);
        let Some(paths) = tree.paths().filter(|_| !options.gpu_targets.is_empty()) else {
            return;
        };
        let below = |folder: &str| -> Vec<&str> {
            let paths = paths.iter();
            paths.filter_map(|it| it.strip_prefix(folder)).collect()
        };
        let all = || options.rules.data.iter().filter(|rule| rule.kernels);
        // Packs serve every library beside them, and may take the place of a library's own folder.
        let packs = |library: &File| {
            let shared = all().filter(|rule| rule.by.is_empty());
            shared
                .map(|rule| (rule, folder(rule, library)))
                .collect::<Vec<_>>()
        };
        let mut places = Vec::new();
        for library in tree.subjects().map(|id| &tree[id]) {
            let is_packed = packs(library).iter().any(|(_, it)| !below(it).is_empty());
            for rule in all().filter(|rule| rule.by.iter().any(|it| it == library.stem())) {
                let own = folder(rule, library);
                // A stub stands for the library that it needs.
                let is_stub = (library.needed.iter())
                    .any(|it| it.starts_with(&format!("{}.so.", library.stem())));
                if !is_stub
                    && (!is_packed || below(&own).iter().any(|it| gpu::target_of(it).is_some()))
                {
                    places.push((rule, library.path.clone(), own));
                }
            }
            for (rule, folder) in packs(library) {
                if !places.iter().any(|(_, _, it)| *it == folder) && !below(&folder).is_empty() {
                    places.push((rule, folder.trim_end_matches('/').to_owned(), folder));
                }
            }
        }
        for (rule, file, folder) in places {
            let files = below(&folder);
            for target in options
                .gpu_targets
                .iter()
                .filter(|it| !files.iter().any(|path| gpu::serves(it, path)))
            {
                let message = format!("has no kernels for {target} in {folder}");
                let finding = Finding::new(Kind::MissingKernels, &file, target, message);
                if rule.unsupported.iter().any(|it| target.starts_with(it)) {
                    self.hints.insert(finding);
                } else {
                    self.findings
                        .insert(finding.supplied_by(self.kernel_supplier(rule, target)));
                }
            }
        }
    }
}
