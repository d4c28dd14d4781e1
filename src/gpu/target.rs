//! AMD GPU targets, and which files belong to which.

use anyhow::Result;

use crate::path::base_name;
use crate::report::with_hint;

/// The processors of LLVM's AMDGPU backend that ROCm has been built for.
pub const KNOWN: &[&str] = &[
    "gfx701", "gfx801", "gfx802", "gfx803", "gfx810", "gfx900", "gfx902", "gfx904", "gfx906",
    "gfx908", "gfx909", "gfx90a", "gfx90c", "gfx940", "gfx941", "gfx942", "gfx950", "gfx1010",
    "gfx1011", "gfx1012", "gfx1013", "gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034",
    "gfx1035", "gfx1036", "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151",
    "gfx1152", "gfx1153", "gfx1200", "gfx1201", "gfx1250", "gfx1251",
];

/// Headers, sources, bitcode and prose, which a compiler or a person may want for any target.
const SHARED_EXTENSIONS: &[&str] = &[
    "asm", "bc", "c", "cc", "cl", "cmake", "cpp", "cu", "cuh", "cxx", "def", "h", "hh", "hip",
    "hpp", "html", "hxx", "inc", "inl", "ipp", "ll", "md", "py", "pyc", "pyi", "rst", "s",
];
const SHARED_FOLDERS: &[&str] = &["bitcode", "cmake", "doc", "include", "lintian", "man"];
/// MIOpen's default model, which it loads on every GPU that has none of its own.
const SHARED_FILES: &[&str] = &["gfx908.tn.model", "gfx908_metadata.tn.model"];

/// The lower-case name of a known target. The error lists the known ones.
pub fn normalise(target: &str) -> Result<String> {
    let name = target.trim().to_lowercase();
    if KNOWN.contains(&name.as_str()) {
        return Ok(name);
    }
    let guess = match leading_target(&name).filter(|start| KNOWN.contains(start)) {
        Some(start) => format!("write `{start}`, which covers all its variants; "),
        None => String::new(),
    };
    Err(with_hint(
        format!("`{target}` is not a known GPU target"),
        format!("{guess}the known targets are {}", KNOWN.join(", ")),
    ))
}

/// The targets of a list with commas.
pub fn normalise_list(list: &str) -> Result<Vec<String>> {
    list.split(',').map(normalise).collect()
}

/// The major version, the minor version and the stepping of a known target: 9, 0 and 10 for gfx90a.
pub fn version(target: &str) -> [u64; 3] {
    let digits = target.trim_start_matches("gfx");
    let (major, rest) = digits.split_at(digits.len().saturating_sub(2));
    let rest = u64::from_str_radix(rest, 16).unwrap_or_default();
    [major.parse().unwrap_or_default(), rest / 16, rest % 16]
}

/// Whether a file is shared, or belongs to one of the `chosen` targets. None chosen keeps all.
pub fn keeps(chosen: &[String], path: &str) -> bool {
    if chosen.is_empty() {
        return true;
    }
    let named = targets(path);
    named.is_empty() || chosen.iter().any(|one| named.contains(&one.as_str()))
}

/// The target whose kernels or tuning data a file holds, or `None` for a shared file.
pub fn target_of(path: &str) -> Option<&str> {
    targets(path).pop()
}

/// Whether a file holds kernels for `target`, alone or with others.
pub fn serves(target: &str, path: &str) -> bool {
    match target_of(path) {
        Some(_) => keeps(&[target.to_owned()], path),
        // A whole family, such as `gfx110X`.
        None => path.contains(&format!("{}X", &target[..target.len() - 1])),
    }
}

/// Whether a package's name says that it is for some GPU, and not for `target`.
pub fn is_named_for_other(target: &str, package: &str) -> bool {
    package.contains("gfx") && !package.contains(target)
}

