"""Bare roots that hold one Debian suite's C and C++ libraries, and nothing else, to load files in."""

import functools
import re
import subprocess
from dataclasses import dataclass

from support import inputs, libs
from support.elves import LOADER, output, write
from support.needs import lacking

CEILINGS = {"bullseye": ("2.31", "3.4.28"), "bookworm": ("2.36", "3.4.30"), "trixie": ("2.41", "3.4.33")}
PACKAGES = ("libc6", "libstdc++6", "libgcc-s1")

# Enters a root, and then runs each line of its input there, since starting a process from Python
# costs more than loading does. It ends the output of each with a NUL and the wait status.
RUNNER = r"""
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
    if (chroot(words[1]) && (unshare(CLONE_NEWUSER) || chroot(words[1]))) return 1;
    if (chdir("/") || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0})) return 1;
    char line[8192];
    for (int status = 0; printf("%c%d\n", 0, status), fflush(stdout), fgets(line, sizeof line, stdin);) {
        char *origin = strtok(line, "\t\n"), *setting = strtok(NULL, "\t\n"), *argv[8] = {0};
        for (int i = 0; i < 7 && (argv[i] = strtok(NULL, "\t\n")); i++) {}
        if (!fork()) {
            close(0), dup2(1, 2), alarm(120);
            execve(argv[0], argv, (char *[]){origin, setting, "LD_BIND_NOW=1", "LD_WARN=1", "LD_DEBUG=reloc", NULL});
            perror("execve");
            _exit(126);
        }
        wait(&status);
    }
}
"""


@dataclass
class Outcome:
    status: int
    text: str

    @property
    def ok(self):
        return self.status == 0

    @property
    def has_started(self):
        """The loader has bound a program and run all constructors, whatever the program did next."""
        return "transferring control: " in self.text

    @property
    def files(self):
        """The libraries that the loader relocated."""
        return re.findall(r"relocation processing: (/\S+)", self.text)

    @property
    def complaint(self):
        lines = [line for line in self.text.splitlines() if not re.match(r"\s*\d+:\t", line)]
        return f"status {self.status}: " + " ".join(lines)


class System:
    def __init__(self, suite, folder):
        self.suite, self.root = suite, folder / suite
        self.root.mkdir()
        for deb in inputs.debian(suite, *PACKAGES, deps=False)[1]:
            output("dpkg-deb", "--extract", deb, self.root)
        for name in ("lib", "lib64"):
            if not (self.root / name).exists():
                (self.root / name).symlink_to(f"usr/{name}")
        write(self.root / "open", libs.executable(LOADER, self.link_flags(folder)))
        runner = write(folder / f"run-{suite}", libs.executable(RUNNER))
        self.runner = subprocess.Popen([runner, self.root], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self.runner.stdout.readline():
            lacking("namespaces", "entering a root needs root's rights or user namespaces")

    def link_flags(self, folder):
        """A program that this machine links would need a newer glibc than bullseye's."""
        if self.suite != "bullseye":
            return ("-ldl",)
        root = folder / "bullseye-dev"
        for deb in inputs.debian(self.suite, "libc6", "libc6-dev", "linux-libc-dev", deps=False)[1]:
            output("dpkg-deb", "--extract", deb, root)
        (root / "lib64/ld-linux-x86-64.so.2").unlink()
        (root / "lib64/ld-linux-x86-64.so.2").symlink_to("../lib/x86_64-linux-gnu/ld-linux-x86-64.so.2")
        return f"--sysroot={root}", f"-B{root}/usr/lib/x86_64-linux-gnu", f"-Wl,{root}/lib/x86_64-linux-gnu/libdl.so.2"

    @property
    def ceilings(self):
        """The flags that tell `check` of this system."""
        glibc, glibcxx = CEILINGS[self.suite]
        return f"--max-glibc={glibc}", f"--max-glibcxx={glibcxx}"

    def inside(self, path):
        return f"/{path.relative_to(self.root)}"

    def _run(self, origin, argv, old_cpu=False, setting="LD_PRELOAD="):
        # There is no /proc, from which the loader would learn a program's folder.
        variables = [f"LD_ORIGIN_PATH={origin}", "GLIBC_TUNABLES=glibc.cpu.hwcaps=-SSE4_2" if old_cpu else setting]
        self.runner.stdin.write("\t".join([*variables, *argv]).encode() + b"\n")
        self.runner.stdin.flush()
        text = b""
        while b"\0" not in text:
            line = self.runner.stdout.readline()
            assert line, "the runner has ended"
            text += line
        text, status = text.rsplit(b"\0", 1)
        return Outcome(int(status), text.decode(errors="replace"))

    def open(self, library, old_cpu=False, preload=None):
        """`dlopen` with RTLD_NOW, from a program that needs only libc. An old CPU is below x86-64-v2."""
        return self._run(
            "/", ["/open", self.inside(library)], old_cpu, f"LD_PRELOAD={self.inside(preload) if preload else ''}"
        )

    def start(self, program, *arguments, old_cpu=False):
        return self._run(self.inside(program.resolve().parent), [self.inside(program), *arguments], old_cpu)

    def trace(self, program):
        """As `ldd -r`: the loader binds a program and says what is missing, and runs none of it."""
        return self._run(self.inside(program.parent), [self.inside(program)], setting="LD_TRACE_LOADED_OBJECTS=1")

    def library(self, soname):
        return next(self.root.glob(f"**/x86_64-linux-gnu/{soname}"))

    def stop(self):
        self.runner.communicate()


@functools.cache
def exports(path):
    """A library's symbols, as (name, version, is_default, type)."""
    rows = (line.split() for line in output("readelf", "--dyn-syms", "-W", path).splitlines())
    defined = (row for row in rows if len(row) > 7 and row[0][:-1].isdigit() and "UND" not in row and "@" in row[-1])
    return [(*re.split("@+", row[-1]), "@@" in row[-1], row[3]) for row in defined]


@functools.cache
def versions(path):
    return re.findall(r"Flags: (?!BASE).* Index: .* Name: (\S+)", output("readelf", "--version-info", "-W", path))
