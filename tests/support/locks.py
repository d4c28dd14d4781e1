"""Writes locks directly, for tests of what reads them."""

import json

from support.debs import sha256


def pin(name, data, *urls, **fields):
    """A lock's entry for a package whose file holds `data`."""
    entry = {"name": name, "arch": "amd64", "version": "1.0", "urls": urls, "sha256": sha256(data), "size": len(data)}
    return entry | fields


def write_lock(folder, *packages, **fields):
    (folder / "accel.lock.json").write_text(json.dumps({"format": 1, "packages": packages, **fields}))


def stored(folder, data):
    """Where a mirror or the download cache keeps `data`."""
    return folder / "content_addressable/sha256" / sha256(data) / "file"
