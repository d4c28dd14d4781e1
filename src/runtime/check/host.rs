//! What the host supplies, known without reading any of its files.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Serialize, Serializer};

use super::Options;

use crate::model::contents::stem;

/// How the names of the C++ runtime begin.
const LIBSTDCXX: [&str; 28] = [
    "_ZSt",
    "_ZNSt",
    "_ZNKSt",
    "_ZNSs",
    "_ZNKSs",
    "_ZNSa",
    "_ZNSi",
    "_ZNSo",
    "_ZNSd",
    "_Znw",
    "_Zna",
    "_Zdl",
    "_Zda",
    "_ZTVSt",
    "_ZTVNSt",
    "_ZTTSt",
    "_ZTTNSt",
    "_ZTISt",
    "_ZTINSt",
    "_ZTSSt",
    "_ZTVN10__cxxabiv1",
    "_ZTIN10__cxxabiv1",
    "_ZN9__gnu_cxx",
    "__cxa_",
    "__gxx_",
    "__dynamic_cast",
    "__once_proxy",
    "_ZTSNSt",
];

/// A dotted number, such as glibc's `2.35`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(Vec<u32>);

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().rsplit('_').next().unwrap_or(text);
        let parts: Result<Vec<u32>, _> = number.split('.').map(str::parse).collect();
        let mut parts =
            parts.map_err(|_| format!("`{text}` is not a version such as 2.35 or 3.4.30"))?;
        while parts.len() > 2 && parts.last() == Some(&0) {
            parts.pop();
        }
        Ok(Self(parts))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<String> = self.0.iter().map(u32::to_string).collect();
        f.write_str(&parts.join("."))
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What the host must have.
#[derive(Default, Serialize)]
pub(super) struct Needs {
    pub glibc: Option<Version>,
    pub glibcxx: Option<Version>,
    pub cxxabi: Option<Version>,
    pub libraries: BTreeSet<String>,
    /// Some file calls the interpreter that imports it.
    pub python: bool,
}

impl Needs {
    /// Notes a symbol version of a host library. Returns the ceiling that it passes, if any.
    pub fn add_version(&mut self, name: &str, options: &Options) -> Option<String> {
        let (family, number) = match name {
            "GLIBC_ABI_DT_RELR" => ("GLIBC", "2.36"),
            _ => name.split_once('_')?,
        };
        let (newest, ceiling, what) = match family {
            "GLIBC" => (&mut self.glibc, &options.max_glibc, "glibc "),
            "GLIBCXX" => (&mut self.glibcxx, &options.max_glibcxx, "GLIBCXX_"),
            "CXXABI" => (&mut self.cxxabi, &None, ""),
            _ => return None,
        };
        // `CXXABI_TM_1` and the like are series of their own.
        let version: Version = number.parse().ok().filter(|_| !number.contains('_'))?;
        let passed = ceiling.as_ref().filter(|ceiling| version > **ceiling);
        *newest = newest.take().max(Some(version));
        passed.map(|ceiling| format!("{what}{ceiling}"))
    }
}

/// The stem of the host library that defines a name.
///
/// Those libraries give every symbol a version, so this matters only for a file that was linked
/// without one of them and relies on its being loaded anyway.
pub(super) fn definer(symbol: &str) -> Option<&'static str> {
    static NAMES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let lines = include_str!("host_symbols.txt").lines();
        let mut library = "";
        let mut names = HashMap::new();
        for word in lines
            .filter(|it| !it.starts_with('#'))
            .flat_map(str::split_whitespace)
        {
            match word.strip_prefix('[') {
                Some(heading) => library = heading.trim_end_matches(']'),
                None => drop(names.insert(word, library)),
            }
        }
        names
    });
    // The type information of a built-in type, or of a pointer to one.
    let type_name = symbol
        .strip_prefix("_ZTI")
        .map(|it| it.trim_start_matches(['P', 'K']));
    let is_cxx = LIBSTDCXX.iter().any(|it| symbol.starts_with(it))
        || type_name.is_some_and(|it| it.len() == 1);
    (NAMES.get(symbol).copied()).or(is_cxx.then_some("libstdc++"))
}

/// Whether a process that loads these host libraries has `library`, a result of [`definer`].
pub(super) fn is_loaded(library: &str, loaded: &BTreeSet<&str>) -> bool {
    let has = |wanted: &str| loaded.iter().any(|it| stem(it) == wanted);
    library == "libc"
        || has(library)
        || (matches!(library, "libm" | "libgcc_s") && has("libstdc++"))
}

/// Whether a name belongs to Python's C interface, which extension modules leave undefined.
pub(super) fn is_python(symbol: &str) -> bool {
    let rest = symbol.strip_prefix("_Py").or(symbol.strip_prefix("Py"));
    rest.is_some_and(|it| it.starts_with(|c: char| c.is_ascii_uppercase() || c == '_'))
}
