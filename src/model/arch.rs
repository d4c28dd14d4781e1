//! CPU architectures, and what each ecosystem calls them.

use anyhow::Result;

use crate::elf::Cpu;
use crate::report::with_hint;

#[derive(Debug, Clone, Copy)]
pub struct Arch<'a> {
    /// The name in manifests and locks.
    pub debian: &'a str,
    /// The name in a wheel's platform tag, which is also the kernel's.
    pub wheel: &'a str,
    /// The name under `@platforms//cpu`; empty if the oldest version that we support has none.
    pub bazel: &'a str,
    /// `None` if a runtime cannot be built for it.
    pub cpu: Option<Cpu>,
}

const fn row<'a>([debian, wheel, bazel]: [&'a str; 3], cpu: Option<Cpu>) -> Arch<'a> {
    Arch {
        debian,
        wheel,
        bazel,
        cpu,
    }
}

const ARCHES: [Arch; 10] = [
    row(["amd64", "x86_64", "x86_64"], Some(Cpu::X86_64)),
    row(["arm64", "aarch64", "aarch64"], Some(Cpu::Aarch64)),
    row(["armel", "armel", "aarch32"], None),
    row(["armhf", "armv7l", "armv7"], None),
    row(["i386", "i686", "x86_32"], None),
    row(["loong64", "loongarch64", ""], None),
    row(["mips64el", "mips64el", "mips64"], None),
    row(["ppc64el", "ppc64le", "ppc64le"], None),
    row(["riscv64"; 3], None),
    row(["s390x"; 3], None),
];

impl<'a> Arch<'a> {
    /// Takes Debian's name. An unknown one, which another tool's lock may hold, is kept as it is.
    pub fn named(debian: &'a str) -> Self {
        let known = ARCHES.into_iter().find(|arch| arch.debian == debian);
        known.unwrap_or(row([debian; 3], None))
    }

    /// Debian's name for an architecture, given that or the kernel's.
    pub fn normalise(text: &str) -> Result<String> {
        let name = text
            .trim()
            .to_lowercase()
            .replace('-', "_")
            .replace("x64", "x86_64");
        match ARCHES
            .iter()
            .find(|arch| [arch.debian, arch.wheel].contains(&&*name))
        {
            Some(arch) => Ok(arch.debian.into()),
            None => Err(with_hint(
                format!("`{text}` is not a Debian architecture"),
                "write `amd64` or `arm64`",
            )),
        }
    }
}
