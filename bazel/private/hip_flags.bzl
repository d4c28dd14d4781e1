"""Which of the C++ toolchain's flags, `--copt` and `--cxxopt` among them, a HIP compile takes over.

That toolchain may be GCC, so only flags that clang reads in the same way are taken.
"""

visibility("//...")

# These take their value joined, or as the next word.
_FOLDERS = ("-I", "-iquote")
_FILES = ("-include", "-imacros")
_MACROS = ("-D", "-U")

# The next word belongs to these, and is not a flag of the driver.
_WITH_FOREIGN_VALUE = ["-Xassembler", "-Xclang", "-Xlinker", "-Xpreprocessor", "-mllvm"]

_DEBUG = ["-g", "-g0", "-g1", "-g2", "-g3", "-ggdb", "-gdwarf-4", "-gdwarf-5", "-gline-tables-only", "-gmlt"]
_FOR_BOTH_SIDES = (
    "-O",
    "-fdebug-prefix-map=",
    "-fexceptions",
    "-ffile-prefix-map=",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-strict-aliasing",
    "-frtti",
    "-fsigned-char",
    "-funsigned-char",
    "-fwrapv",
)
_FOR_THE_HOST = (
    "-fdata-sections",
    "-ffunction-sections",
    "-fno-omit-frame-pointer",
    "-fno-stack-protector",
    "-fomit-frame-pointer",
    "-fstack-protector",
    "-fvisibility",
    "-march=",
    "-mavx",
    "-mfma",
    "-msse",
)

# HIP 7's headers and rocPRIM need C++17, and Bazel 7's own toolchain asks for C++14.
_TOO_OLD = ("++98", "++03", "++0x", "++11", "++1y", "++14")

def _options(flags):
    """Groups a command line into options, each a list of one or two words."""
    options = []
    is_value = False
    for flag in flags:
        if is_value:
            options[-1].append(flag)
        else:
            options.append([flag])
        is_value = not is_value and (flag in _FOLDERS + _FILES + _MACROS or flag in _WITH_FOREIGN_VALUE + ["-isystem"])
    return options

def without_own_folders(flags):
    """The flags but for those that name the build's own headers, which must not pass for the system's."""
    return [word for option in _options(flags) if not option[0].startswith(_FOLDERS + _FILES) for word in option]

def own_system_folders(flags):
    """The `-isystem` flags for folders of the workspace. Others reach clang through the C++ compiler's search path."""
    joined = ["".join(option) for option in _options(flags)]
    return [flag for flag in joined if flag.startswith("-isystem") and not flag.startswith("-isystem/")]

def inherited_flags(flags, mode):
    """Translates the command line of a C++ compile.

    Args:
        flags: That command line, without its files.
        mode: `fastbuild`, `dbg` or `opt`.

    Returns:
        Flags for clang.
    """

    # An unoptimised kernel is many times slower and can outgrow the GPU's stack, so only `dbg` asks for one.
    taken = ["-std=c++17"] + (["-Xarch_device", "-O3"] if mode == "fastbuild" else [])
    for option in _options(flags):
        flag, joined = option[0], "".join(option)
        if joined.startswith(("-D_FORTIFY_SOURCE", "-U_FORTIFY_SOURCE")) or flag.startswith(_FOR_THE_HOST):
            taken += ["-Xarch_host", joined]
        elif flag.startswith("-std=") and not flag.endswith(_TOO_OLD):
            taken.append(flag)
        elif flag in _DEBUG or flag.startswith(_FOLDERS + _FILES + _MACROS + _FOR_BOTH_SIDES):
            taken += option
    return taken
