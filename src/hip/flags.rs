//! Which of the C++ toolchain's flags, `--copt` and `--cxxopt` among them, a HIP compile takes over.
//!
//! That toolchain may be GCC, or a newer clang, so the HIP compiler is asked about each flag that
//! no table here settles.

use anyhow::Result;

/// These take the next word as their value.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "--param", "--sysroot", "-B", "-D", "-I", "-L", "-MF", "-MQ", "-MT", "-U", "-Xarch_device", "-Xarch_host",
    "-Xassembler", "-Xclang", "-Xlinker", "-Xpreprocessor", "-cxx-isystem", "-idirafter", "-imacros", "-include",
    "-iquote", "-isysroot", "-isystem", "-mllvm", "-resource-dir", "-stdlib++-isystem", "-target", "-x", "-z",
];

/// These name the build's own headers, which must not pass for the system's.
const OWN_HEADERS: &[&str] = &["-I", "-imacros", "-include", "-iquote"];

/// What these do reaches clang through the C++ compiler's answer, or has no bearing on the code.
#[rustfmt::skip]
const NEEDLESS: &[&str] = &[
    "--gcc-", "--no-default-config", "--rtlib", "--stdlib", "--sysroot", "--target", "-B", "-L", "-M", "-Wl,",
    "-Xlinker", "-cxx-isystem", "-fcanonical-system-headers", "-fdiagnostics-", "-fmax-errors",
    "-fno-canonical-system-headers", "-frandom-seed", "-fuse-ld", "-isysroot", "-l", "-no-canonical-prefixes",
    "-nostd", "-pass-exit-codes", "-resource-dir", "-rtlib", "-stdlib", "-target", "-x", "-z",
    // The object is position-independent machine code, and the only output.
    "-fPIC", "-fPIE", "-ffat-lto", "-flto", "-fno-PI", "-fno-pi", "-fpic", "-fpie", "-fwhole-program-vtables",
    "-gsplit-dwarf", "-save-temps", "--save-temps",
    // Another compiler warns of other things.
    "-Werror", "-pedantic-errors",
];

/// These need a library or a file format of the compiler that they were meant for.
#[rustfmt::skip]
const FOR_THAT_COMPILER: &[&str] = &[
    "--coverage", "-fauto-profile", "-fcoverage-mapping", "-fcs-profile", "-fopenmp", "-fplugin", "-fprofile-",
    "-fsanitize=cfi", "-ftest-coverage",
];

/// These are about the CPU, the host's ELF files, or checks that need the host's libraries.
#[rustfmt::skip]
const HOST_ONLY: &[&str] = &[
    "-D_FORTIFY_SOURCE", "-U_FORTIFY_SOURCE", "-Wa,", "-Wp,-D_FORTIFY_SOURCE", "-fasynchronous-unwind-tables",
    "-fcf-protection", "-fdata-sections", "-ffunction-sections", "-finstrument-functions",
    "-fno-omit-frame-pointer", "-fno-sanitize", "-fno-stack-", "-fomit-frame-pointer", "-fsanitize",
    "-fsplit-stack", "-fstack-", "-ftls-model", "-ftrapv", "-funwind-tables", "-fvisibility", "-fxray",
    "-fzero-call-used-regs", "-m", "-pg",
];

/// HIP 7's headers and rocPRIM need C++17, and Bazel 7's own toolchain asks for C++14.
const TOO_OLD: [&str; 6] = ["98", "03", "0x", "11", "1y", "14"];

fn starts_with_any(flag: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| flag.starts_with(start))
}

/// Groups a command line into options, each of one or two words.
fn options(mut flags: &[String]) -> Vec<&[String]> {
    let mut options = Vec::new();
    while let Some(first) = flags.first() {
        let length = 1 + usize::from(WITH_VALUE.contains(&first.as_str()));
        let (option, rest) = flags.split_at(length.min(flags.len()));
        options.push(option);
        flags = rest;
    }
    options
}

pub fn without_own_headers(flags: &[String]) -> Vec<String> {
    let mut options = options(flags);
    options.retain(|option| !starts_with_any(&option[0], OWN_HEADERS));
    options.concat()
}

/// Whether a flag turns warnings on.
pub fn adds_warnings(flag: &str) -> bool {
    let is_warning = flag.starts_with("-W") && !flag.starts_with("-Wno-") && !flag.contains(',');
    is_warning || flag == "-pedantic"
}

