"""A small locked stack that is shaped like ROCm, and a program that uses it."""

import subprocess

from support.libs import finding_itself
from support.project import USR_LIB, Project, installed

# It has a constructor and symbol versions, and takes a function over from the C library.
BASE = """
static int value;
__attribute__((constructor)) static void start(void) { value = 40; }
int base(void) { return value; }
int getppid(void) { return -7; }
"""
ROCBLAS = (
    finding_itself("rocblas.", "last")
    + r"""
int base(void);
static int value;
__attribute__((constructor)) static void start(void) { value = base(); }
int answer(void) {
  int more = 0;
  FILE* kernels = beside("rocblas/library/a_gfx90a.dat");
  return kernels && fscanf(kernels, "%d", &more) == 1 ? value + more : -1;
}
"""
)
MAIN = r"""
#include <stdio.h>
int answer(void), base(void), getppid(void);
int main(void) {
  printf("%d %d %d\n", answer(), base(), getppid());
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""
ANSWER = "42 40 -7"


def locked_project(bazel, tool, serve):
    """The hub is `@hub`, with `:rocblas` and `:base`. The program is main.c."""
    project = Project(bazel, tool, serve)
    versioned = ("-Wl,--default-symver",)
    project.apt.add("base", files=installed(USR_LIB, "libbase.so.1", BASE, flags=versioned))
    rocblas = installed(USR_LIB, "librocblas.so.5", ROCBLAS, ["libbase.so.1"], flags=versioned)
    project.apt.add("rocblas", files=rocblas | {f"{USR_LIB}/rocblas/library/a_gfx90a.dat": "2"}, depends="base")
    project.lock('packages = ["rocblas"]')
    bazel.write("main.c", MAIN)
    return project


def answers(*argv, env=None):
    """Runs the program, which must answer rightly and warn of nothing. Returns its mappings."""
    result = subprocess.run(argv, env=env or {}, cwd="/", capture_output=True, text=True, check=False)
    answer, _, maps = result.stdout.partition("\n")
    assert (answer, result.stderr) == (ANSWER, ""), result
    return maps
