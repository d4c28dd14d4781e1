"""The `patchelf` rule."""

load(":toolchain.bzl", "TOOLCHAIN_TYPE", "run_action")

visibility("public")

# The twin of `Edits` in src/elf/edit.rs, with `gfx`.
EDIT_ATTRS = {
    "soname": attr.string(doc = "The new DT_SONAME, and the output's name."),
    "add_needed": attr.string_list(doc = "Libraries to add to DT_NEEDED."),
    "remove_needed": attr.string_list(doc = "Libraries to remove from DT_NEEDED."),
    "replace_needed": attr.string_dict(doc = "DT_NEEDED entries to replace, old name to new."),
    "set_rpath": attr.string(doc = "Replaces the search path. It is written as DT_RPATH, which `LD_LIBRARY_PATH` cannot override."),
    "add_rpath": attr.string_list(doc = "Folders to append to the search path."),
    "remove_rpath": attr.string_list(doc = "Folders to remove from the search path."),
    "rename_dynamic_symbols": attr.string_dict(doc = "Dynamic symbols to rename, old name to new."),
    "gfx": attr.string_list(doc = "GPU targets. Embedded GPU code that none of them would load is removed."),
    "clear_execstack": attr.bool(doc = "Whether to stop the file from asking for an executable stack."),
    "strict": attr.bool(doc = "Whether naming an absent symbol, library, folder or GPU target is an error, not a warning."),
}

def edits_of(ctx):
    """The values of a rule's `EDIT_ATTRS`, as `patch` takes them."""
    return {name: getattr(ctx.attr, name) for name in EDIT_ATTRS}

def origin_entry(path, folder):
    """The search path entry from a file to a folder, both given from the top of one tree. Mirrors src/elf/origin.rs."""
    if path.rpartition("/")[0] == folder:
        return "$ORIGIN"
    return "$ORIGIN/" + "../" * path.count("/") + folder

def patch(ctx, src, out, **edits):
    """Registers the action that writes an edited copy of an ELF file.

    Args:
        ctx: The context of a rule that has the toolchain.
        src: The file to read.
        out: The file to write.
        **edits: Values by flag of `accel-repo patch`, with `_` for `-`: a string, list, dict or bool.
    """
    args = ctx.actions.args().add("patch").add(src).add("--out", out)
    for name, value in edits.items():
        flag = "--" + name.replace("_", "-")
        if type(value) == "dict":
            value = [old + "=" + new for old, new in value.items()]
        if type(value) == "list":
            args.add_all(value, format_each = flag + "=%s")
        elif type(value) == "string" and value:
            args.add(value, format = flag + "=%s")
        elif value:
            args.add(flag)
    run_action(ctx, arguments = [args], inputs = [src], outputs = [out], mnemonic = "AccelPatch", progress_message = "Patching %{output}")

def _patchelf_impl(ctx, **overrides):
    if "/" in ctx.attr.soname:
        fail("soname {} holds a slash. Give a file name.".format(repr(ctx.attr.soname)))
    out = ctx.actions.declare_file("{}/{}".format(ctx.label.name, ctx.attr.soname or ctx.file.src.basename))
    patch(ctx, ctx.file.src, out, **(edits_of(ctx) | overrides))
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

_ATTRS = {"src": attr.label(doc = "The library or program.", allow_single_file = True, mandatory = True)} | EDIT_ATTRS

patchelf = rule(
    doc = "Writes an edited copy of an ELF file to `<name>/<soname, else src's base name>`. Needs no patchelf binary.",
    implementation = _patchelf_impl,
    attrs = _ATTRS,
    toolchains = [TOOLCHAIN_TYPE],
)

def _patchelf_without_rpath_impl(ctx):
    return _patchelf_impl(ctx, set_rpath = [""])

patchelf_without_rpath = rule(
    doc = "For a manifest's table whose `set_rpath` is empty: it also removes the search path.",
    implementation = _patchelf_without_rpath_impl,
    attrs = _ATTRS,
    toolchains = [TOOLCHAIN_TYPE],
)