/// One option of the C++ compiler, and the ways to give it to clang, best first.
struct Choice<'a> {
    option: &'a [String],
    forms: Vec<Vec<String>>,
    /// Whether clang takes the first form for sure. It may name files that are not at hand.
    is_sure: bool,
}

/// `None` if the option is left out and nothing is lost.
fn choice<'a>(option: &'a [String], is_searched: &impl Fn(&str) -> bool) -> Option<Choice<'a>> {
    let (flag, joined) = (option[0].as_str(), option.concat());
    let (both, host) = (
        option.to_vec(),
        vec!["-Xarch_host".to_owned(), joined.clone()],
    );
    let folder = (joined.strip_prefix("-isystem")).or(joined.strip_prefix("-idirafter"));
    let (forms, is_sure) = if let Some(folder) = folder {
        // The C++ compiler does not see the workspace's folders when it is asked for its search path.
        if folder.starts_with('/') || is_searched(folder) {
            return None;
        }
        (vec![both], true)
    } else if starts_with_any(flag, NEEDLESS) {
        return None;
    } else if starts_with_any(flag, FOR_THAT_COMPILER) {
        (Vec::new(), false)
    } else if let Some((dialect, _)) = (flag.split_once("++"))
        .filter(|(start, year)| start.contains("std=") && TOO_OLD.contains(year))
    {
        (vec![vec![format!("{dialect}++17")]], true)
    } else if starts_with_any(&joined, HOST_ONLY) && !["-mllvm", "-mms-bitfields"].contains(&flag) {
        (vec![host], false)
    } else if starts_with_any(flag, OWN_HEADERS) || starts_with_any(flag, &["-D", "-U"]) {
        (vec![both], true)
    } else if option.len() == 1 {
        (vec![both, host], false)
    } else {
        (vec![both], false)
    };
    Some(Choice {
        option,
        forms,
        is_sure,
    })
}

#[derive(Debug, Default, PartialEq)]
pub struct Inherited {
    pub flags: Vec<String>,
    /// The options that clang cannot honour.
    pub refused: Vec<String>,
    /// Those that it honours for host code, and cannot for a GPU.
    pub refused_for_gpus: Vec<String>,
}

/// Translates the C++ compiler's flags. `is_searched` knows its search path, and `accepts` asks clang.
pub fn inherit(
    flags: &[String],
    is_searched: impl Fn(&str) -> bool,
    accepts: impl Fn(&[String]) -> Result<bool>,
) -> Result<Inherited> {
    let choices = options(flags).into_iter();
    let choices: Vec<_> = choices.filter_map(|it| choice(it, &is_searched)).collect();
    let unsure = choices.iter().filter(|choice| !choice.is_sure);
    let best: Vec<String> = (unsure
        .filter_map(|choice| choice.forms.first())
        .flatten()
        .cloned())
    .collect();
    let takes_all = best.is_empty() || accepts(&best)?;
    let (mut inherited, mut accepted) = (Inherited::default(), Vec::new());
    'options: for Choice {
        option,
        forms,
        is_sure,
    } in choices
    {
        for (rank, form) in forms.into_iter().enumerate() {
            if !is_sure && !takes_all {
                let tried = [&accepted[..], &form].concat();
                if !accepts(&tried)? {
                    continue;
                }
                accepted = tried;
            }
            inherited.flags.extend(form);
            (inherited.refused_for_gpus).extend((rank > 0).then(|| option.join(" ")));
            continue 'options;
        }
        inherited.refused.push(option.join(" "));
    }
    Ok(inherited)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn a_flag_goes_to_both_sides_to_the_host_or_is_reported() {
        let given = "-std=gnu++14 -D X -mno-avx -fshort-enums -fhost-only -fgcc-only -flto -Werror -Wall --coverage \
            -isystem known -isystem mine -isystem /usr/x -include x.h";
        let accepts = |flags: &[String]| {
            let text = flags.join(" ").replace("-Xarch_host -fhost-only", "");
            Ok(!text.contains("-only") && !text.contains("x.h"))
        };
        let found = inherit(&words(given), |folder| folder == "known", accepts).unwrap();
        let taken = "-std=gnu++17 -D X -Xarch_host -mno-avx -fshort-enums -Xarch_host -fhost-only -Wall \
            -isystem mine -include x.h";
        assert_eq!(found.flags, words(taken));
        assert_eq!(found.refused, ["-fgcc-only", "--coverage"]);
        assert_eq!(found.refused_for_gpus, ["-fhost-only"]);
    }
}
