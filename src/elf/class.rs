//! What kind of file some bytes start.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::identity::{Cpu, Identity};

pub enum Class {
    /// A library or a program for a supported CPU.
    Linked(Cpu),
    /// An object file, or ELF for a device or another CPU.
    OtherElf(Identity),
    LinkerScript,
    StaticArchive,
    /// A program for an interpreter.
    Script,
    /// What a failed download or checkout leaves, with what shows it.
    Damaged(&'static str),
    Unknown,
}

impl Class {
    /// How many of a file's first bytes [`Class::of`] can use.
    pub const START: u64 = 4096;

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut start = Vec::with_capacity(Self::START as usize);
        File::open(path)?
            .take(Self::START)
            .read_to_end(&mut start)?;
        Ok(Self::of(&start))
    }

    pub fn of(start: &[u8]) -> Self {
        if let Some(identity) = Identity::of(start) {
            let cpu = identity.cpu().filter(|_| identity.is_linked());
            return cpu.map_or(Self::OtherElf(identity), Self::Linked);
        }
        match start {
            [] => Self::Damaged("it is empty"),
            _ if start.iter().all(|byte| *byte == 0) => {
                Self::Damaged("it begins with nothing but zeros")
            }
            _ if start.starts_with(b"version https://git-lfs.") => {
                Self::Damaged("it is a Git LFS pointer")
            }
            _ if start.starts_with(b"\x7fELF") => Self::Damaged("it ends inside the ELF header"),
            _ if start.starts_with(b"!<arch>") || start.starts_with(b"!<thin>") => {
                Self::StaticArchive
            }
            _ if start.starts_with(b"#!") => Self::Script,
            _ if is_linker_script(start) => Self::LinkerScript,
            _ => Self::Unknown,
        }
    }
}

fn is_linker_script(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let has_command =
        |name: &str| (text.split(name).skip(1)).any(|rest| rest.trim_start().starts_with('('));
    !start.contains(&0)
        && ["INPUT", "GROUP", "OUTPUT_FORMAT"]
            .into_iter()
            .any(has_command)
}
