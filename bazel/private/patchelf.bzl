"""The `patchelf` rule."""

load(":toolchain.bzl", "TOOLCHAIN_TYPE", "run_action")

visibility("public")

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
    run_action(ctx, "AccelPatch", [args], [src], [out], "Patching %{output}")

def _patchelf_impl(ctx, set_rpath = None):
    if "/" in ctx.attr.soname:
        fail("soname {} holds a slash. Give a file name.".format(repr(ctx.attr.soname)))
    out = ctx.actions.declare_file("{}/{}".format(ctx.label.name, ctx.attr.soname or ctx.file.src.basename))
    patch(
        ctx,
        ctx.file.src,
        out,
        soname = ctx.attr.soname,
        add_needed = ctx.attr.add_needed,
        remove_needed = ctx.attr.remove_needed,
        replace_needed = ctx.attr.replace_needed,
        set_rpath = set_rpath or ctx.attr.set_rpath,
        add_rpath = ctx.attr.add_rpath,
        remove_rpath = ctx.attr.remove_rpath,
        rename_symbol = ctx.attr.rename_dynamic_symbols,
        gfx = ctx.attr.gfx,
        clear_execstack = ctx.attr.clear_execstack,
        strict = ctx.attr.strict,
    )
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

_ATTRS = {
    "src": attr.label(doc = "The library or program.", allow_single_file = True, mandatory = True),
    "soname": attr.string(doc = "The new DT_SONAME, and the output's name."),
    "add_needed": attr.string_list(doc = "Libraries to add to DT_NEEDED."),
    "remove_needed": attr.string_list(doc = "Libraries to remove from DT_NEEDED."),
    "replace_needed": attr.string_dict(doc = "DT_NEEDED entries to replace, old name to new."),
    "set_rpath": attr.string(doc = "Replaces the search path. It is written as DT_RPATH."),
    "add_rpath": attr.string_list(doc = "Folders to append to the search path."),
    "remove_rpath": attr.string_list(doc = "Folders to remove from the search path."),
    "rename_dynamic_symbols": attr.string_dict(doc = "Dynamic symbols to rename, old name to new."),
    "gfx": attr.string_list(doc = "GPU targets. Embedded GPU code that none of them would load is removed."),
    "clear_execstack": attr.bool(doc = "Whether to stop the file from asking for an executable stack."),
    "strict": attr.bool(doc = "Whether naming an absent symbol, library, folder or GPU target is an error, not a warning."),
}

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
