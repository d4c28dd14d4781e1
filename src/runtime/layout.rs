//! What a path inside a package says of the file there.

use crate::model::Rules;
use crate::model::rules::Data;
use crate::path::{base_name, lineage, parent};

fn is_triple(name: &str) -> bool {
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

/// The rule for a data folder or file.
pub fn data_rule<'r>(rules: &'r Rules, root: &str) -> Option<&'r Data> {
    let matches = |ending: &str| match ending.strip_prefix("LIB/") {
        Some(name) => base_name(root) == name && root != name && is_library_folder(parent(root)),
        None => root
            .strip_suffix(ending)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('/')),
    };
    rules
        .data
        .iter()
        .find(|rule| rule.from.iter().any(|ending| matches(ending)))
}

/// The data folder that a path is in, or the path itself if it is a data file, with its rule.
pub fn data_root<'p, 'r>(rules: &'r Rules, path: &'p str) -> Option<(&'p str, &'r Data)> {
    lineage(path).find_map(|root| Some((root, data_rule(rules, root)?)))
}

/// Whether a file only documents or registers its package.
pub fn is_documentation(path: &str) -> bool {
    lineage(parent(path)).any(|folder| {
        base_name(folder) == ".info"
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
