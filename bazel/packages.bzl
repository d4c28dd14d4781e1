"""Helpers for a module extension of your own."""

load("//bazel/private:build_text.bzl", "build_text")
load("//bazel/private:lock_file.bzl", "read_lock")

def _read(module_ctx, labels, arch = None):
    """Reads locks, ours or rules_distroless's version 1.

    Args:
        module_ctx: The extension's context.
        labels: A `Label`, or a list of them. A later lock's entry replaces an earlier one's.
        arch: If given, keeps that arch's entries and drops the arch level.

    Returns:
        `{name: {arch: entry}}`, or `{name: entry}` with `arch`.
    """
    entries = {}
    for label in labels if type(labels) in ["list", "tuple"] else [labels]:
        if type(label) != "Label":
            fail("packages.read got the string {0}, which rules_accel cannot resolve in your module. Pass Label({0}).".format(repr(label)))
        lock = read_lock(module_ctx, label)
        if not lock:
            fail("{} is missing, is not UTF-8, or is neither a format 1 lock nor a rules_distroless version 1 lock. ".format(label) +
                 "Write it with `accel-repo lock`, or convert it with `accel-repo import`.")
        for package in lock["packages"]:
            entries.setdefault(package["name"], {})[package["arch"]] = package
    if not arch:
        return entries
    chosen = {name: arches[arch] for name, arches in entries.items() if arch in arches}
    if entries and not chosen:
        locked = sorted({name: None for arches in entries.values() for name in arches})
        fail("No package is locked for {}. Pass one of: {}.".format(repr(arch), ", ".join(locked)))
    return chosen

packages = struct(
    read = _read,
    cc_import = build_text.cc_import,
    cc_import_glob_hdrs = build_text.cc_import_glob_hdrs,
    cc_library = build_text.cc_library,
    cc_library_hdrs_glob = build_text.cc_library_hdrs_glob,
    filegroup = build_text.filegroup,
    load_ = build_text.load_,
    patchelf = build_text.patchelf,
)