/// Every target in a kernel file's name, and in folders above it that are named for one.
fn targets(path: &str) -> Vec<&str> {
    if !path.contains("gfx") {
        return Vec::new();
    }
    let name = base_name(path);
    let folders = path[..path.len() - name.len()].split('/');
    let extension = name.rsplit_once('.').unwrap_or_default().1.to_lowercase();
    if SHARED_EXTENSIONS.contains(&extension.as_str())
        || SHARED_FILES.contains(&name)
        || folders.clone().any(|one| SHARED_FOLDERS.contains(&one))
    {
        return Vec::new();
    }
    // A folder such as `rocm-gfx942-7.14` is a whole SDK, not a place for kernels.
    let of_folders = folders.filter_map(|one| leading_target(one.trim_start_matches("amd-")));
    let in_name = name.match_indices("gfx");
    let of_name = in_name.filter_map(|(start, _)| leading_target(&name[start..]));
    of_folders.chain(of_name).collect()
}

/// Goes by a target's shape, so that GPUs newer than [`KNOWN`] are pruned too. Families such as
/// `gfx110X` and `gfx11-generic` do not have that shape.
fn leading_target(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("gfx")?;
    let word = rest.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    let length = if word.starts_with('1') { 4 } else { 3 };
    let (version, _) = word.split_at_checked(length)?;
    // MIOpen appends the number of compute units, in hexadecimal: `gfx942130`, `gfx942e4`.
    let sound = version[..length - 1].bytes().all(|c| c.is_ascii_digit())
        && matches!(word.len() - length, 0 | 2 | 3)
        && word.bytes().all(|c| c.is_ascii_hexdigit());
    sound.then(|| &text[..3 + length])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_files_name_their_target() {
        for (path, target) in [
            ("rocblas/library/TensileLibrary_lazy_gfx942.dat", "gfx942"),
            ("TensileLibrary_Type_HH_fallback_gfx1100.hsaco", "gfx1100"),
            ("Kernels.so-000-gfx90a-xnack+.hsaco", "gfx90a"),
            ("hipblaslt/library/gfx950/Mapping.dat", "gfx950"),
            ("library/gfx90a-xnack-/Kernels.hsaco", "gfx90a"),
            ("aotriton.images/amd-gfx942/flash/attn.aks2", "gfx942"),
            ("share/miopen/db/gfx942130.HIP.fdb.txt", "gfx942"),
            ("share/miopen/db/gfx942e4.HIP.fdb.txt", "gfx942"),
            ("share/miopen/db/gfx90878.db", "gfx908"),
            ("share/miopen/db/gfx1030_36.db", "gfx1030"),
            ("share/miopen/db/gfx90a.tn.model", "gfx90a"),
            (".kpack/blas_lib_gfx1201.kpack", "gfx1201"),
            ("lib/extop_gfx1390.co", "gfx1390"),
        ] {
            assert_eq!(target_of(path), Some(target), "{path}");
            assert!(keeps(&["gfx803".into(), target.into()], path), "{path}");
            assert!(!keeps(&["gfx803".into()], path), "{path}");
            assert!(keeps(&[], path), "{path}");
        }
    }

    #[test]
    fn other_files_are_shared() {
        for path in [
            "rocblas/library/TensileLibrary_Type_HH_fallback.dat",
            "hipblaslt/library/hipblasltTransform.hsaco",
            "include/ck/gfx942/table.txt",
            "src/gemm_gfx90a.hpp",
            "kernels/conv_gfx908.S",
            "lib/libomptarget-amdgpu-gfx90a.bc",
            "share/doc/amdrocm-blas7.14-gfx942/copyright",
            "therock-dist-gfx942-7.14/lib/libamdhip64.so",
            ".kpack/blas_lib_gfx110X.kpack",
            "lib/kernels-gfx11-generic.co",
            "lib/libgfx.so",
            "gfxé",
        ] {
            assert_eq!(target_of(path), None, "{path}");
            assert!(keeps(&["gfx803".into()], path), "{path}");
        }
    }

    #[test]
    fn a_file_for_several_targets_is_kept_for_each() {
        for target in ["gfx90a", "gfx942"] {
            assert!(keeps(&[target.into()], "kernels_gfx90a_gfx942.co"));
        }
    }

    #[test]
    fn names_are_checked() {
        assert_eq!(normalise(" GFX90A").unwrap(), "gfx90a");
        let error = |name| crate::report::explain(&normalise(name).unwrap_err());
        assert!(error("mi300").contains("gfx942, gfx950"));
        assert!(error("gfx90a:xnack+").contains("write `gfx90a`"));
    }
}
