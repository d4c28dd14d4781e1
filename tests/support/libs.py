"""Compiles small real libraries and programs."""

import functools
import subprocess
import tempfile
from pathlib import Path


def _compile(source, flags, needs, cc):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in needs:
            Path(folder, name).write_bytes(content)
        links = ["-Wl,--no-as-needed", "-L.", *(f"-l:{name}" for name, _ in needs)] if needs else []
        argv = [cc, "-xc", "-", "-o", "out", *flags, *links]
        subprocess.run(argv, input=source, text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


@functools.cache
def library(soname, source="", needed=(), flags=(), cc="gcc"):
    """The bytes of a shared library whose DT_NEEDED has the sonames in `needed`."""
    needs = [(name, library(name, cc=cc)) for name in needed]
    named = [f"-Wl,-soname,{soname}"] if soname else []
    return _compile(source, ["-shared", "-fPIC", *named, *flags], needs, cc)


@functools.cache
def executable(source, flags=(), cc="gcc"):
    return _compile(source, flags, [], cc)


def finding_itself(name, way):
    """The source of `beside(path)`, which opens a file relative to its own library.

    The library finds itself by `dladdr`, or as the `first` or the `last` loaded object whose path holds `name`.
    rocBLAS takes the last, and hipBLASLt 6 and roctracer the first.
    """
    return rf"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
static int look_at(struct dl_phdr_info* object, size_t size, void* found) {{
  if (!strstr(object->dlpi_name, "{name}")) return 0;
  ((Dl_info*)found)->dli_fname = object->dlpi_name;
  return {int(way == "first")};
}}
static inline FILE* beside(const char* name) {{
  Dl_info self;
  char path[4096];
  {"dladdr(look_at, &self)" if way == "dladdr" else "dl_iterate_phdr(look_at, &self)"};
  snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname, name);
  return fopen(path, "r");
}}
"""
