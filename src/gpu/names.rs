//! Which GPU targets a file is for, going by its path.

use super::target::{Gfx, leading_target};
use crate::path::{base_name, parent};

/// Headers, sources, bitcode and prose, which a compiler or a person may want for any target.
const SHARED_EXTENSIONS: &[&str] = &[
    "asm", "bc", "c", "cc", "cl", "cmake", "cpp", "cu", "cuh", "cxx", "def", "h", "hh", "hip",
    "hpp", "html", "hxx", "inc", "inl", "ipp", "ll", "md", "py", "pyc", "pyi", "rst", "s",
];
const SHARED_FOLDERS: &[&str] = &["bitcode", "cmake", "doc", "include", "lintian", "man"];
/// MIOpen's default model, which it loads on every GPU that has none of its own.
const SHARED_FILES: &[&str] = &["gfx908.tn.model", "gfx908_metadata.tn.model"];

/// Whether a file is shared, or belongs to one of the `chosen` GPUs. None chosen keeps all.
/// A file for a whole family counts as shared.
pub fn keeps(chosen: &[Gfx], path: &str) -> bool {
    chosen.is_empty()
        || target_of(path).is_none()
        || chosen.iter().any(|gpu| gpu.is_served_by(path))
}

/// The one processor whose kernels or tuning data a file holds, or the last if it names several.
pub fn target_of(path: &str) -> Option<&str> {
    named(path).filter_map(leading_target).last()
}

/// Every processor, family and generic target that a kernel file is for.
pub fn targets_of(path: &str) -> impl Iterator<Item = &str> {
    named(path).filter_map(|text| leading_target(text).or_else(|| leading_family(text)))
}

impl Gfx {
    /// Whether a file holds kernels that this GPU runs.
    pub fn is_served_by(self, path: &str) -> bool {
        self.runs_any(targets_of(path))
    }

    /// Whether [`keeps`] keeps a file for this GPU's sake, and would drop it for some other.
    pub fn owns(self, path: &str) -> bool {
        target_of(path).is_some() && self.is_served_by(path)
    }
}

/// What follows each `gfx` in a kernel file's name, and the folders above it that start with one.
fn named(path: &str) -> impl Iterator<Item = &str> {
    let path = if path.contains("gfx") && !is_shared(path) {
        path
    } else {
        ""
    };
    let name = base_name(path);
    // A folder such as `rocm-gfx942-7.14` is a whole SDK, not a place for kernels.
    let folders = parent(path)
        .split('/')
        .map(|one| one.trim_start_matches("amd-"));
    folders.chain(name.match_indices("gfx").map(|(start, _)| &name[start..]))
}

fn is_shared(path: &str) -> bool {
    let name = base_name(path);
    let extension = name.rsplit_once('.').unwrap_or_default().1.to_lowercase();
    SHARED_EXTENSIONS.contains(&extension.as_str())
        || SHARED_FILES.contains(&name)
        || parent(path)
            .split('/')
            .any(|one| SHARED_FOLDERS.contains(&one))
}

/// A family such as `gfx110X`, or a generic target such as `gfx10-3-generic`.
fn leading_family(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("gfx")?;
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
    let end =
        (after.strip_prefix("generic")).unwrap_or_else(|| after.trim_start_matches(['X', 'x']));
    let is_whole = !end.starts_with(|c: char| c.is_ascii_alphanumeric());
    (after != rest && end != after && is_whole).then(|| &text[..text.len() - end.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gfx(name: &str) -> Gfx {
        name.parse().unwrap()
    }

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
            let chosen = target.parse().map(|own| [gfx("gfx803"), own]);
            assert!(chosen.iter().all(|chosen| keeps(chosen, path)), "{path}");
            assert!(!keeps(&[gfx("gfx803")], path), "{path}");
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
            assert!(keeps(&[gfx("gfx803")], path), "{path}");
        }
    }

    #[test]
    fn a_file_for_several_targets_is_kept_for_each() {
        for target in ["gfx90a", "gfx942"] {
            assert!(keeps(&[gfx(target)], "kernels_gfx90a_gfx942.co"));
        }
    }

    #[test]
    fn a_file_serves_each_gpu_that_its_name_covers() {
        for (path, served, other) in [
            ("k_gfx90a_gfx942.co", "gfx90a", "gfx908"),
            ("blas_lib_gfx110X.kpack", "gfx1102", "gfx1151"),
            ("images/amd-gfx11xx/a.aks2", "gfx1151", "gfx1201"),
            ("k_gfx11-generic.co", "gfx1152", "gfx1200"),
            ("k_gfx9-4-generic.co", "gfx950", "gfx90a"),
        ] {
            assert!(gfx(served).runs_any(targets_of(path)), "{path}");
            assert!(!gfx(other).runs_any(targets_of(path)), "{path}");
        }
    }
}
