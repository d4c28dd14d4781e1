"""Lets a program that links a hub's library start from beside its runfiles.

Such a program needs a search path that holds its own name, `$ORIGIN/main.runfiles/…`, which no library can know. Bazel
writes one, but only to its `_solib` folder, and a library that is loaded from there finds neither its siblings nor its
data. So that folder gets a forwarder with the library's name. src/bazel/forward.rs says how it works.
"""

load("@rules_cc//cc:cc_import.bzl", "cc_import")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load(":bundle_gfx.bzl", "files_for_every_gfx")
load(":runtime_parts.bzl", "HUB_FOLDER")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("public")

_FOLDER = "_forward"

def _forwarders_impl(ctx):
    library, outputs = ctx.file.library, ctx.outputs
    ctx.actions.symlink(output = outputs.interface, target_file = library)
    files = {name: getattr(outputs, name) for name in ["first", "second", "last"]}
    request = files | {"hub": ctx.label.workspace_name, "library": library}
    request_action(ctx, "forward", request, inputs = [library], outputs = files.values(), progress_message = "Writing %{output}")

_forwarders = rule(
    implementation = _forwarders_impl,
    attrs = {
        "first": attr.output(),
        "interface": attr.output(doc = "The library, under a name that `cc_import` takes for linking."),
        "last": attr.output(),
        "library": attr.label(allow_single_file = True, mandatory = True),
        "second": attr.output(),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def _can_import(soname):
    """Whether `cc_import` takes a file of this name. It refuses a version such as that of `libx.so.1-beta`."""
    parts = soname.rpartition(".so.")[2].split(".")
    return soname.endswith(".so") or all([part[:1].isdigit() and part.replace("_", "").isalnum() for part in parts])

def forwarded_library(name, soname, src, **kwargs):
    """A C++ target that links a library of the hub's runtime, and loads it through forwarders.

    `<name>.library` is the file for the linker.

    Args:
        name: The target's name.
        soname: The library's name in the runtime.
        src: The library.
        **kwargs: Attributes that all rules have.
    """
    files_for_every_gfx(name = name + ".library", src = src, **kwargs)
    if not _can_import(soname):
        cc_library(name = name, **kwargs)
        return
    first = "{}/{}".format(_FOLDER, soname)
    interface, second = first + ".so", first + ".forward"
    last = "{}/lib/{}.last".format(HUB_FOLDER, soname)
    _forwarders(name = name + ".files", library = name + ".library", first = first, interface = interface, second = second, last = last, **kwargs)
    cc_import(name = name + ".import", interface_library = interface, shared_library = first, **kwargs)
    cc_library(name = name, data = [second, last], deps = [name + ".import"], **kwargs)
