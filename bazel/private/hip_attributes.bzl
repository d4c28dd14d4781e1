"""Reads the attributes that the HIP rules share with `cc_library`, as that rule does."""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")

visibility("//...")

# Mirrors src/hip/units.rs.
SOURCES = [".hip", ".cu", ".cc", ".cpp", ".cxx", ".c++", ".C"]

# Bazel's server crashes if it is given a private header with any other ending.
_CC_HEADERS = [".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".inc", ".inl", ".ipp", ".tcc", ".tlh", ".tli"]
HEADERS = _CC_HEADERS + [".cuh"]

# `cc_library` would compile or link these. They can arrive beside sources, from a filegroup or a genrule.
_ONLY_FOR_CC = [".a", ".asm", ".c", ".cl", ".lo", ".o", ".s", ".S", ".so"]

def sort_srcs(ctx):
    """Sorts `srcs` by kind.

    Args:
        ctx: The context of a HIP rule.

    Returns:
        A struct of `sources`, `headers`, and `textual`: the other files that a source may include.
    """
    found = struct(headers = [], sources = [], textual = [])
    for file in depset(ctx.files.srcs).to_list():
        ending = "." + file.extension
        if ending in _CC_HEADERS:
            found.headers.append(file)
        elif file.is_directory and ending not in HEADERS:
            found.sources.append(file)
            found.textual.append(file)
        elif ending in SOURCES:
            found.sources.append(file)
        elif ending in _ONLY_FOR_CC:
            fail("\n\n`srcs` of {} has {}, which is neither HIP, C++ nor a header.\n\n".format(ctx.label, file.short_path) +
                 "hint: put it in a cc_library, and that in `deps`\n")
        else:
            found.textual.append(file)
    return found

def expand(ctx, attribute, split = True):
    """Expands `$(location)` and Make variables in a list attribute.

    Args:
        ctx: The context of a HIP rule.
        attribute: The attribute's name.
        split: Whether to split each value into words, as a shell does.

    Returns:
        The words.
    """
    named = ["additional_compiler_inputs", "additional_linker_inputs", "data"]
    targets = {target.label: target for name in named for target in getattr(ctx.attr, name, [])}.values()
    values = [ctx.expand_make_variables(attribute, ctx.expand_location(value, targets), {}) for value in getattr(ctx.attr, attribute)]
    return [word for value in values for word in ctx.tokenize(value)] if split else values

def copts(ctx, features):
    """The words of `copts` and `cxxopts`."""
    feature = "no_copts_tokenization"
    is_whole = feature in ctx.features or cc_common.is_enabled(feature_configuration = features, feature_name = feature)
    return expand(ctx, "copts", split = not is_whole) + expand(ctx, "cxxopts", split = not is_whole)

def local_defines(ctx, deps):
    """`local_defines`, and the one that Bazel's runfiles library asks of its users."""
    libraries = [dep for dep in deps if dep.label.name == "runfiles" and dep.label.package in ["cc/runfiles", "tools/cpp/runfiles"]]
    return expand(ctx, "local_defines") + (['BAZEL_CURRENT_REPOSITORY="{}"'.format(ctx.label.workspace_name)] if libraries else [])

def include_folders(ctx):
    """The folders that `includes` names.

    Args:
        ctx: The context of a HIP rule.

    Returns:
        Each folder among the sources, and among the outputs.
    """
    folders = []
    for include in ctx.attr.includes:
        if include.startswith("/"):
            fail("`includes` of {} has the absolute path {}. Write it relative to the package.".format(ctx.label, include))
        names = []
        for name in ctx.label.package.split("/") + ctx.expand_make_variables("includes", include, {}).split("/"):
            if name == ".." and not names:
                fail("`includes` of {} has {}, which leaves the repository. Name a folder inside it.".format(ctx.label, include))
            elif name == "..":
                names.pop()
            elif name not in ["", "."]:
                names.append(name)
        folder = "/".join([name for name in [ctx.label.workspace_root] + names if name])
        folders += [folder or ".", (ctx.bin_dir.path + "/" + folder).rstrip("/")]
    return folders
