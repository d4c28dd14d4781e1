//! `accel-repo patch`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser as Name;

use crate::cli::gpus::GpuArgs;
use crate::{elf, gpu, report};

const EXAMPLES: &str = "\
Examples:
  accel-repo patch librocblas.so.4.0 --out lib/librocblas.so.4 --set-rpath '$ORIGIN'
  accel-repo patch librocsparse.so.1 --out small/librocsparse.so.1 --gfx gfx90a gfx942
  accel-repo patch libhip.so --out out.so --add-needed libshim.so --rename-dynamic-symbols dlopen=shim_dlopen";

/// Copy a library or program, changing its name, needs, search path, symbols or GPU code.
#[derive(clap::Args)]
#[command(mut_arg("gfx", |arg| arg.help("Keep only the embedded GPU code that these GPUs would load, such as gfx942")))]
#[command(after_help = EXAMPLES, override_usage = "accel-repo patch [OPTIONS] --out <FILE> <FILE>")]
pub struct Args {
    /// A 64-bit ELF file for x86_64 or aarch64
    #[arg(required_unless_present = "gfx")]
    file: Option<PathBuf>,
    /// Where to write the copy; it may be FILE itself
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Set the soname
    #[arg(long, value_name = "NAME", value_parser = Name::new())]
    soname: Option<String>,
    /// Need a library, ahead of the others
    #[arg(long, value_name = "LIBRARY", value_parser = Name::new())]
    add_needed: Vec<String>,
    /// Stop needing a library
    #[arg(long, value_name = "LIBRARY", value_parser = Name::new())]
    remove_needed: Vec<String>,
    /// Need one library in place of another
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    replace_needed: Vec<(String, String)>,
    /// Replace the search path, as DT_RPATH; an empty one removes it
    #[arg(long, value_name = "PATH")]
    set_rpath: Option<String>,
    /// Append a folder to the search path
    #[arg(long, value_name = "PATH")]
    add_rpath: Vec<String>,
    /// Take a folder out of the search path
    #[arg(long, value_name = "PATH")]
    remove_rpath: Vec<String>,
    /// Rename a dynamic symbol; an import loses its version
    #[arg(long, value_name = "OLD=NEW", value_parser = pair, alias = "rename-symbol")]
    rename_dynamic_symbols: Vec<(String, String)>,
    #[command(flatten)]
    gpus: GpuArgs,
    /// Stop asking for an executable stack, which glibc 2.41 refuses to dlopen
    #[arg(long)]
    clear_execstack: bool,
    /// Fail, not warn, if a symbol, library, folder or GPU target is absent
    #[arg(long)]
    strict: bool,
    /// Say nothing of what is absent
    #[arg(long, hide = true, conflicts_with = "strict")]
    if_present: bool,
    /// Copy a script or a static program as it is
    #[arg(long, hide = true)]
    if_linked: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((old, new)) if !old.is_empty() && !new.is_empty() => Ok((old.into(), new.into())),
        _ => Err("expected two names, as OLD=NEW"),
    }
}

fn mapping(flag: &str, pairs: Vec<(String, String)>) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    for (old, new) in pairs {
        let earlier = all.insert(old.clone(), new.clone());
        if let Some(other) = earlier.filter(|other| *other != new) {
            bail!(report::with_hint(
                format!("{flag} turns `{old}` into both `{other}` and `{new}`"),
                "give each name once",
            ));
        }
    }
    Ok(all)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (file, gfx) = args.gpus.path_and_gpus(args.file)?;
    if args.if_linked && elf::needs_no_loader(&file)? {
        fs_err::copy(&file, &args.out)?;
        return Ok(ExitCode::SUCCESS);
    }
    let edits = elf::Edits {
        soname: args.soname,
        add_needed: args.add_needed,
        remove_needed: args.remove_needed,
        replace_needed: mapping("--replace-needed", args.replace_needed)?,
        set_rpath: args.set_rpath,
        add_rpath: args.add_rpath,
        remove_rpath: args.remove_rpath,
        rename_dynamic_symbols: mapping("--rename-dynamic-symbols", args.rename_dynamic_symbols)?,
        clear_execstack: args.clear_execstack,
        strict: args.strict,
    };
    let warnings = gpu::patch(&file, &args.out, &edits, &gfx)?;
    if !args.if_present {
        warnings.iter().for_each(report::warn);
    }
    Ok(ExitCode::SUCCESS)
}
