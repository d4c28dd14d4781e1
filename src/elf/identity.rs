//! What kind of ELF file the first bytes announce.

use anyhow::Result;
use object::elf;
use serde::Serialize;

use crate::report::with_hint;

/// A CPU whose files can be read and written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Cpu {
    #[value(name = "x86_64", alias = "amd64", alias = "x86-64")]
    X86_64,
    #[value(alias = "arm64")]
    Aarch64,
}

impl Cpu {
    pub fn from_machine(machine: u16) -> Option<Self> {
        match elf::Machine(machine) {
            elf::EM_X86_64 => Some(Self::X86_64),
            elf::EM_AARCH64 => Some(Self::Aarch64),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// The CPU's `e_machine`.
    pub fn machine(self) -> u16 {
        match self {
            Self::X86_64 => elf::EM_X86_64.0,
            Self::Aarch64 => elf::EM_AARCH64.0,
        }
    }

    /// The largest page that Linux uses on it.
    pub(super) fn page_size(self) -> u64 {
        match self {
            Self::X86_64 => 4 << 10,
            Self::Aarch64 => 64 << 10,
        }
    }
}

/// The fields that lie at the same place in every class of ELF.
#[derive(Debug, Clone, Copy)]
pub struct Identity {
    machine: elf::Machine,
    kind: elf::FileType,
    is_64_bit: bool,
    is_big_endian: bool,
}

impl Identity {
    /// How many bytes [`Identity::of`] looks at.
    pub const SIZE: usize = 20;

    /// `None` if these are not the first bytes of an ELF file.
    pub fn of(start: &[u8]) -> Option<Self> {
        let start = start.first_chunk::<{ Self::SIZE }>()?;
        let is_big_endian = start[5] == 2;
        let half = |at: usize| {
            if is_big_endian {
                u16::from_be_bytes([start[at], start[at + 1]])
            } else {
                u16::from_le_bytes([start[at], start[at + 1]])
            }
        };
        start.starts_with(&elf::ELFMAG).then(|| Self {
            machine: elf::Machine(half(18)),
            kind: elf::FileType(half(16)),
            is_64_bit: start[4] == 2,
            is_big_endian,
        })
    }

    pub fn cpu(self) -> Option<Cpu> {
        Cpu::from_machine(self.machine.0).filter(|_| self.is_64_bit && !self.is_big_endian)
    }

    /// Whether it is a library or a program, not an object file or a core dump.
    pub fn is_linked(self) -> bool {
        matches!(self.kind, elf::ET_DYN | elf::ET_EXEC)
    }

    /// Whether it is for a CPU that runs Linux programs, as opposed to a GPU or a controller.
    pub fn is_for_a_host(self) -> bool {
        self.host_name().is_some()
    }

    /// Whether it is code for a GPU, a signal processor or the kernel, whatever the file is called.
    pub fn is_for_a_device(self) -> bool {
        use elf::{EM_AMDGPU, EM_BPF, EM_CUDA, EM_HEXAGON, EM_XTENSA};
        [EM_AMDGPU, EM_BPF, EM_CUDA, EM_HEXAGON, EM_XTENSA].contains(&self.machine)
    }

    fn host_name(self) -> Option<&'static str> {
        Some(match self.machine {
            elf::EM_X86_64 => "x86_64",
            elf::EM_AARCH64 => "aarch64",
            elf::EM_386 => "i386",
            elf::EM_ARM => "arm",
            elf::EM_LOONGARCH => "loongarch",
            elf::EM_MIPS => "mips",
            elf::EM_PPC | elf::EM_PPC64 => "powerpc",
            elf::EM_RISCV => "riscv",
            elf::EM_S390 => "s390",
            _ => return None,
        })
    }

    /// Words that follow "built for", such as `32-bit i386`.
    pub fn target(self) -> String {
        let bits = if self.is_64_bit { "" } else { "32-bit " };
        let order = ["", "big-endian "][usize::from(self.is_big_endian)];
        match (self.host_name(), self.machine) {
            (Some(name), _) => format!("{bits}{order}{name}"),
            (None, elf::EM_AMDGPU) => "an AMD GPU".to_owned(),
            (None, elf::Machine(number)) => format!("{bits}{order}ELF machine {number}"),
        }
    }

    /// The CPU of a file that can be read further; anything else is refused by name.
    pub(super) fn supported(self) -> Result<Cpu> {
        let what = match (self.cpu(), self.kind) {
            (Some(cpu), _) if self.is_linked() => return Ok(cpu),
            (None, _) => format!("built for {}", self.target()),
            (_, elf::ET_REL) => "a relocatable object file".to_owned(),
            (_, elf::ET_CORE) => "a core dump".to_owned(),
            (_, elf::FileType(number)) => format!("of ELF type {number}"),
        };
        Err(with_hint(
            format!("it is {what}"),
            "give a shared library or a program for 64-bit x86_64 or aarch64",
        ))
    }
}
