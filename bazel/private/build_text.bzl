"""BUILD text for one target at a time. Each piece loads its own rule, so pieces join in any order."""

visibility("//...")

_DEFINED_IN = {
    "cc_import": Label("@rules_cc//cc:cc_import.bzl"),
    "cc_library": Label("@rules_cc//cc:cc_library.bzl"),
    "patchelf": Label("//bazel:defs.bzl"),
}

def _plain(value):
    return str(value) if type(value) == "Label" else value

def _literal(value):
    return repr([_plain(item) for item in value] if type(value) == "list" else _plain(value))

def _load(bzl, name):
    return "load({}, {})\n".format(_literal(bzl), repr(name))

def _call(kind, kwargs, hdrs_glob = None):
    attrs = {name: _literal(value) for name, value in kwargs.items()}
    if hdrs_glob != None:
        attrs["hdrs"] = "{} + glob({})".format(attrs.get("hdrs", "[]"), repr(hdrs_glob))
    head = _load(_DEFINED_IN[kind], kind) if kind in _DEFINED_IN else ""
    return "{}{}(\n{})\n".format(head, kind, "".join(["    {} = {},\n".format(*item) for item in attrs.items()]))

build_text = struct(
    cc_import = lambda **kwargs: _call("cc_import", kwargs),
    cc_import_glob_hdrs = lambda hdrs_glob, **kwargs: _call("cc_import", kwargs, hdrs_glob),
    cc_library = lambda **kwargs: _call("cc_library", kwargs),
    cc_library_hdrs_glob = lambda hdrs_glob, **kwargs: _call("cc_library", kwargs, hdrs_glob),
    filegroup = lambda **kwargs: _call("filegroup", kwargs),
    load_ = _load,
    patchelf = lambda **kwargs: _call("patchelf", kwargs),
)
