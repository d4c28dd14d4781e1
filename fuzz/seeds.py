"""Usage: seeds.py TARGET FOLDER. Writes a fuzzer's first inputs, with the tests' builders."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from support import debs, fatbins
from wheels.builders import wheel

ROOT = Path(__file__).resolve().parent.parent
SMALL = ("-s", "-nostartfiles", "-Wl,-z,noseparate-code,-z,norelro")
HASH = "1" * 64
Seeds = list[str | bytes]


def compiled(source: str, *flags: str, language: str = "c") -> bytes:
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(["cc", "-x", language, "-", "-o", out.name, *flags], input=source, text=True, check=True)
        return Path(out.name).read_bytes()


def library(*flags: str) -> bytes:
    source = 'int puts(const char *); double cos(double); int own(double x) { return puts("libz.so.1") + cos(x); }'
    return compiled(source, "-shared", "-fPIC", *SMALL, "-Wl,-soname,libseed.so", "-lm", *flags)


def files(*patterns: str) -> Seeds:
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def apt_index() -> Seeds:
    stanza = (
        "Package: aa\nVersion: 1:2-3\nArchitecture: amd64\nProvides: bb (= 1), cc:any\nDepends: dd (>= 1) | ee,\n"
        f" ff [amd64]\nBreaks: gg\nPriority: required\nFilename: ./pool/a.deb\nSize: 1\nSHA256: {HASH}\n"
    )
    return [f"{stanza}\nPackage: Bb\nVersion: 1\n", "usr/lib/liba.so.1    libs/aa,non-free/libs/bb\n"]


def archive_formats() -> Seeds:
    members = {
        "usr/lib/libseed.so.1": library(),
        "usr/lib/libseed.so": debs.Symlink("libseed.so.1"),
        "usr/lib/copy": debs.HardLink("usr/lib/libseed.so.1"),
        "long" * 30: "text",
    }
    seeds: Seeds = [debs.deb(members, compression=kind) for kind in ("", "gz", "xz", "zst", "bz2")]
    seeds += wheel("a-1-py3-none-any.whl", {"a-1.data/scripts/run": "#!python -u\n"}).values()
    seeds.append(debs.zipped({"a/_devel.tar": debs.tarball({"b": "c"}), "a/link": (0o120777, "b")}, method=0))
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "holes").open("wb") as holes:
            holes.seek(100_000)
            holes.write(b"end")
        for form in ["--format=gnu", "--sparse-version=0.0", "--sparse-version=0.1", "--sparse-version=1.0"]:
            seeds.append(subprocess.check_output(["tar", "-cSb1", "--format=pax", form, "holes"], cwd=folder))
    return [*seeds, subprocess.check_output(["xz", "--block-size=600"], input=debs.tarball({"a": "b" * 900})[:2560])]


def archive_paths() -> Seeds:
    return [
        "\nd a\nf a/b\ns c a/b\nh d a/b\ns a/e ../c\ns f /a\nf f/g",
        "a\nf b\nh a/c b\ns a/d ../b\ns a/e .\nf a/e/F",
    ]


def elf_check() -> Seeds:
    program = "__thread int own; int main(void) { return own; }"
    return [
        *elf_edit(),
        *gpu_prune()[:1],
        library("-Wl,-F,libneeded.so,-rpath,$ORIGIN,-z,pack-relative-relocs,--hash-style=sysv"),
        compiled(program, *SMALL[::2], "-ftls-model=initial-exec", "-rdynamic"),
    ]


def elf_edit() -> Seeds:
    return [
        library("-Wl,--hash-style=gnu,--build-id,-rpath,/old"),
        library("-Wl,--hash-style=both,--build-id=none,--default-symver"),
    ]


def gpu_prune() -> Seeds:
    small = fatbins.code("gfx90a:xnack+", "gfx9-4-generic", "gfx1030", "amdgcnspirv", size=40)
    large = fatbins.bundle(fatbins.code("gfx803", size=9000), align=8)
    return [
        fatbins.library("libseed.so", [first, large], flags=(*SMALL, "-nostdlib", *more), exported=not more, align=8)
        for first, more in [
            (fatbins.bundle(small, align=8), ()),
            (fatbins.bundle(small, 3, align=8), ("-Wl,-z,pack-relative-relocs",)),
            (fatbins.bundle(small, 2, "zlib", align=8), ()),
        ]
    ]


def hip_object() -> Seeds:
    bundles = '.section __CLANG_OFFLOAD_BUNDLE__host-x86_64\n.section "__CLANG_OFFLOAD_BUNDLE__hip-amdgcn--gfx90a"\n'
    package = (
        ".section .llvm.offloading\n0: .long 0xad10ff10, 1\n.quad 3f-0b, 32, 40, 0, 72, 1, 0, 0, 1f-0b, 2f-0b\n"
        '1: .asciz "arch"\n2: .asciz "gfx942:xnack+"\n3:\n'
    )
    names = ".data\n.weak __hip_gpubin_handle\n__hip_gpubin_handle: .quad __hip_fatbin, __hipRegisterVar\n"
    return [compiled(code + names, "-c", language="assembler") for code in (bundles, package)]


def distroless_import() -> Seeds:
    url = "https://repo.radeon.com/rocm/apt/6.3.1"
    key = "/jammy/aa:amd64=1.0"
    package = {"name": "aa", "version": "1.0", "architecture": "amd64", "sha256": HASH, "size": 1, "suite": "jammy"}
    source = {"uris": [url], "components": ["main"], "architectures": ["amd64"], "types": ["deb"]}
    lock = {
        "version": 2,
        "dependency_sets": {"rocm": {"sets": {"amd64": {"/jammy/aa:amd64": "1.0"}}}},
        "packages": {key: package | {"filename": "pool/aa.deb", "depends_on": [key]}},
        "sources": {"jammy": source},
    }
    manifest = f"version: 1\nsources:\n  - channel: jammy main\n    url: &u {url}\narchs: [amd64]\npackages:\n  - aa\n"
    return [json.dumps(lock), manifest]


def keyring() -> Seeds:
    return [*files("src/sdk/*.asc"), subprocess.check_output(["gpg", "--dearmor"], input=files("src/sdk/*.asc")[0])]


def lock() -> Seeds:
    locks = [json.loads(text) for text in files("tests/lock/format1/*.json", "tests/released/*/accel.lock.json")]
    texts = [json.dumps(lock, separators=(",", ":")) for lock in locks]
    package = {"name": "aa", "version": "1", "arch": "amd64", "sha256": HASH, "urls": ["https://a.test/a.deb"]}
    distroless = json.dumps({"version": 1, "packages": [package | {"key": "aa_1_amd64", "dependencies": []}]})
    return [*texts, distroless, f"<<<<<<< a\n{texts[0]}\n=======\n{distroless}\n>>>>>>> b\n"]


def manifest() -> Seeds:
    source = '[[source]]\nurls = ["https://a.test"]\nsuite = "s"\ncomponents = ["main"]\ntrusted = true\n'
    lists = ['packages = [\n  # one\n  "aa", # two\n  "xx (>= 1) | yy"\n]\n', "# top\n\n", "packages = ['bb',]\r\n"]
    return [*(roots + source for roots in lists), *files("examples/**/accel.toml", "tests/*/*/accel.toml")]


def network_settings() -> Seeds:
    return [
        'https://me:p%40ss@a.test:8/b+c/d?e#f\n../g\nmachine a.test login me password "a b"\nmacdef x\ny\n\ndefault',
        "http://10.0.0.1/a/b\n10.0.0.0/8\nrewrite (.*)/(?<n>.*) m.test/$1/$2\nblock *\nallow m.test\n",
        "file:///a%20b\n//localhost/c\nall_blocked_message no\n",
        "http://[::1]:80/\n[::1]:80\n",
    ]


def relations() -> Seeds:
    return [
        "aa:any (>= 1:2.0~rc1-3) [amd64 arm64] | b+c(<<2), dd [!arm64] <!nocheck>",
        "1.0 0:1.00-0 1.0~a 1.0+b1-2 2:1",
    ]


def release_file() -> Seeds:
    return [f"Suite: a\nValid-Until: Sat, 21 Nov 2026 09:15:44 +0100\nSHA256:\n {HASH} 12 ./main/Packages\n"]


def tool_output() -> Seeds:
    return [
        ' "clang" "-cc1" "a \\"b\\""\n',
        "Target: x\n#include <...> search starts here:\n /execroot/a/../c++\n /b/own\n /c\nEnd of search list.\n",
        "a/b.h\nc.hpp\nd\n\n./a/b.h\n/usr/include/e.h\nd/../f.h\n<built-in>\n",
        "open\0file\t/a\0kernel\t1:2\tname.kd\0dispatch\t1:2\t0\0unknown\tcall\0",
    ]


def wheel_listings() -> Seeds:
    name = "a-1-py3-none-any.whl"
    link = f'<a href="../{name}#sha256={HASH}" data-requires-python="&gt;=3.9" data-yanked>a</a>'
    listed = {"filename": name, "url": f"file:///{name}", "hashes": {"sha256": HASH}, "yanked": "why"}
    return [
        f'<html><base href="https://b.test/c/"><body>{link}</body></html>',
        json.dumps({"meta": {"api-version": "1.1"}, "files": [listed]}),
        '<https://a.test/r?page=2>; rel="next", </r?page=9>; rel="last"',
        f'"a,""b",sha256={"A" * 43},1\r\nRECORD,,\n',
    ]


def wheel_name() -> Seeds:
    name = "jax_rocm7_pjrt-1!0.9.1rc2.post1+rocm7.2-1a-cp313-cp313t-manylinux_2_28_x86_64.linux_x86_64.whl"
    return [
        f"{name} 3.13-ft manylinux2014_x86_64 rocm-jax-v0.9.1-rc3",
        "lib/gfx110X/Tensile_gfx90a-xnack-_gfx10-3-generic.co a a gfx90a,GFX1031",
        "amdrocm-blas amdrocm-blas7.14-gfx942",
    ]


if __name__ == "__main__":
    target, folder = sys.argv[1:]
    make: Callable[[], Seeds] = globals()[target]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(make()):
        Path(folder, f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
