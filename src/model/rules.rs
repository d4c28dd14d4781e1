//! What libraries need at run time and do not declare in DT_NEEDED. An SDK's TOML file holds such
//! rules, and a manifest may add its own.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::contents::{Contents, Library, stem};
use super::is_default;
use super::manifest::names;
use super::manifest::targets::is_plain_name;
use crate::report::with_hint;
use crate::text::string_type;

/// The `[runtime]` section of an SDK's table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub dlopen: Vec<Dlopen>,
    pub data: Vec<Data>,
    pub define: Vec<Define>,
    /// The stems of libraries that ask for an executable stack by mistake. glibc 2.41 refuses to open those.
    pub clear_execstack: Vec<String>,
    /// How the stems start of the libraries that only tests use.
    pub for_tests: Vec<String>,
    pub variable: Vec<Variable>,
    pub toolchain_headers: Vec<ToolchainHeaders>,
    pub includes: Vec<Includes>,
    pub optional_host: Vec<OptionalHost>,
    pub optional_kernels: Vec<OptionalKernels>,
}

/// A library that a plugin links, and that only some hosts have. Elsewhere the plugin fails to open,
/// and the library that opens it carries on.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OptionalHost {
    /// The plugin's [`stem`].
    pub by: String,
    /// The library's soname.
    pub library: String,
    /// Where its installer puts it. These go on the plugin's search path.
    pub folders: Vec<String>,
    /// What does not work without it, worded to be the subject of "needs it".
    pub purpose: String,
}

/// A library that its vendor builds for few GPUs, and that programs link whether or not they use it.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OptionalKernels {
    /// The library's [`stem`].
    pub by: String,
    /// The GPUs for which it may have no kernels; none stands for all.
    #[serde(default)]
    pub gpus: Vec<String>,
}

/// Folders of the runtime that libraries find only through a variable. If the runtime has none of
/// them, the rule does nothing.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    /// The stems of the libraries that read it.
    pub by: Vec<String>,
    pub name: String,
    pub folders: Vec<String>,
    /// The process's own value follows the folders, and does not replace them.
    #[serde(default)]
    pub is_search_path: bool,
}

/// Headers of a compiler or of a C or C++ library, which no folder's name tells from others.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolchainHeaders {
    /// The stems of the libraries that compile with them.
    pub by: Vec<String>,
    /// The package's name, with a `*` for any version in it.
    pub package: String,
    /// The package's folders, in which `*` stands for that version.
    pub from: Vec<String>,
    /// Where they go in the runtime.
    pub to: String,
}

impl ToolchainHeaders {
    /// The version in a package's name, if the rule is for that package.
    pub fn version_in<'n>(&self, package: &'n str) -> Option<&'n str> {
        let (start, end) = self.package.split_once('*').unwrap_or((&self.package, ""));
        let version = package.strip_prefix(start)?.strip_suffix(end)?;
        version
            .bytes()
            .all(|byte| byte.is_ascii_digit())
            .then_some(version)
    }
}

/// A header that some of a library's kernels include, when it compiles them at run time.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Includes {
    /// The library's [`stem`].
    pub by: String,
    /// The header's path in the runtime.
    pub header: String,
    /// Which kernels those are.
    pub purpose: String,
    pub remedy: String,
}

/// A macro that an SDK's headers do not compile without.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Define {
    /// How the path of one of those headers ends.
    pub header: String,
    pub name: String,
}

string_type! {
    /// A library's [`stem`], in which a final `*` matches any ending.
    StemPattern
}

impl StemPattern {
    /// What precedes the `*`, if there is one.
    pub fn prefix(&self) -> Option<&str> {
        self.strip_suffix('*')
    }

    /// Takes a stem, a soname or a file's name.
    pub fn matches(&self, name: &str) -> bool {
        self.prefix()
            .map_or(stem(name) == self.0, |start| name.starts_with(start))
    }
}

/// Libraries that one library opens while it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dlopen {
    /// The [`stem`] of the library that calls `dlopen`.
    pub by: String,
    /// Stems that it cannot work without, in the versions whose files mention them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<StemPattern>,
    /// Stems that it uses where they exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tries: Vec<StemPattern>,
}

