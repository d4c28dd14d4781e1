//! What one file is: a library, a program, the ruin of one, or nothing that the loader loads.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use crate::elf::{Cpu, Identity, Image, Loadable};
use crate::report::Problem;

/// How much of a file's start is looked at to tell what it is.
const START: u64 = 2048;

pub(super) enum Inspection {
    Loadable {
        loadable: Box<Loadable>,
        cpu: Cpu,
        is_program: bool,
    },
    /// A statically linked program.
    Static(Cpu),
    /// It is for a CPU that runs Linux programs, but not for one that we support.
    OtherHost(Identity),
    /// It is code for a GPU or a controller, which the loader passes over.
    Device(Identity),
    /// The loader would refuse it or crash, for this reason.
    Broken(String),
    /// It is named like a library and is none, for this reason. It may be data with an odd name.
    Misnamed(String),
    Other,
}

/// Whether a name ends as a library's does. `ld.so.8` is a manual page, and `libz.so.1-gdb.py` a script.
pub(super) fn is_library_name(name: &str) -> bool {
    let is_number = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    name.ends_with(".so")
        || (name.starts_with("lib")
            && name
                .rsplit_once(".so.")
                .is_some_and(|(_, version)| is_number(version)))
}

/// `names` are all that the file has in its folder.
pub(super) fn inspect(path: &Path, names: &[&str]) -> Result<Inspection> {
    // Separate debug information keeps the headers of a file that it lacks the rest of.
    if names.iter().all(|name| name.ends_with(".debug")) {
        return Ok(Inspection::Other);
    }
    let is_named_as_library = names.iter().any(|name| is_library_name(name));
    let mut start = Vec::with_capacity(START as usize);
    fs::File::open(path)?.take(START).read_to_end(&mut start)?;
    let misnamed = |reason: String| match is_named_as_library {
        true => Inspection::Misnamed(reason),
        false => Inspection::Other,
    };
    let Some(identity) = Identity::of(&start) else {
        return Ok(match ruin(&start) {
            Some(reason) if is_named_as_library => {
                Inspection::Broken(format!("{reason}; fetch or build the file again"))
            }
            _ if is_linker_script(&start) => Inspection::Other,
            _ => misnamed("it is not an ELF file".to_owned()),
        });
    };
    Ok(match identity.cpu() {
        _ if identity.is_for_a_device() => Inspection::Device(identity),
        _ if !identity.is_linked() => {
            misnamed("it is an ELF file, but neither a library nor a program".to_owned())
        }
        None if identity.is_for_a_host() => Inspection::OtherHost(identity),
        None if is_named_as_library => misnamed(format!("it is built for {}", identity.target())),
        None => Inspection::Device(identity),
        Some(cpu) => read(path, cpu, is_named_as_library).unwrap_or_else(|error| {
            let Problem { message, hint, .. } = Problem::of(&error);
            Inspection::Broken(hint.map_or(message.clone(), |hint| format!("{message}; {hint}")))
        }),
    })
}

fn read(path: &Path, cpu: Cpu, is_named_as_library: bool) -> Result<Inspection> {
    let image = Image::open(path)?;
    let Some(loadable) = Loadable::read(&image)? else {
        return Ok(match is_named_as_library {
            true => Inspection::Misnamed("it is not dynamically linked".to_owned()),
            false => Inspection::Static(cpu),
        });
    };
    if loadable.is_executable && is_named_as_library {
        return Ok(Inspection::Broken(
            "it was linked as a program, not as a library; link it with `-shared`".to_owned(),
        ));
    }
    if loadable.is_executable && loadable.interpreter.is_none() {
        return Ok(Inspection::Static(cpu));
    }
    // Old linkers do not mark a program as one, and some libraries can also be run.
    let is_unmarked_program = loadable.interpreter.is_some()
        && loadable.tables.soname().is_none()
        && !is_named_as_library;
    let is_program = loadable.is_executable || is_unmarked_program;
    if !is_program {
        Loadable::check_as_library(&image)?;
    }
    Ok(Inspection::Loadable {
        loadable: Box::new(loadable),
        cpu,
        is_program,
    })
}

/// What a failed download or checkout leaves in a library's place.
fn ruin(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [] => "it is empty",
        _ if start.iter().all(|byte| *byte == 0) => "it begins with nothing but zeros",
        _ if start.starts_with(b"version https://git-lfs.") => "it is a Git LFS pointer",
        _ if start.starts_with(b"\x7fELF") => "it ends inside the ELF header",
        _ => return None,
    })
}

fn is_linker_script(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let has_command = |name: &str| {
        text.split(name)
            .skip(1)
            .any(|rest| rest.trim_start().starts_with('('))
    };
    !start.contains(&0)
        && ["INPUT", "GROUP", "OUTPUT_FORMAT"]
            .into_iter()
            .any(has_command)
}
