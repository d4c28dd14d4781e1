//! What a path inside a package says of the file there.

use crate::model::Rules;
use crate::model::rules::Data;
use crate::path::{base_name, lineage, parent};

pub fn is_triple(name: &str) -> bool {
    name.ends_with("-linux-gnu")
}

/// Whether programs link against the libraries in a folder, as opposed to a plugin folder.
pub fn is_library_folder(folder: &str) -> bool {
    let is_lib = |folder| matches!(base_name(folder), "lib" | "lib64");
    folder.is_empty() || is_lib(folder) || (is_triple(base_name(folder)) && is_lib(parent(folder)))
}

/// Whether a file is named like a shared library.
pub fn is_library_name(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

/// Whether a name is a library's and nothing more: `libz.so.1`, but not `libz.so.1.hmac`.
pub fn is_exact_library_name(name: &str) -> bool {
    let version = name.split_once(".so").map(|(_, version)| version);
    name.starts_with("lib")
        && version.is_some_and(|version| version.bytes().all(|c| c == b'.' || c.is_ascii_digit()))
}

/// Whether a file of this name must load: a module such as `x.abi3.so` too, but not the manual page `ld.so.8`.
pub fn is_loadable_name(name: &str) -> bool {
    name.ends_with(".so") || is_exact_library_name(name)
}

/// Whether a library is there only to link against. Its functions do nothing.
pub fn is_link_stub(path: &str) -> bool {
    parent(path)
        .split('/')
        .any(|name| matches!(name, "stub" | "stubs"))
}

/// Whether a library is a second build for debugging, or a module of some language.
pub fn is_special_build(path: &str) -> bool {
    let is_special = |name: &str| {
        matches!(name, "asan" | "debug") || name.starts_with("python") || name.starts_with("perl")
    };
    parent(path).split('/').any(is_special)
}

pub fn is_command_folder(folder: &str) -> bool {
    matches!(base_name(folder), "bin" | "sbin")
}

/// The first `include` folder on the way to a path.
pub fn include_folder(path: &str) -> Option<&str> {
    lineage(parent(path)).find(|folder| base_name(folder) == "include")
}

/// Whether an `include` folder is a package's interface, not part of a compiler or an example.
pub fn is_public_include(folder: &str) -> bool {
    !folder
        .split('/')
        .any(|name| matches!(name, "lib" | "libexec" | "share" | "src"))
}

/// The folders that a compiler must search to find a header. None if it is not a public header.
pub fn search_folders(path: &str) -> impl Iterator<Item = &str> {
    let root = include_folder(path).filter(|folder| is_public_include(folder));
    let multiarch = lineage(parent(path))
        .find(move |folder| Some(parent(folder)) == root && is_triple(base_name(folder)));
    root.into_iter().chain(multiarch)
}

/// Whether a path ends as an entry of a data rule's `from` says.
pub fn ends_as(path: &str, ending: &str) -> bool {
    let (rest, in_library_folder) = ending
        .strip_prefix("LIB/")
        .map_or((ending, false), |rest| (rest, true));
    match path.strip_suffix(rest) {
        Some("") => !in_library_folder,
        Some(folder) => folder
            .strip_suffix('/')
            .is_some_and(|folder| !in_library_folder || is_library_folder(folder)),
        None => false,
    }
}

/// The rule for a data folder or file.
pub fn data_rule<'r>(rules: &'r Rules, root: &str) -> Option<&'r Data> {
    rules
        .data
        .iter()
        .find(|rule| rule.from.iter().any(|ending| ends_as(root, ending)))
}

/// The data folder that a path is in, or the path itself if it is a data file, with its rule.
pub fn data_root<'p, 'r>(rules: &'r Rules, path: &'p str) -> Option<(&'p str, &'r Data)> {
    lineage(path).find_map(|root| Some((root, data_rule(rules, root)?)))
}

/// Whether a file only documents or registers its package.
pub fn is_documentation(path: &str) -> bool {
    lineage(parent(path)).any(|folder| {
        base_name(folder) == ".info"
            || folder.ends_with(".dist-info")
            || ["share/doc", "share/lintian", "share/bug"]
                .iter()
                .any(|end| folder.ends_with(end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_data_in_each_vendors_layout() {
        let rules = crate::sdk::rules(&Default::default());
        let found = |path| data_root(&rules, path).map(|(root, rule)| (root, rule.to.as_str()));
        assert_eq!(
            found("usr/lib/x86_64-linux-gnu/rocblas/2.47.0/library/a.dat"),
            Some(("usr/lib/x86_64-linux-gnu/rocblas", "lib/rocblas"))
        );
        assert_eq!(
            found("lib/llvm/amdgcn/bitcode/ocml.bc"),
            Some(("lib/llvm/amdgcn/bitcode", "amdgcn/bitcode"))
        );
        assert_eq!(
            found(".kpack/blas_lib_gfx942.kpack"),
            Some((".kpack", ".kpack"))
        );
        for other in [
            "lib/cmake/rocblas/a.cmake",
            "include/rocblas/a.h",
            "rocblas/a",
            "a.kpack",
        ] {
            assert_eq!(found(other), None, "{other}");
        }
    }

    #[test]
    fn searches_only_public_headers() {
        let folders = |path| search_folders(path).collect::<Vec<_>>();
        assert_eq!(folders("include/hip/include/a.h"), ["include"]);
        assert_eq!(
            folders("usr/include/x86_64-linux-gnu/ffi.h"),
            ["usr/include", "usr/include/x86_64-linux-gnu"]
        );
        assert!(folders("lib/llvm/lib/clang/22/include/stddef.h").is_empty());
    }
}
