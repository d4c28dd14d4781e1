//! Which libraries the host supplies. The plan leaves them out, and the check expects them there.

mod age;
mod python;
mod table;

pub use age::{Age, BACKPORTED, Series};
pub use python::{is_python, may_be_of_newer_python};
pub use table::{Definition, LibraryId, Table};

use crate::model::contents::stem;
use crate::model::manifest::targets::Runtime;

/// The sonames of glibc, libstdc++ and libgcc, which stay the host's.
const SYSTEM_LIBRARIES: [&str; 21] = [
    "ld-linux-aarch64.so.1",
    "ld-linux-x86-64.so.2",
    "libBrokenLocale.so.1",
    "libanl.so.1",
    "libc.so.6",
    "libc_malloc_debug.so.0",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libmvec.so.1",
    "libnsl.so.1",
    "libnss_compat.so.2",
    "libnss_dns.so.2",
    "libnss_files.so.2",
    "libnss_hesiod.so.2",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libstdc++.so.6",
    "libthread_db.so.1",
    "libutil.so.1",
];

/// The manifest's changes to what the host supplies. Each name is a soname or a stem.
#[derive(Debug, Clone, Default)]
pub struct Host {
    /// Left to the host, besides glibc, libstdc++ and libgcc.
    pub added: Vec<String>,
    /// Carried in the runtime, though they are part of those.
    pub carried: Vec<String>,
}

impl Host {
    pub fn of(runtime: &Runtime) -> Self {
        Self {
            added: runtime.host.clone(),
            carried: runtime.include.clone(),
        }
    }

    pub fn supplies(&self, name: &str) -> bool {
        let is_in = |list: &[String]| {
            list.iter()
                .any(|entry| entry == name || entry == stem(name))
        };
        // Whoever leaves `libz.so.1` to the host leaves it `libz.so` too.
        let is_alias = |entry: &String| name.strip_suffix(".so") == Some(stem(entry));
        is_in(&self.added)
            || self.added.iter().any(is_alias)
            || (is_system_library(name) && !is_in(&self.carried))
    }
}

/// Whether a soname belongs to glibc, libstdc++ or libgcc.
pub fn is_system_library(soname: &str) -> bool {
    SYSTEM_LIBRARIES.contains(&soname)
}

pub fn is_glibc_library(soname: &str) -> bool {
    is_system_library(soname) && !["libgcc_s", "libstdc++"].contains(&stem(soname))
}

/// Whether a loader can start a program under another name, as it can from glibc 2.33.
pub fn loader_takes_argv0(loader: &std::path::Path) -> anyhow::Result<bool> {
    Ok(memchr::memmem::find(&crate::limits::FILE_SIZE.read(loader)?, b"--argv0").is_some())
}

/// Whether a package's headers are the C or C++ toolchain's business, which they would override.
pub fn is_toolchain_package(name: &str) -> bool {
    let starts = [
        "libc6-",
        "libc-dev",
        "linux-libc-",
        "libstdc++",
        "libgcc-",
        "libc++",
        "libcrypt-",
    ];
    starts.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::elf::Cpu;

    #[test]
    fn the_table_has_just_the_system_libraries_and_every_version_has_an_age() {
        let tables = [Cpu::X86_64, Cpu::Aarch64].map(Table::new);
        let libraries = || tables.iter().flat_map(|table| &table.libraries);
        let sonames: BTreeSet<&str> = libraries().map(|library| library.soname).collect();
        assert_eq!(sonames, BTreeSet::from(SYSTEM_LIBRARIES));
        let versions = libraries().flat_map(|library| library.versions.iter().copied());
        let ageless: BTreeSet<&str> = versions
            .filter(|version| Age::of(version).is_none())
            .collect();
        assert_eq!(ageless, BTreeSet::from(["GLIBC_PRIVATE"]));
    }
}
