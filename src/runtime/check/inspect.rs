//! What one file is: a library, a program, a damaged one, or nothing that the loader loads.

use std::path::Path;

use anyhow::Result;

use crate::elf::{Class, Cpu, Identity, Image, Loadable};
use crate::report::Problem;
use crate::runtime::layout;

pub(super) enum Inspection {
    Loadable {
        loadable: Box<Loadable>,
        cpu: Cpu,
        is_program: bool,
    },
    /// A statically linked program.
    Static(Cpu),
    /// The file is for a CPU that runs Linux programs, but not for one that we support.
    OtherHost(Identity),
    /// The file is code for a GPU or a controller, which the loader passes over.
    Device(Identity),
    /// The loader would refuse it or crash, for this reason.
    Broken(String),
    /// The file is named like a library and is none, for this reason. It may be data with an odd name.
    Misnamed(String),
    Other,
}

/// `names` are all that the file has in its folder.
pub(super) fn inspect(path: &Path, names: &[&str]) -> Result<Inspection> {
    let is_named_as_library = names.iter().any(|name| layout::is_loadable_name(name));
    let misnamed = |reason: String| {
        if is_named_as_library {
            Inspection::Misnamed(reason)
        } else {
            Inspection::Other
        }
    };
    let found = match Class::of_file(path)? {
        Class::Linked(cpu) => read(path, cpu, is_named_as_library)
            .unwrap_or_else(|error| Inspection::Broken(Problem::of(&error).one_line())),
        Class::OtherElf(identity) if identity.is_for_a_device() => Inspection::Device(identity),
        Class::OtherElf(identity) if !identity.is_linked() => {
            misnamed("it is an ELF file, but neither a library nor a program".to_owned())
        }
        Class::OtherElf(identity) if identity.is_for_a_host() => Inspection::OtherHost(identity),
        Class::OtherElf(identity) if is_named_as_library => {
            misnamed(format!("it is built for {}", identity.target()))
        }
        Class::OtherElf(identity) => Inspection::Device(identity),
        Class::Damaged(reason) if is_named_as_library => {
            Inspection::Broken(format!("{reason}; fetch or build the file again"))
        }
        Class::LinkerScript => Inspection::Other,
        _ => misnamed("it is not an ELF file".to_owned()),
    };
    // Separate debug information keeps the headers of a file that it lacks the rest of.
    let is_debug_information = names.iter().all(|name| name.ends_with(".debug"))
        && !matches!(found, Inspection::Loadable { .. } | Inspection::Device(_));
    Ok(if is_debug_information {
        Inspection::Other
    } else {
        found
    })
}

fn read(path: &Path, cpu: Cpu, is_named_as_library: bool) -> Result<Inspection> {
    let image = Image::open(path)?;
    let Some(loadable) = Loadable::read(&image)? else {
        return Ok(if is_named_as_library {
            Inspection::Misnamed("it is not dynamically linked".to_owned())
        } else {
            Inspection::Static(cpu)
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
