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
    """BUILD text that loads the symbol `name` from the file `bzl`."""
    return "load({}, {})\n".format(_literal(bzl), repr(name))

def _call(kind, kwargs, hdrs_glob = None):
    attrs = {name: _literal(value) for name, value in kwargs.items()}
    if hdrs_glob != None:
        attrs["hdrs"] = "{} + glob({})".format(attrs.get("hdrs", "[]"), repr(hdrs_glob))
    head = _load(_DEFINED_IN[kind], kind) if kind in _DEFINED_IN else ""
    return "{}{}(\n{})\n".format(head, kind, "".join(["    {} = {},\n".format(*item) for item in attrs.items()]))

def _cc_import(**kwargs):
    """BUILD text for a `cc_import`, with its load."""
    return _call("cc_import", kwargs)

def _cc_import_glob_hdrs(hdrs_glob, **kwargs):
    """BUILD text for a `cc_import` with globbed headers."""
    return _call("cc_import", kwargs, hdrs_glob)

def _cc_library(**kwargs):
    """BUILD text for a `cc_library`, with its load."""
    return _call("cc_library", kwargs)

def _cc_library_hdrs_glob(hdrs_glob, **kwargs):
    """BUILD text for a `cc_library` with globbed headers."""
    return _call("cc_library", kwargs, hdrs_glob)

def _filegroup(**kwargs):
    """BUILD text for a `filegroup`."""
    return _call("filegroup", kwargs)

def _patchelf(**kwargs):
    """BUILD text for a `patchelf`, with its load."""
    return _call("patchelf", kwargs)

build_text = struct(
    cc_import = _cc_import,
    cc_import_glob_hdrs = _cc_import_glob_hdrs,
    cc_library = _cc_library,
    cc_library_hdrs_glob = _cc_library_hdrs_glob,
    filegroup = _filegroup,
    load_ = _load,
    patchelf = _patchelf,
)
