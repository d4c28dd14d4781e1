"""Generates tarballs, zips, debs and apt repositories."""

import bz2
import gzip
import hashlib
import io
import lzma
import subprocess
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

COMPRESS = {
    "": lambda data: data,
    "gz": lambda data: gzip.compress(data, mtime=0),
    "xz": lambda data: lzma.compress(data, preset=0),
    "bz2": bz2.compress,
    "zst": lambda data: subprocess.run(["zstd", "-c"], input=data, stdout=subprocess.PIPE, check=True).stdout,
}


@dataclass
class Symlink:
    target: str


@dataclass
class HardLink:
    target: str


@dataclass
class Executable:
    content: bytes


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tarball(files, compression="", prefix="./"):
    """`files` maps a path to text, bytes, `Executable`, `Symlink` or `HardLink`."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, content in files.items():
            info = tarfile.TarInfo(prefix + path)
            if isinstance(content, Symlink):
                info.type, info.linkname, content = tarfile.SYMTYPE, content.target, b""
            elif isinstance(content, HardLink):
                info.type, info.linkname, content = tarfile.LNKTYPE, prefix + content.target, b""
            elif isinstance(content, Executable):
                info.mode, content = 0o755, content.content
            data = content.encode() if isinstance(content, str) else content
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return COMPRESS[compression](out.getvalue())


def zipped(files, method=zipfile.ZIP_DEFLATED):
    """`files` maps a path to text or bytes, or to a pair of a mode and those."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for path, content in files.items():
            info = zipfile.ZipInfo(path)
            if isinstance(content, tuple):
                info.external_attr, content = content[0] << 16, content[1]
            archive.writestr(info, content, method)
    return out.getvalue()


def ar(members):
    out = b"!<arch>\n"
    for name, data in members.items():
        out += f"{name:<16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
    return out


def deb(files, control="Package: test\nVersion: 1\nArchitecture: amd64\n", compression="gz"):
    data_name = f"data.tar.{compression}".rstrip(".")
    control_tar = tarball({"control": control}, "gz")
    return ar({"debian-binary": b"2.0\n", "control.tar.gz": control_tar, data_name: tarball(files, compression)})


class AptRepository:
    """An unsigned repository on disk. `add` packages, then `publish`."""

    def __init__(self, root, suite="stable", arches=("amd64",)):
        self.root, self.suite, self.arches = Path(root), suite, arches
        self.stanzas = []

    def add(self, name, version="1.0", files=None, arch="amd64", **fields):
        """Further fields are keywords: `depends="a | b"`, `pre_depends="c"`."""
        control = f"Package: {name}\nVersion: {version}\nArchitecture: {arch}\n"
        control += "".join(f"{key.replace('_', '-').title()}: {value}\n" for key, value in fields.items())
        data = deb({f"usr/share/doc/{name}/copyright": version} if files is None else files, control)
        filename = f"pool/{name}_{version.split(':')[-1]}_{arch}.deb"
        self.write(filename, data)
        self.stanzas.append((arch, f"{control}Filename: {filename}\nSize: {len(data)}\nSHA256: {sha256(data)}\n"))
        return self

    def write(self, path, data):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data)

    def publish(self, compressions=("gz",), release_fields=""):
        release = f"Suite: {self.suite}\nArchitectures: {' '.join(self.arches)}\nComponents: main\n"
        release += f"{release_fields}SHA256:\n"
        for arch in self.arches:
            index = "\n".join(text for of, text in self.stanzas if of in (arch, "all")).encode()
            for compression in compressions:
                path, data = f"main/binary-{arch}/Packages.{compression}".rstrip("."), COMPRESS[compression](index)
                self.write(f"dists/{self.suite}/{path}", data)
                release += f" {sha256(data)} {len(data)} {path}\n"
        self.write(f"dists/{self.suite}/Release", release.encode())
        return self

    def source(self, url=None):
        """The manifest's table for this repository."""
        url = url or self.root.as_uri()
        return f'\n[[source]]\nurls = ["{url}"]\nsuite = "{self.suite}"\ncomponents = ["main"]\ntrusted = true\n'
