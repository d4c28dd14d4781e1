//! Targets that stand for a part of the runtime and all that it needs. They refer to each other, so
//! the BUILD file grows with the edges of the graph, not with the sum of its closures.

use std::collections::{BTreeMap, BTreeSet};

use super::runtime::Writer;
use crate::bazel::build_file::{Target, Value};
use crate::bazel::package::HEADER_FILES;
use crate::runtime::PartKey;
use crate::runtime::{cycles, in_lib};

#[derive(Default)]
pub struct Closures<'a> {
    pub targets: Vec<Target>,
    /// By key, the label of the part with all that it needs.
    pub parts: BTreeMap<&'a str, String>,
    /// By key, the label of the headers of those parts, if they have any. Only with `per_library`.
    pub headers: BTreeMap<&'a str, String>,
    /// Likewise, the label of those headers' files.
    pub header_files: BTreeMap<&'a str, String>,
}

impl<'a> Writer<'a> {
    /// `parts` has each key's own label. The keys that are `present` anyway get no closure.
    pub(super) fn closures(
        &self,
        parts: &BTreeMap<&str, String>,
        present: &BTreeSet<PartKey>,
    ) -> Closures<'a> {
        let mut graph = self.plan.graph();
        graph.retain(|key, _| !present.contains(*key));
        graph
            .values_mut()
            .for_each(|needs| needs.retain(|need| !present.contains(*need)));
        let mut own_headers: BTreeMap<PartKey, BTreeSet<&str>> = BTreeMap::new();
        if self.manifest.runtime.per_library {
            for (soname, packages) in self.plan.catalog.header_packages_by_library() {
                own_headers.extend(soname.map(|soname| (in_lib(soname), packages)));
            }
        }
        let mut closures = Closures::default();
        for cycle in cycles::components(&graph) {
            let needs = || cycle.iter().flat_map(|key| &graph[key]);
            let own = cycle.iter().map(|key| &parts[key]);
            let deps = own
                .chain(needs().filter_map(|need| closures.parts.get(need)))
                .cloned()
                .collect();
            let group = self.labels.rule(
                "runtime_parts.bzl",
                "runtime_group",
                &format!("_closure/{}", cycle[0]),
            );
            let label = join(group, "deps", deps, &mut closures.targets);
            closures
                .parts
                .extend(cycle.iter().filter_map(|key| Some((*key, label.clone()?))));

            let own = cycle.iter().filter_map(|key| own_headers.get(*key));
            let own: BTreeSet<&str> = own.flatten().copied().collect();
            let library = self.labels.cc_library(&format!("_headers/{}", cycle[0]));
            let files = Target::native("filegroup", &format!("_header_files/{}", cycle[0]));
            for (group, attr, default, labels) in [
                (library, "deps", "headers", &mut closures.headers),
                (files, "srcs", HEADER_FILES, &mut closures.header_files),
            ] {
                let needed = needs().filter_map(|need| labels.get(need)).cloned();
                let members = needed.chain(self.default_targets(&own, default)).collect();
                let label = join(group, attr, members, &mut closures.targets);
                labels.extend(cycle.iter().filter_map(|key| Some((*key, label.clone()?))));
            }
        }
        closures
    }
}

/// One label for `deps`, if there are any. It is `group`'s only if there are several.
fn join(
    group: Target,
    attr: &'static str,
    mut deps: BTreeSet<String>,
    targets: &mut Vec<Target>,
) -> Option<String> {
    if deps.len() < 2 {
        return deps.pop_first();
    }
    let label = format!(":{}", group.name());
    targets.push(group.attr(attr, Value::list(deps)));
    Some(label)
}
