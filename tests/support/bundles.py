"""Builds small bundles, and asks `accel-repo check` about them."""

import json

from support import libs
from support.elves import write

RPATH = "-Wl,--disable-new-dtags,-rpath,"
RUNPATH = "-Wl,--enable-new-dtags,-rpath,"


def put(path, source="", needed=(), rpath="$ORIGIN", flags=(), cc="gcc"):
    """Compiles a library whose soname is its file name."""
    search = (RPATH + rpath,) if rpath else ()
    return write(path, libs.library(path.name, source, tuple(needed), (*search, *flags), cc))


def opener(*names, function="dlopen"):
    """Source that opens each name."""
    calls = "".join(f'found += !!{function}("{name}", 2);' for name in names)
    return f"void *{function}(const char *, int); int opened(void) {{ int found = 0; {calls} return found; }}"


def verdict(tool, path, *flags):
    result = tool("check", path, "--json", *flags, status=None)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["findings"]) != report["ok"]
    return report


def brief(items):
    return [(item["file"], item["kind"], item["need"]) for item in items]


def findings(tool, path, *flags):
    return brief(verdict(tool, path, *flags)["findings"])


def write_lock(path, packages, **manifest):
    """A lock whose packages have the given `contents`, by name."""
    entries = [
        {"name": name, "arch": "amd64", "version": "1", "urls": ["file:///x.deb"], "sha256": "0" * 64, "contents": it}
        for name, it in sorted(packages.items())
    ]
    manifest = {"packages": sorted(packages), "arches": ["amd64"], **manifest}
    path.write_text(json.dumps({"format": 1, "manifest": manifest, "packages": entries}))
    return path


def holding(*sonames):
    return {"libraries": [{"path": f"usr/lib/{soname}", "soname": soname} for soname in sonames]}
