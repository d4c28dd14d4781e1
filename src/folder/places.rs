//! Where a package's paths go in the folder.

use anyhow::Result;
use glob::Pattern;

use crate::path::{GLOB_OPTIONS, base_name, below, join, lineage};
use crate::runtime::layout::is_triple;
use crate::sdk::folder::Layout;

/// What only a package manager or a desktop reads, and what starts on its own from `etc`.
const OF_NO_USE: [&str; 8] = [
    "*.dist-info",
    "etc/ld.so.conf.d",
    "lib/systemd",
    "lib/udev",
    "share/bash-completion",
    "share/bug",
    "share/lintian",
    "share/man",
];

pub struct Places {
    moves: Vec<(Pattern, &'static str)>,
    left_out: Vec<Pattern>,
    homes: Vec<(Pattern, &'static str)>,
    own_packages: Vec<Pattern>,
    only_as_roots: Vec<Pattern>,
    /// The folder of other publishers' libraries.
    pub dependencies: &'static str,
}

fn patterns<'g>(globs: impl IntoIterator<Item = &'g str>) -> Result<Vec<Pattern>> {
    Ok(globs
        .into_iter()
        .map(Pattern::new)
        .collect::<Result<_, _>>()?)
}

/// The outermost of a path and its folders that a glob matches.
fn matched<'p>(glob: &Pattern, path: &'p str) -> Option<&'p str> {
    lineage(path).find(|start| glob.matches_with(start, GLOB_OPTIONS))
}

/// Debian's folder for one CPU's libraries, such as `lib/x86_64-linux-gnu`, if the path is in it.
pub fn multiarch_folder(path: &str) -> Option<&str> {
    (lineage(path).nth(1))
        .filter(|folder| folder.starts_with("lib/") && is_triple(base_name(folder)))
}

/// CMake's files stay in the multiarch folder, because they count their way up to the top.
fn out_of_multiarch(path: &str) -> Option<String> {
    let rest = below(multiarch_folder(path)?, path)?;
    below("cmake", rest).is_none().then(|| join("lib", rest))
}

impl Places {
    pub fn new(layout: &'static Layout) -> Result<Self> {
        let pair = |glob: &String, to: &'static String| Ok((Pattern::new(glob)?, to.as_str()));
        let listed = |globs: &'static [String]| globs.iter().map(String::as_str);
        Ok(Self {
            moves: (layout.moves.iter().map(|(glob, to)| pair(glob, to))).collect::<Result<_>>()?,
            homes: (layout.homes.iter().map(|(glob, to)| pair(glob, to))).collect::<Result<_>>()?,
            left_out: patterns(listed(&layout.leave_out).chain(OF_NO_USE))?,
            own_packages: patterns(listed(&layout.packages))?,
            only_as_roots: patterns(listed(&layout.only_as_roots))?,
            dependencies: layout.dependencies.as_deref().unwrap_or("lib/sysdeps"),
        })
    }

    /// The place of a path of an archive, if it has one.
    pub fn of(&self, strip_prefix: &str, path: &str) -> Option<String> {
        let path = below(strip_prefix, path)?;
        let mut place = below("usr", path).unwrap_or(path).to_owned();
        for (glob, to) in &self.moves {
            if let Some(rest) = matched(glob, &place).and_then(|from| below(from, &place)) {
                place = join(to, rest);
            }
        }
        let place = out_of_multiarch(&place).unwrap_or(place);
        let is_left_out = (self.left_out.iter()).any(|glob| matched(glob, &place).is_some());
        (!place.is_empty() && !is_left_out).then_some(place)
    }

    /// The place of a library that is taken without the rest of its package.
    pub fn of_dependency(&self, soname: &str) -> String {
        let home = self.homes.iter().find(|(glob, _)| glob.matches(soname));
        join(home.map_or(self.dependencies, |(_, home)| home), soname)
    }

    pub fn is_own_package(&self, name: &str) -> bool {
        self.own_packages.iter().any(|glob| glob.matches(name))
    }

    pub fn is_only_taken_as_root(&self, name: &str) -> bool {
        self.only_as_roots.iter().any(|glob| glob.matches(name))
    }
}
