//! What a compiler's files say of it, and the flags that follow. It is never run to find out, since
//! the machine that fetches it need not be one that it runs on.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::cut::{BITCODE, RESOURCES};
use crate::dotted::dotted;
use crate::runtime::mentions::{NAME_MAX, Watched};

pub struct Facts {
    pub clang_major: u32,
    pub hip_version: [u32; 3],
    /// The processors that both clang and the device libraries know. Empty if the files do not say.
    pub gfx: Vec<String>,
}

fn macro_value(header: &str, name: &str) -> Result<u32> {
    let value =
        header.lines().find_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["#define", defined, value, ..] if defined == name => value.parse().ok(),
                _ => None,
            },
        );
    value.with_context(|| format!("hip_version.h gives no number for {name}"))
}

/// Adds each string of a file that ends in a processor's name, from the `gfx` on.
fn add_processor_names(file: &PathBuf, names: &mut BTreeSet<String>) -> std::io::Result<()> {
    let mut file = Watched::new(fs_err::File::open(file)?, |bytes: &[u8]| {
        for start in memchr::memmem::find_iter(bytes, b"gfx") {
            let rest = &bytes[start..bytes.len().min(start + NAME_MAX)];
            names
                .extend(CStr::from_bytes_until_nul(rest).map(|name| name.to_string_lossy().into()));
        }
    });
    std::io::copy(
        &mut BufReader::with_capacity(1 << 20, &mut file),
        &mut std::io::sink(),
    )
    .map(drop)
}

impl Facts {
    /// `linked` are the files in which LLVM's table of processors may be.
    pub fn new<'a>(
        clang_version: &str,
        hip_version_header: &str,
        bitcode: impl Iterator<Item = &'a str>,
        linked: &[&PathBuf],
    ) -> Result<Self> {
        let major = clang_version.split('.').next().unwrap_or_default();
        let mut named = BTreeSet::new();
        for file in linked {
            add_processor_names(file, &mut named)?;
        }
        let versions =
            bitcode.filter_map(|name| name.strip_prefix("oclc_isa_version_")?.strip_suffix(".bc"));
        let mut gfx: Vec<String> = versions.map(|version| format!("gfx{version}")).collect();
        gfx.retain(|name| named.is_empty() || named.contains(name));
        gfx.sort_by_key(|name| (name.len(), name.clone()));
        let number = |part| macro_value(hip_version_header, &format!("HIP_VERSION_{part}"));
        Ok(Self {
            clang_major: (major.parse())
                .with_context(|| format!("`{clang_version}` is not a version of clang"))?,
            hip_version: [number("MAJOR")?, number("MINOR")?, number("PATCH")?],
            gfx,
        })
    }

    pub fn hip_version_text(&self) -> String {
        dotted(&self.hip_version)
    }

    /// The flags of every run, with `{root}` for the compiler's folder.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec![
            // The driver must find its helpers beside the name that it was started under.
            "-no-canonical-prefixes".to_owned(),
            format!("-resource-dir={{root}}/{RESOURCES}"),
            "--rocm-path={root}".to_owned(),
            format!("--rocm-device-lib-path={{root}}/{BITCODE}"),
            format!("--hip-version={}", self.hip_version_text()),
            "-ffile-compilation-dir=.".to_owned(),
        ];
        let optional = [
            ("--no-default-config", self.clang_major >= 16),
            ("--offload-compress", self.compresses()),
        ];
        flags.extend(
            (optional.iter().filter(|(_, applies)| *applies)).map(|(flag, _)| (*flag).to_owned()),
        );
        flags
    }

    /// What every run needs in its environment.
    pub fn environment(&self) -> Vec<(&'static str, &'static str)> {
        // Debian pairs HIP 6 with a newer clang, which would write a version that only HIP 7 reads.
        let is_too_new = self.compresses() && self.hip_version < [7, 0, 0];
        Vec::from_iter(is_too_new.then_some(("COMPRESSED_BUNDLE_FORMAT_VERSION", "2")))
    }

    fn compresses(&self) -> bool {
        self.clang_major >= 18 && self.hip_version >= [6, 2, 0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fatbins_are_compressed_only_as_the_runtime_can_read_them() {
        let of = |clang_major, hip_version| {
            let facts = Facts {
                clang_major,
                hip_version,
                gfx: Vec::new(),
            };
            let compresses = facts.flags().contains(&"--offload-compress".to_owned());
            (
                compresses,
                facts.environment().first().map(|(_, version)| *version),
            )
        };
        assert_eq!(of(17, [6, 2, 0]), (false, None));
        assert_eq!(of(19, [6, 1, 2]), (false, None));
        assert_eq!(of(21, [6, 4, 3]), (true, Some("2")));
        assert_eq!(of(22, [7, 2, 53211]), (true, None));
    }
}