/// Files that a library reads from a fixed place relative to itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Data {
    /// Where it goes in the runtime.
    pub to: String,
    /// How its path in a package ends. `LIB` stands for any library folder.
    pub from: Vec<String>,
    /// The stems of the libraries that read it. Empty: every library of the same package family.
    pub by: Vec<String>,
    /// The folder holds kernels for each GPU target, so a chosen target must have some.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kernels: bool,
    /// How the names of the packs begin that may hold those kernels in place of this folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pack: Option<String>,
    /// The stem of a library that uses its own kernels on a GPU that has none here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Option<String>,
    /// The library opens this file by an absolute path, which the runtime must redirect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub redirect: bool,
}

impl Rules {
    /// What a library opens while it runs, and whether it cannot work without each.
    pub fn opened_by(&self, library: &str) -> impl Iterator<Item = (&StemPattern, bool)> {
        let own = self
            .dlopen
            .iter()
            .filter(move |rule| rule.by == stem(library));
        own.flat_map(Dlopen::opened)
    }

    pub fn optional_host_of(&self, plugin: &str) -> impl Iterator<Item = &OptionalHost> {
        (self.optional_host.iter()).filter(move |rule| rule.by == stem(plugin))
    }

    /// Whether the kernels of a library may be lacking for a GPU.
    pub fn are_kernels_optional(&self, library: &str, gpu: &str) -> bool {
        let mut rules = (self.optional_kernels.iter()).filter(|rule| rule.by == stem(library));
        rules.any(|rule| rule.gpus.is_empty() || rule.gpus.iter().any(|known| known == gpu))
    }

    /// Whether an artifact has libraries, and only such as tests use.
    pub fn is_only_for_tests(&self, contents: &Contents) -> bool {
        let is_for_tests = |library: &Library| {
            self.for_tests
                .iter()
                .any(|start| library.soname.starts_with(start))
        };
        !contents.libraries.is_empty() && contents.libraries.iter().all(is_for_tests)
    }

    /// Adds rules. One for a place in the runtime that has a rule already extends that rule.
    pub fn extend(&mut self, dlopen: &[Dlopen], data: &[Data]) {
        self.dlopen.extend_from_slice(dlopen);
        for rule in data.iter().cloned() {
            match self.data.iter_mut().find(|known| known.to == rule.to) {
                Some(known) => {
                    known.from.extend(rule.from);
                    known.by.extend(rule.by);
                    known.kernels |= rule.kernels;
                    known.redirect |= rule.redirect;
                }
                None => self.data.push(rule),
            }
        }
    }
}

/// Turns the name of a library, with or without its version, into its stem.
fn to_stem(name: &mut String) -> Result<()> {
    *name = stem(name.trim()).to_owned();
    let hint = "write a name such as `libfoo` or `libfoo.so.1`, with no folder";
    ensure!(
        is_plain_name(name.trim_end_matches('*')),
        with_hint(format!("`{name}` is not a library's name"), hint)
    );
    Ok(())
}

impl Dlopen {
    /// Each library, and whether it is one of `needs`.
    pub fn opened(&self) -> impl Iterator<Item = (&StemPattern, bool)> {
        let needed = self.needs.iter().map(|pattern| (pattern, true));
        needed.chain(self.tries.iter().map(|pattern| (pattern, false)))
    }

    pub(super) fn normalise(&mut self) -> Result<()> {
        let hint = "list the libraries under `needs`, or under `tries` if they are optional";
        ensure!(
            !self.needs.is_empty() || !self.tries.is_empty(),
            with_hint("it opens nothing", hint)
        );
        let mut names = self
            .needs
            .iter_mut()
            .chain(&mut self.tries)
            .map(|pattern| &mut pattern.0)
            .chain([&mut self.by]);
        names.try_for_each(to_stem)
    }
}

impl Data {
    pub(super) fn normalise(&mut self) -> Result<()> {
        ensure!(
            !self.from.is_empty(),
            with_hint("`from` is empty", "give the folder's path in its package")
        );
        for path in self.from.iter_mut().chain([&mut self.to]) {
            *path = names::prefix(path)?;
            let is_usable = !path.is_empty() && !path.contains([':', '\\']);
            let hint = "name a folder or a file, such as `share/foo`";
            ensure!(
                is_usable,
                with_hint(format!("`{path}` cannot be a data path"), hint)
            );
        }
        self.by.iter_mut().try_for_each(to_stem)
    }
}
