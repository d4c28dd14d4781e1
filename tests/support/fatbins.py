"""Builds libraries with embedded GPU code as clang lays it out, and reads that code back."""

import hashlib
import random
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
HOST = "host-x86_64-unknown-linux-gnu-"
SPIRV = "hip-spirv64-amd-amdhsa--amdgcnspirv"
# HIP's registration function is weak, so that a library loads with or without a runtime.
REGISTRATION = """
void *__hipRegisterFatBinary(const void *) __attribute__((weak));
struct record { unsigned magic, version; const void *bundle, *unused; };
#define RECORD(name, pointer) \\
    __attribute__((section(".hipFatBinSegment"), aligned(8))) \\
    static struct record name = {MAGIC, 1, pointer, 0}; \\
    __attribute__((constructor)) static void register_##name(void) { \\
        if (__hipRegisterFatBinary) __hipRegisterFatBinary(&name); \\
    }
"""


def name(target):
    return SPIRV if target == "amdgcnspirv" else f"hipv4-amdgcn-amd-amdhsa--{target}"


def code(*targets, size=20_000, seed=0):
    """A distinct code object for each target, by its name in a bundle."""
    return {name(target): random.Random(f"{seed} {target}").randbytes(size) for target in targets}


def bundle(objects, version=None, method="zstd", align=4096):
    """A plain bundle, or with `version` a compressed one."""
    objects = {HOST: b""} | objects
    table = MAGIC + struct.pack("<Q", len(objects))
    start, body = len(table) + sum(24 + len(key) for key in objects), b""
    for key, content in objects.items():
        body += bytes(-(start + len(body)) % align)
        table += struct.pack("<QQQ", start + len(body), len(content), len(key)) + key.encode()
        body += content
    return compressed(table + body, version, method) if version else table + body


def compressed(plain, version=3, method="zstd"):
    packed = zlib.compress(plain) if method == "zlib" else _zstd(plain, "--no-check", f"--stream-size={len(plain)}")
    layout = "<4sHHII8s" if version == 2 else "<4sHHQQ8s"
    sizes = (struct.calcsize(layout) + len(packed), len(plain))
    return struct.pack(layout, b"CCOB", version, method == "zstd", *sizes, hashlib.md5(plain).digest()) + packed


def _zstd(data, *flags):
    return subprocess.run(["zstd", "-c", *flags], input=data, capture_output=True, check=True).stdout


def unbundle(data):
    """The code objects of a bundle, by name. A compressed one must have true sizes and a true hash."""
    if data[:4] == b"CCOB":
        layout = struct.Struct("<4sHHII8s" if data[4] == 2 else "<4sHHQQ8s")
        _, _, method, size, unpacked, digest = layout.unpack_from(data)
        packed = data[layout.size : size]
        data = _zstd(packed, "-d") if method else zlib.decompress(packed)
        assert (len(data), hashlib.md5(data).digest()[:8]) == (unpacked, digest)
    assert data.startswith(MAGIC)
    objects, at = {}, 32
    for _ in range(struct.unpack_from("<Q", data, 24)[0]):
        offset, size, length = struct.unpack_from("<QQQ", data, at)
        assert offset + size <= len(data)
        objects[data[at + 24 : at + 24 + length].decode()] = data[offset : offset + size]
        at += 24 + length
    del objects[next(key for key in objects if key.startswith("host-"))]
    return objects


def linked(bundles, source="", flags=(), cc="gcc", exported=False, records=None, magic=0x48495046, align=4096):
    """A file that registers each of `bundles` with HIP when it is loaded.

    Bundle N is labelled `bundleN`, and `exported` makes that a dynamic symbol, as relocatable device code does.
    `records` are C expressions for what to register, by default each bundle once.
    """
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"#define MAGIC {magic}", REGISTRATION]
        for index, content in enumerate(bundles):
            label = f"bundle{index}"
            Path(folder, label).write_bytes(content)
            steps = ['.pushsection .hip_fatbin, \\"a\\"', f".balign {align}", f".globl {label}"]
            steps += [] if exported else [f".hidden {label}"]
            steps += [f".type {label}, %object", f'{label}: .incbin \\"{label}\\"', f".size {label}, . - {label}"]
            lines += ['__asm__("' + "\\n".join([*steps, ".popsection"]) + '");', f"extern const char {label}[];"]
        pointers = [f"bundle{index}" for index in range(len(bundles))] if records is None else records
        lines += [f"RECORD(record{index}, {pointer})" for index, pointer in enumerate(pointers)]
        argv = [cc, "-xc", "-", "-o", "out", *flags]
        subprocess.run(argv, input="\n".join([*lines, source]), text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def library(soname, bundles, source="", flags=(), **options):
    return linked(bundles, source, ("-shared", "-fPIC", f"-Wl,-soname,{soname}", *flags), **options)
