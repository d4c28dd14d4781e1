//! Which libraries the host supplies. The plan leaves them out, and the check expects them there.

use crate::model::contents::stem;
use crate::model::manifest::targets::Runtime;

/// The stems of glibc, libstdc++ and libgcc, which stay the host's.
const HOST_STEMS: [&str; 17] = [
    "ld-linux-aarch64",
    "ld-linux-x86-64",
    "libBrokenLocale",
    "libanl",
    "libc",
    "libc_malloc_debug",
    "libdl",
    "libgcc_s",
    "libm",
    "libmvec",
    "libnsl",
    "libpthread",
    "libresolv",
    "librt",
    "libstdc++",
    "libthread_db",
    "libutil",
];

/// The manifest's changes to what the host supplies. Each name is a soname or a stem.
#[derive(Debug, Clone, Default)]
pub struct Host {
    /// Left to the host, besides glibc, libstdc++ and libgcc.
    pub added: Vec<String>,
    /// Bundled, though they are part of those.
    pub bundled: Vec<String>,
}

impl Host {
    pub fn of(runtime: &Runtime) -> Self {
        Self {
            added: runtime.host.clone(),
            bundled: runtime.include.clone(),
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
            || (is_system_library(name) && !is_in(&self.bundled))
    }
}

/// Whether a soname belongs to glibc, libstdc++ or libgcc.
pub fn is_system_library(soname: &str) -> bool {
    // Only libnsl.so.1 is glibc's; later versions are a separate project.
    HOST_STEMS.contains(&stem(soname)) && (stem(soname) != "libnsl" || soname == "libnsl.so.1")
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
