"""Small valid wheels and wheelhouses, and the mark of a slow test."""

import base64
import hashlib

from support.debs import zipped

LINUX = "manylinux_2_28_x86_64"


def wheel(filename, files=None, tampered=None):
    """`{filename: content}`. Its package's `FILE` is that name. `tampered` replaces files behind RECORD's back."""
    name, version = filename.split("-")[:2]
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": f"FILE = {filename!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n",
    } | (files or {})
    lines = []
    for path, content in files.items():
        content = content.encode() if isinstance(content, str) else content
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        lines.append(f"{path},sha256={digest},{len(content)}\n")
    record = "".join(lines) + f"{info}/RECORD,,\n"
    return {filename: zipped(files | {f"{info}/RECORD": record} | (tampered or {}))}


def plugin(version, abi="cp312", family="7", platform=LINUX):
    return wheel(f"jax_rocm{family}_plugin-{version}-{abi.rstrip('t')}-{abi}-{platform}.whl")


def pjrt(version, family="7", platform=LINUX):
    return wheel(f"jax_rocm{family}_pjrt-{version}-py3-none-{platform}.whl")


def pair(version, abi="cp312", **options):
    return plugin(version, abi, **options) | pjrt(version, **options)


def wheelhouse(name, wheels):
    """A zip with the wheels in a folder of its own name."""
    return {f"{name}.zip": zipped({f"{name}/{file}": content for file, content in wheels.items()})}


def write_all(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
