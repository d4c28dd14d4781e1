//! The scripts that start the folder's programs: on any glibc, from any path, and with no other SDK.

use anyhow::Result;

use super::libraries::read_linked;
use super::tree::Tree;
use super::{GLIBC, OWN, Recipe};
use crate::hip::facts::Facts;
use crate::hip::sources::{is_loader, program_at};
use crate::path::{base_name, join, parent};
use crate::runtime::host::loader_takes_argv0;
use crate::text;

const LLVM_BIN: &str = "lib/llvm/bin";
const HIP_VERSION_HEADER: &str = "include/hip/hip_version.h";

/// What stands in the place of a program. It finds the top of the folder, and reads one of [`SCRIPTS`].
pub const ENTRY: &str = include_str!("scripts/entry.sh");
pub const SCRIPTS: [(&str, &str); 6] = [
    ("clang", include_str!("scripts/clang.sh")),
    ("hipcc", include_str!("scripts/hipcc.sh")),
    ("hipconfig", include_str!("scripts/hipconfig.sh")),
    ("llvm", include_str!("scripts/llvm.sh")),
    ("program", include_str!("scripts/program.sh")),
    ("run", include_str!("scripts/run.sh")),
];

/// Where a program goes when a script takes its name. It stays in its folder, so that `$ORIGIN` holds.
pub fn wrapped(place: &str) -> String {
    join(parent(place), &format!(".{}-wrapped", base_name(place)))
}

fn write_entry(tree: &mut Tree, place: &str, script: &str) -> Result<()> {
    let entry = ENTRY.replace("'PROGRAM'", &text::shell_word(place));
    tree.write(place, entry.replace("SCRIPT", script))
}

/// The name of the lock's loader. Removes the lock's glibc if it has none that can start a program under another name.
fn usable_loader(tree: &mut Tree) -> Result<Option<String>> {
    let places = Vec::from_iter(tree.under(GLIBC).map(str::to_owned));
    if let Some(loader) = places.iter().find(|place| is_loader(base_name(place)))
        && loader_takes_argv0(&tree.on_disk(loader))?
    {
        return Ok(Some(base_name(loader).to_owned()));
    }
    places.iter().try_for_each(|place| tree.remove(place))?;
    Ok(None)
}

/// The script that starts a program, if it needs one.
fn script_for(place: &str, has_loader: bool) -> Option<&'static str> {
    match parent(place) {
        LLVM_BIN if program_at(place) == Some("clang") => Some("clang"),
        LLVM_BIN if has_loader => Some("llvm"),
        "bin" if has_loader => Some("program"),
        _ => None,
    }
}

/// Adds what a compiler of AMD's has beside clang, or expects beside it.
fn complete_compiler(recipe: &Recipe, tree: &mut Tree, resources: &str) -> Result<()> {
    write_entry(tree, "bin/hipcc", "hipcc")?;
    tree.link(&join(LLVM_BIN, "clang++"), &join(LLVM_BIN, "clang"))?;
    tree.link(&join(LLVM_BIN, "ld.lld"), &join(LLVM_BIN, "lld"))?;
    // AMD's own start clang by its real path, and so without its script.
    for name in ["clang", "clang++", "clang-cl", "clang-cpp", "lld"] {
        for folder in [LLVM_BIN, "bin"] {
            let place = join(folder, &format!("amd{name}"));
            tree.remove(&place)?;
            tree.link(&place, &join(LLVM_BIN, name))?;
        }
    }
    // HIP's CMake files link this archive, which Debian packages with the sanitizers. libgcc has the same functions.
    let mut files = tree.under(resources).map(base_name);
    if !files.any(|name| name.starts_with("libclang_rt.builtins")) {
        let name = format!("lib/linux/libclang_rt.builtins-{}.a", recipe.cpu.name());
        drop(files);
        tree.write(&join(resources, &name), "INPUT(-lgcc)\n")?;
    }
    Ok(())
}

/// Adds `hipconfig`, the version files that clang reads and, with a compiler, `hipcc`. Returns their settings.
fn add_hip(recipe: &Recipe, tree: &mut Tree) -> Result<String> {
    let resources = tree.find("lib/llvm/lib/clang/*/include")?;
    let resources = resources.as_deref().map(parent);
    let resources = resources.filter(|_| tree.has(&join(LLVM_BIN, "clang")));
    let header = text::read(&tree.on_disk(HIP_VERSION_HEADER))?;
    let facts = Facts::new(
        resources.map_or("0", base_name),
        &header,
        [].into_iter(),
        &[],
    )?;
    let [major, minor, patch] = facts.hip_version;
    for place in ["share/hip/version", "bin/.hipVersion"] {
        if tree.is_free(place) {
            let lines = format!(
                "HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH={patch}\n"
            );
            tree.write(place, lines)?;
        }
    }
    write_entry(tree, "bin/hipconfig", "hipconfig")?;
    if let Some(resources) = resources {
        complete_compiler(recipe, tree, resources)?;
    }
    let exports = facts.environment().into_iter();
    let exports: String = exports
        .map(|(name, value)| format!("export {name}={value}\n"))
        .collect();
    Ok(format!(
        "accel_hip_version={}\n{exports}",
        facts.hip_version_text()
    ))
}

pub fn add_scripts(recipe: &Recipe, tree: &mut Tree) -> Result<()> {
    let loader = usable_loader(tree)?;
    let gpus = Vec::from_iter(recipe.gpus().iter().map(|gpu| gpu.name())).join(" ");
    let mut settings = format!(
        "accel_loader={}\naccel_gpus='{gpus}'\n",
        loader.as_deref().unwrap_or_default()
    );
    if tree.has(HIP_VERSION_HEADER) {
        settings += &add_hip(recipe, tree)?;
    }
    for place in Vec::from_iter(tree.files().map(str::to_owned)) {
        if let Some(script) = script_for(&place, loader.is_some())
            && read_linked(tree, &place).is_some_and(|file| file.interpreter.is_some())
        {
            tree.rename(&place, &wrapped(&place))?;
            write_entry(tree, &place, script)?;
        }
    }
    write_entry(tree, &join(OWN, "run"), "run")?;
    for (name, script) in SCRIPTS {
        tree.write(&format!("{OWN}/{name}.sh"), script)?;
    }
    tree.write(&join(OWN, "settings.sh"), settings)
}
