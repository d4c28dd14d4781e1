//! From all that was found to the verdict: what is allowed, what is merged, and what to do.

use std::collections::BTreeSet;
use std::path::Path;

use super::checker::Checker;
use super::options::Options;
use super::requirements;
use super::verdict::{Allowed, Finding, Kind, Library, Verdict};
use crate::model::allow::Allowance;
use crate::runtime::host::{Age, Series};

/// `[runtime] allow`, and what has become of it.
struct Allowances<'a> {
    entries: &'a [Allowance],
    /// The indexes of the entries that have matched.
    used: BTreeSet<usize>,
    allowed: BTreeSet<Allowed>,
}

impl Allowances<'_> {
    /// Returns whether the finding stands.
    fn sift(&mut self, finding: &Finding) -> bool {
        let accepts = |(_, entry): &(usize, &Allowance)| {
            entry.accepts(finding.kind, &finding.file, &finding.need)
        };
        let matching: Vec<_> = self.entries.iter().enumerate().filter(accepts).collect();
        self.used.extend(matching.iter().map(|(index, _)| index));
        if let Some((_, entry)) = matching.first() {
            self.allowed.insert(Allowed {
                finding: finding.clone(),
                reason: entry.reason.clone(),
            });
        }
        matching.is_empty()
    }

    fn unused(&self) -> impl Iterator<Item = &Allowance> {
        let unused = (0..self.entries.len()).filter(|index| !self.used.contains(index));
        unused.map(|index| &self.entries[index])
    }
}

impl Checker<'_> {
    /// `is_whole` says that a whole runtime was checked, not a part of it or files beside it.
    pub(super) fn conclude(mut self, path: &Path, is_whole: bool) -> Verdict {
        let (tree, options) = (self.setting.tree, self.setting.options);
        let mut allowances = Allowances {
            entries: &options.allow,
            used: BTreeSet::new(),
            allowed: BTreeSet::new(),
        };
        self.hints
            .retain(|hint| !self.findings.contains(hint) && allowances.sift(hint));
        self.findings.retain(|finding| allowances.sift(finding));
        self.requirements
            .iter()
            .for_each(|requirement| self.host.raise(&requirement.age));
        let exceeding = self
            .requirements
            .into_iter()
            .filter_map(|requirement| requirement.exceeding(options));
        let too_new = requirements::merge(
            exceeding
                .filter(|one| allowances.sift(&one.finding))
                .collect(),
        );

        let mut remedies = Vec::from_iter(raise_ceilings(too_new.iter().map(|(age, _)| age)));
        for remedy in self
            .findings
            .iter()
            .filter_map(|finding| remedy(finding, path, options))
        {
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
        }
        self.findings
            .extend(too_new.into_iter().map(|(_, finding)| finding));

        let warn = |entry: &Allowance| {
            let has_file = tree.subjects().any(|id| entry.names_file(&tree[id].path));
            let advice = if has_file {
                "remove it, or correct its `kind` or `need`"
            } else {
                "no library or program here has that name"
            };
            // Under Bazel, a path that starts with some other folder than a runtime's is a wheel's to judge.
            let top = entry.file.split_once('/').map(|(top, _)| top);
            let is_for_a_wheel = options.hub.is_some()
                && top.is_some_and(|top| !["bin", "lib", "share"].contains(&top));
            let is_ours = if is_for_a_wheel {
                tree.subjects()
                    .any(|id| tree[id].path.split('/').any(|folder| Some(folder) == top))
            } else {
                is_whole
            };
            (has_file || is_ours).then(|| {
                format!(
                    "`[runtime] allow` has an entry for {entry}, which matches nothing; {advice}"
                )
            })
        };
        let describe = |(id, needs): (usize, BTreeSet<_>)| Library {
            path: tree[id].path.clone(),
            soname: tree[id].soname.clone(),
            size: tree[id].size,
            needs: needs.into_iter().collect(),
        };
        let mut files: Vec<Library> = self.needs.into_iter().map(describe).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Verdict {
            ok: self.findings.is_empty(),
            cpu: tree.cpu,
            findings: self.findings.into_iter().collect(),
            hints: self.hints.into_iter().collect(),
            warnings: allowances.unused().filter_map(warn).collect(),
            allowed: allowances.allowed.into_iter().collect(),
            remedies,
            host: self.host,
            files,
        }
    }
}

fn raise_ceilings<'a>(ages: impl Iterator<Item = &'a Age>) -> Option<String> {
    let (glibc, gcc): (Vec<&Age>, Vec<&Age>) = ages.partition(|age| age.series == Series::Glibc);
    let raise = |(key, ages): (&str, Vec<&Age>)| {
        Some(format!(
            "`{key}` to {}",
            ages.into_iter().map(Age::lowest_ceiling).max()?
        ))
    };
    let raised: Vec<String> = [("max_glibc", glibc), ("max_glibcxx", gcc)]
        .into_iter()
        .filter_map(raise)
        .collect();
    (!raised.is_empty()).then(|| {
        format!(
            "take the files from an older distribution; or, if every host is that new, raise {}",
            raised.join(" and ")
        )
    })
}

/// What to do about a finding, unless its own message says so.
fn remedy(finding: &Finding, path: &Path, options: &Options) -> Option<String> {
    let text = match (finding.kind, &finding.package) {
        (Kind::MissingLibrary | Kind::MissingDlopen, Some(_)) => {
            "name a library that a locked package supplies in `include` under `[runtime]`, or its package in `packages`"
        }
        (Kind::MissingLibrary | Kind::MissingDlopen, None) => {
            let add = match &options.hub {
                Some(hub) => format!("bazel run @{hub}//:add --"),
                None => "accel-repo add".to_owned(),
            };
            return Some(format!(
                "`{add} --for {}` adds the packages that have what is missing; name a library that the host supplies in `host` under `[runtime]`",
                path.display()
            ));
        }
        (Kind::UnreachableLibrary | Kind::EscapingPath, _) => {
            "give each file a search path that starts with `$ORIGIN` and leads to its libraries, as `accel-repo patch --set-rpath` does"
        }
        (Kind::MissingVersion | Kind::MissingSymbol, _) => {
            "use the versions of the libraries that the file was built against, or link it with the library that it forgot"
        }
        (Kind::MissingKernels, Some(_)) => {
            "add the package that has the GPU's kernels to `packages`"
        }
        (Kind::MissingKernels, None) => {
            "choose a release that is built for the GPU, or leave out the library or the GPU"
        }
        _ => return None,
    };
    Some(text.to_owned())
}
