//! How likely a package is to hold a library, going by names and paths alone.

use crate::model::contents::stem;
use crate::path::{below, parent};
use crate::runtime::layout::is_library_folder;

/// Words of a package's name that mark it as something other than the library itself.
const NOT_THE_LIBRARY: [&str; 12] = [
    "bench", "cross", "data", "dbg", "dbgsym", "dev", "doc", "examples", "samples", "static",
    "test", "tests",
];
/// The score of a package that is named for the library, as Debian's are.
pub const SAME_NAME: u32 = 1000;

/// A name's letters in lower case, without `lib`.
fn letters(name: &str) -> String {
    let name = name.strip_prefix("lib").unwrap_or(name).to_lowercase();
    name.chars().filter(char::is_ascii_lowercase).collect()
}

/// A library's name, prepared for comparing with many packages' names.
pub struct LibraryName(String);

/// A package's name, prepared for comparing with many libraries' names.
pub struct PackageName {
    whole: String,
    words: Vec<String>,
    pub is_auxiliary: bool,
}

impl PackageName {
    pub fn new(name: &str) -> Self {
        let words: Vec<String> = name
            .split(['-', '_'])
            .map(letters)
            .filter(|word| !word.is_empty())
            .collect();
        Self {
            whole: letters(name.strip_suffix("t64").unwrap_or(name)),
            is_auxiliary: words
                .iter()
                .skip(1)
                .any(|word| NOT_THE_LIBRARY.contains(&word.as_str())),
            words,
        }
    }
}

impl LibraryName {
    pub fn new(soname: &str) -> Self {
        Self(letters(stem(soname)))
    }

    /// 0 if the names have nothing in common. Otherwise it grows with the share of the package's
    /// name that is in the library's, so `hsa-rocr` is a candidate for `libhsa-runtime64`.
    pub fn score(&self, package: &PackageName) -> u32 {
        let library = &self.0;
        if *library == package.whole && !library.is_empty() {
            return SAME_NAME;
        }
        let shared = |word: &String| {
            let same_start = word
                .bytes()
                .zip(library.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            match word.len() >= 3 && library.contains(word) {
                true => word.len(),
                false if same_start >= 4 => same_start,
                false => 0,
            }
        };
        let shared: usize = package.words.iter().map(shared).sum();
        let score =
            (shared.min(library.len()) * 800 / (library.len() + package.whole.len()).max(1)) as u32;
        if package.is_auxiliary {
            score.div_ceil(10)
        } else {
            score
        }
    }
}

/// Where in its package a library is, from the best place to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// A folder that the loader or the source's own programs search.
    Standard,
    /// Some other `lib` folder, such as `usr/lib/llvm-22/lib`.
    OtherLibraryFolder,
    /// Anywhere else, as with a program's private copy.
    Private,
}

impl Place {
    /// `None` for a path that holds debugging symbols, a link stub or a cross compiler's library.
    pub fn of(path: &str, prefix: &str) -> Option<Self> {
        let folder = parent(path);
        let mut parts = folder.split('/');
        let is_cross = folder.starts_with("usr/")
            && parts
                .clone()
                .nth(1)
                .is_some_and(|part| part.contains("-linux-"));
        if is_cross || parts.any(|part| matches!(part, "debug" | "stubs" | "lib32" | "libx32")) {
            return None;
        }
        let inside = [prefix, "usr"]
            .into_iter()
            .filter(|top| !top.is_empty())
            .find_map(|top| below(top, folder));
        let inside = inside.unwrap_or(folder);
        Some(match is_library_folder(folder) {
            true if matches!(
                inside.split_once('/').map_or(inside, |(top, _)| top),
                "lib" | "lib64"
            ) && inside.matches('/').count() <= 1 =>
            {
                Self::Standard
            }
            true => Self::OtherLibraryFolder,
            false => Self::Private,
        })
    }
}
