//! Which members are kept, and under what names.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use glob::Pattern;

use super::{Options, names};
use crate::path;
use crate::report::with_hint;
use crate::text;

pub(crate) struct Selection<'a> {
    options: &'a Options<'a>,
    pub(super) strip_prefix: String,
    add_prefix: String,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

impl<'a> Selection<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let prefix = |prefix: &str| names::normalise(prefix.trim_start_matches('/').as_bytes());
        Ok(Self {
            options,
            strip_prefix: prefix(options.strip_prefix).context("the prefix to strip is wrong")?,
            add_prefix: prefix(options.add_prefix).context("the prefix to add is wrong")?,
            include: patterns(options.include)?,
            exclude: patterns(options.exclude)?,
        })
    }

    /// Where a member goes in the output, if it is kept.
    pub fn place(&self, member: &str) -> Option<String> {
        let stripped = path::below(&self.strip_prefix, member)?;
        let any = |patterns: &[Pattern]| patterns.iter().any(|one| matches(one, stripped));
        let kept = !stripped.is_empty()
            && (self.include.is_empty() || any(&self.include))
            && !any(&self.exclude)
            && self.options.keep.is_none_or(|keep| keep(stripped));
        kept.then(|| self.output(stripped))
    }

    /// The place in the output of a path that has no prefix left to strip.
    pub(super) fn output(&self, stripped: &str) -> String {
        path::join(&self.add_prefix, stripped)
    }

    /// Given every member, refuses a prefix that matched none, and warns of such includes.
    pub fn review<'p>(
        &self,
        members: impl Iterator<Item = &'p str> + Clone,
    ) -> Result<Vec<String>> {
        let inside = |member| path::below(&self.strip_prefix, member);
        let stripped = members.clone().filter_map(inside);
        if !self.strip_prefix.is_empty() && stripped.clone().all(str::is_empty) {
            if self.options.prefix_may_be_absent {
                return Ok(Vec::new());
            }
            return Err(self.no_such_prefix(members));
        }
        let unused = |pattern: &&Pattern| !stripped.clone().any(|path| matches(pattern, path));
        let warning = |pattern| {
            format!(
                "the include `{pattern}` matches nothing; globs see paths with the prefix \
                 stripped, and only `**` crosses a `/`"
            )
        };
        Ok(self.include.iter().filter(unused).map(warning).collect())
    }

    fn no_such_prefix<'p>(&self, members: impl Iterator<Item = &'p str>) -> anyhow::Error {
        const SHOWN: usize = 12;
        let wanted = &self.strip_prefix;
        let depth = wanted.split('/').count().max(2);
        let folders: BTreeSet<&str> = members
            .filter_map(|member| path::lineage(path::parent(member)).take(depth).last())
            .filter(|folder| !folder.is_empty())
            .collect();
        let mut shown = text::nearest(wanted, folders.iter().copied(), SHOWN);
        let others = folders.iter().filter(|folder| !shown.contains(folder));
        shown.extend(others.take(SHOWN - shown.len()).collect::<Vec<_>>());
        let hint = match (folders.len(), text::quoted(&shown)) {
            (0, _) => "the archive has no folders with anything in them; strip nothing".to_owned(),
            (..=SHOWN, names) => format!("the prefixes that exist are {names}"),
            (all, names) => format!(
                "the prefixes that exist are {names} and {} more",
                all - SHOWN
            ),
        };
        with_hint(format!("no member is under the prefix `{wanted}`"), hint)
    }
}

fn patterns(globs: &[String]) -> Result<Vec<Pattern>> {
    let compile = |glob: &String| {
        Pattern::new(&path::parts(glob).collect::<Vec<_>>().join("/")).map_err(|error| {
            let hint = "use `*` within a name, `**` for any folders, and `[[]` for a bracket";
            with_hint(format!("`{glob}` is not a glob: {}", error.msg), hint)
        })
    };
    globs.iter().map(compile).collect()
}

fn matches(pattern: &Pattern, path: &str) -> bool {
    path::lineage(path).any(|part| pattern.matches_with(part, path::GLOB_OPTIONS))
}
