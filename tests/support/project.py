"""A Bazel workspace with one hub over a generated apt repository."""

import os
import shutil
import subprocess

from support.debs import AptRepository, Symlink
from support.libs import executable, library

USR_LIB = "usr/lib/x86_64-linux-gnu"

# Opens argv[1] and prints what its function argv[2] returns, then the process's mappings.
LOADER = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  const char* (*function)(void) = library && argc > 2 ? dlsym(library, argv[2]) : 0;
  if (!library || (argc > 2 && !function)) return fprintf(stderr, "%s\n", dlerror()), 1;
  puts(function ? function() : "");
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""
HOST_LIBRARIES = ("ld-linux", "libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so", "libstdc++", "libgcc_s")


def installed(folder, soname, source="", needed=(), **options):
    """A library as a package holds it: a file, and a link by its soname."""
    content = library(soname, source, tuple(needed), **options)
    return {f"{folder}/{soname}.0.1": content, f"{folder}/{soname}": Symlink(f"{soname}.0.1")}


def returning(function, text):
    return f'const char* {function}(void) {{ return "{text}"; }}\n'


def mapped_libraries(maps):
    """The paths in /proc/self/maps of the libraries that are not glibc, libstdc++ or libgcc."""
    paths = {line.split(maxsplit=5)[-1] for line in maps.splitlines() if ".so" in line}
    return {path for path in paths if not os.path.basename(path).startswith(HOST_LIBRARIES)}


def load(library_path, *function, env=None):
    """Loads a library in an empty environment. Returns what the function returned, and what was mapped."""
    loader = library_path.parents[2] / "loader"
    loader.write_bytes(executable(LOADER))
    loader.chmod(0o755)
    result = subprocess.run(
        [loader, library_path, *function], env=env or {}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    answer, maps = result.stdout.split("\n", 1)
    return answer, mapped_libraries(maps)


def paths(folder):
    """The files under a folder, each by its path from there."""
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def relocated(files, name, destination):
    """Copies a bundle, given as its files and its folder's name, with every link dereferenced."""
    for file in files:
        parts = file.parts
        target = destination.joinpath(*parts[len(parts) - parts[::-1].index(name) :])
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if file.is_dir() else shutil.copy)(file, target)
    return destination


class Project:
    """Add packages to `apt`, then `lock` with a manifest, then build in `@hub`."""

    def __init__(self, bazel, tool, serve):
        self.bazel, self.tool = bazel, tool
        self.apt = AptRepository(tool.folder / "apt", arches=("amd64", "arm64"))
        self.server = serve(self.apt.root)
        self.install()

    def install(self, more="", repositories=()):
        names = ", ".join(f'"{name}"' for name in ["hub", *repositories])
        self.bazel.module(f"""
            rocm = use_extension("@rules_accel//bazel:extensions.bzl", "rocm_packages")
            rocm.install(name = "hub", manifest = "//:accel.toml", lock = "//:accel.lock.json", {more})
            use_repo(rocm, {names})
        """)

    def manifest(self, text, source_keys=""):
        self.apt.publish()
        return self.bazel.write("accel.toml", f"{text}\n{self.apt.source(self.server.url)}{source_keys}\n")

    def lock(self, text, *flags, source_keys=""):
        self.manifest(text, source_keys)
        self.tool("lock", *flags, cwd=self.bazel.workspace)
        self.server.requests.clear()

    @property
    def fetched(self):
        """The packages that Bazel has downloaded since the last `lock`."""
        return sorted(os.path.basename(path).split("_")[0] for path in self.server.paths)

    def bundle(self, target="@hub//:runtime", *flags):
        """Builds a bundle, and returns a copy of it in another place."""
        name = target.rpartition(":")[2]
        return relocated(self.bazel.files(target, *flags), name, self.tool.folder / "elsewhere" / name)
