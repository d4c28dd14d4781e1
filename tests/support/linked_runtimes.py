"""Generates small runtimes from a seed, as `random_runtimes` does, but with real compilers and linkers.

Twists come before the link, where they change sources and flags, or after it, where they change what is shipped.
"""

import functools
import os
import random
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from support import libs
from support.elves import AARCH64_CC, dynamic, output, write
from support.random_runtimes import FOLDERS, HOST, Placed

COMPILERS = ("gcc", "clang")
LINKERS = ("bfd", "gold", "lld", "mold")
# By the ROCm rules, the first of these must be able to open the second.
OPENER, OPENED = "libamdhip64.so.5", "libamd_comgr.so.2"
BEFORE, AFTER = [], []


@dataclass(eq=False)
class File(Placed):
    path: str
    is_program: bool = False
    is_data: bool = False
    compiler: str = "gcc"
    linker: str = "bfd"
    soname: str | None = None
    source: list = field(default_factory=list)
    flags: list = field(default_factory=list)
    # Left out if this compiler or linker refuses them.
    optional_flags: list = field(default_factory=list)
    libraries: list = field(default_factory=list)
    search: str = ""
    versions: str = ""
    content: bytes = b""
    needed: list = field(default_factory=list)

    def build(self):
        with tempfile.TemporaryDirectory() as folder:
            for library in self.libraries:
                Path(folder, library.name).write_bytes(library.content)
            Path(folder, "versions").write_text(self.versions)
            flags = [f"-fuse-ld={self.linker}", "-w", "-L.", "-Wl,--no-as-needed,--allow-shlib-undefined"]
            flags += [] if self.is_program else ["-shared", "-fPIC"]
            flags += [f"-Wl,-soname,{self.soname}"] * bool(self.soname) + [self.search] * bool(self.search)
            flags += ["-Wl,--version-script=versions"] * bool(self.versions)
            names = [f"-l:{library.name}" for library in self.libraries]
            source = "\n".join([*self.source, "int main(void) { return 0; }" * self.is_program])
            for optional in (self.optional_flags, []):
                argv = [self.compiler, "-xc", "-", "-o", "out", *flags, *optional, *names, *self.flags]
                result = subprocess.run(argv, input=source, text=True, cwd=folder, capture_output=True, check=False)
                if result.returncode == 0:
                    break
            assert result.returncode == 0, (argv, source, result.stderr)
            self.content = Path(folder, "out").read_bytes()
            self.needed = dynamic(Path(folder, "out"), "NEEDED")


class Runtime:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.links, self.hard_links, self.folders, self.twists, self.uses = {}, {}, list(FOLDERS), [], 0
        self.libraries = [self.new_library(number) for number in range(rng.randint(2, 3))]
        self.files = list(self.libraries)
        for number, library in enumerate(self.libraries[1:], 1):
            if rng.random() < 0.8:
                self.link(rng.choice(self.libraries[:number]), library)
        if rng.random() < 0.4:
            self.program()
        self.apply(BEFORE, rng.choice([1, 2, 3]))
        for file in [*reversed(self.libraries), *(file for file in self.files if file.is_program)]:
            file.build()
        self.apply(AFTER, rng.choice([0, 1, 1, 2]))

    def apply(self, twists, count):
        for twist in self.rng.choices(twists, k=count):
            self.twists.append(twist.__name__)
            twist(self, self.rng)

    def new_file(self, path, **fields):
        file = File(path, compiler=self.rng.choice(COMPILERS), linker=self.rng.choice(LINKERS), **fields)
        return self.searching(file, self.rng.sample(FOLDERS[:3], 3))

    def searching(self, file, folders):
        tags = self.rng.choice(["disable", "disable", "enable"])
        file.search = folders and f"-Wl,--{tags}-new-dtags,-rpath," + ":".join(map(file.way_to, folders))
        return file

    def new_library(self, number):
        name = f"lib{number}" + self.rng.choice([".so", ".so.1", ".so.1", "-1.2.so", ".so.1d", ".debug"])
        source = [f"int function{number}(void) {{ return 0; }}", f"int variable{number} = 1;"]
        return self.new_file(f"{self.rng.choice(FOLDERS[:3])}/{name}", soname=name, source=source)

    def use(self, user, declaration, expression):
        self.uses += 1
        user.source.append(f"{declaration} long use{self.uses}(void) {{ return (long){expression}; }}")

    def link(self, user, library):
        number = self.libraries.index(library)
        user.libraries += [library] * (library not in user.libraries)
        if self.rng.random() < 0.5:
            self.use(user, f"int function{number}(void);", f"function{number}" + self.rng.choice(["()", ""]))
        else:
            self.use(user, f"extern int variable{number};", f"variable{number}")

    def program(self):
        if not any(file.is_program for file in self.files):
            flags = self.rng.choice([["-fPIE", "-pie"], ["-fno-pic", "-no-pie"]])
            self.files.append(self.new_file("bin/tool", is_program=True, flags=flags))
            self.link(self.files[-1], self.library())
        return next(file for file in self.files if file.is_program)

    def library(self):
        return self.rng.choice(self.libraries)

    def pair(self):
        """A file, and a library that it may link with no cycle."""
        number = self.rng.randrange(len(self.libraries))
        users = [*self.libraries[:number], *(file for file in self.files if file.is_program)]
        return self.rng.choice(users or [self.program()]), self.libraries[number]

    def is_free(self, path):
        return path not in [*self.links, *self.hard_links, *self.folders, *(file.path for file in self.files)]

    def write(self, root):
        for folder in self.folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for file in self.files:
            write(root / file.path, file.content)
        for path, file in self.hard_links.items():
            (root / path).hardlink_to(root / file.path)
        for path, target in self.links.items():
            (root / path).symlink_to(target)


def twist(stage, weight=1):
    return lambda function: stage.extend([function] * weight) or function


@twist(BEFORE, 6)
def flags(runtime, rng):
    after_z = "now lazy norelro nodelete nodlopen nodefaultlib initfirst interpose origin global execstack notext rel"
    after_z += " noseparate-code separate-loadable-segments pack-relative-relocs max-page-size=0x200000 nocombreloc"
    after_z += " max-page-size=0x400 rodynamic nognustack indirect-extern-access ibtplt nocopyreloc x86-64-v2"
    linker = "--hash-style=sysv --hash-style=gnu --as-needed -Bsymbolic -Bsymbolic-functions --default-symver -s"
    linker += " --gc-sections --icf=all --no-rosegment --rosegment --pack-dyn-relocs=relr --pack-dyn-relocs=android"
    linker += " --build-id=none --emit-relocs --apply-dynamic-relocs -Ttext-segment=0x10000000 --spare-dynamic-tags=9"
    compiler = "-O2 -g -fno-plt -fcf-protection -mcmodel=large -fstack-protector-all -nostartfiles -pthread"
    compiler += " -mno-direct-extern-access -fno-semantic-interposition -static-libgcc"
    choices = [f"-Wl,-z,{word}" for word in after_z.split()] + [f"-Wl,{word}" for word in linker.split()]
    file = rng.choice(runtime.files)
    chosen = rng.sample(choices + compiler.split(), 2)
    file.optional_flags += [flag for flag in chosen if not (file.is_program and flag == "-nostartfiles")]


@twist(BEFORE, 2)
def search_path(runtime, rng):
    runtime.searching(rng.choice(runtime.files), rng.sample(FOLDERS[:3], rng.randint(0, 2)))


@twist(BEFORE, 3)
def thread_local_data(runtime, rng):
    # Sums stay clear of the few bytes around 1,700 in which the answer depends on the program.
    (user, library), name = runtime.pair(), f"local{len(runtime.twists)}"
    library.source.append(f"__thread char {name}[{rng.choice([64, 704, 4096])}];")
    runtime.use(library, "", name)
    if rng.random() < 0.6:
        runtime.link(user, library)
        runtime.use(user, f"extern __thread char {name}[];", name)
    models = ["-ftls-model=initial-exec", "-ftls-model=initial-exec", "-mtls-dialect=gnu2"]
    rng.choice([user, library]).optional_flags.append(rng.choice(models))


@twist(BEFORE, 2)
def versions(runtime, rng):
    runtime.library().versions = rng.choice(["V1 { global: *; };", "V1 { function*; }; V2 { variable*; } V1;"])


@twist(BEFORE, 2)
def host_function(runtime, rng):
    name, library = rng.choice(
        [
            ("exp", "m"),
            ("pthread_create", "pthread"),
            ("arc4random", "c"),
            ("_Znwm", "stdc++"),
            ("_ZSt28__throw_bad_array_new_lengthv", "stdc++"),
            ("_Unwind_Resume", "gcc_s"),
        ]
    )
    file = rng.choice(runtime.files)
    runtime.use(file, f"void {name}();", name)
    file.flags += ["-fno-builtin", *[f"-l{library}"] * (file.is_program or rng.random() < 0.7)]


@twist(BEFORE)
def indirect_function(runtime, rng):
    (user, library), name = runtime.pair(), f"chosen{len(runtime.twists)}"
    library.source.append(f"static void {name}_a(void) {{}} void *{name}_choose(void) {{ return {name}_a; }}")
    library.source.append(f'void {name}(void) __attribute__((ifunc("{name}_choose")));')
    runtime.link(user, library)
    runtime.use(user, f"int {name}(void);", f"{name}()")


@twist(BEFORE, 2)
def leans_on_its_user(runtime, rng):
    (user, library), name = runtime.pair(), f"callback{len(runtime.twists)}"
    runtime.link(user, library)
    user.source.append(f"int {name}(void) {{ return 0; }}")
    runtime.use(library, rng.choice(["", "", "__attribute__((weak))"]) + f" int {name}(void);", f"{name}()")


@twist(BEFORE, 4)
def linked_and_opened(runtime, rng):
    """A program links a library that another opens, and that only a program may be able to load."""
    opener, opened, program = runtime.libraries[0], runtime.libraries[-1], runtime.program()
    if opener.name == OPENER:
        return
    for library, name in [(opener, OPENER), (opened, OPENED)]:
        library.path, library.soname = f"{library.folder}/{name}", name
    opener.source.append("void *dlopen(const char *, int); void _exit(int);")
    opener.source.append(
        f'__attribute__((constructor)) static void start(void) {{ if (!dlopen("{OPENED}", 2)) _exit(9); }}'
    )
    for library in rng.choice([[opened], [opened], [opener, opened], [opener]]):
        runtime.link(program, library)
    match rng.choice(["sound", "nodlopen", "tls", "no search path"]):
        case "nodlopen":
            opened.optional_flags.append("-Wl,-z,nodlopen")
        case "tls":
            runtime.use(opened, '__thread char large[4096] __attribute__((tls_model("initial-exec")));', "large")
        case "no search path":
            runtime.searching(opener, [])


@twist(AFTER, 3)
def another_build(runtime, rng):
    """The library that is shipped is not the one that the others were linked with."""
    library = runtime.library()
    twin = replace(library, linker=rng.choice(LINKERS))
    match rng.choice(["same", "versions", "hidden", "soname"]):
        case "versions":
            twin.versions = rng.choice(["", "V1 { global: *; };", "V2 { global: *; };", "V0 {}; V1 { function*; };"])
        case "hidden":
            twin.versions = "{ global: function*; local: *; };"
        case "soname":
            twin.soname = rng.choice([None, "libelse.so.3"])
    twin.build()
    folder = rng.choice([*FOLDERS[:3], *(f"{library.folder}/{name}" for name in ("tls", "x86_64"))])
    twin.path = f"{folder}/{library.name}"
    if twin.path == library.path:
        library.content, library.needed = twin.content, twin.needed
    elif runtime.is_free(twin.path):
        runtime.searching(twin, FOLDERS[:3]).build()
        runtime.files.append(twin)


@twist(AFTER, 4)
def link(runtime, rng):
    file = rng.choice([file for file in runtime.files if not file.is_data])
    # From a higher folder its search path would leave the bundle, which `check` refuses and the loader does not.
    depth = file.path.count("/")
    folder = rng.choice([folder for folder in (file.folder, *FOLDERS) if folder.count("/") + 1 >= depth])
    old, new = file.path, f"{folder}/{file.name}"
    way = os.path.relpath(new, file.folder)
    if file in runtime.hard_links.values() or not runtime.is_free(f"{old}.2"):
        return
    match rng.choice(["chain", "moved", "beside", "hard", "folder"]):
        case "chain":
            file.path += ".2.0"
            runtime.links |= {old: f"{Path(old).name}.2", f"{old}.2": f"./{file.name}"}
        case "moved" if runtime.is_free(new):
            file.path, runtime.links[old] = new, way
        case "beside" if runtime.is_free(new):
            runtime.links[new] = os.path.relpath(old, folder)
        case "hard" if runtime.is_free(new):
            runtime.hard_links[new] = file
        case "folder":
            runtime.links |= {"lib64": "lib", "other/up": "..", "lib/sub/self": "."}


@functools.cache
def impostors():
    """What may lie under a library's name, and whether a runtime may hold it there."""
    bare, main = ("-shared", "-fPIC", "-nostdlib"), "int main(void) { return 0; }"
    kernel = ("--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-nostdlib")
    with tempfile.TemporaryDirectory() as folder:
        whole, debug, archive = (Path(folder, name) for name in ("whole", "debug", "archive"))
        write(whole, libs.library("whole", flags=("-g",)))
        output("objcopy", "--only-keep-debug", whole, debug)
        output("ar", "rc", archive, whole)
        parts = [debug.read_bytes(), archive.read_bytes()]
    wrong = [libs.executable(main, flags) for flags in [("-c",), ("-pie",), ("-no-pie",), ("-static-pie", "-s")]]
    wrong += [libs.executable("", (*bare, flag)) for flag in ("-m32", "-mx32")]
    wrong += [libs.executable("", (*bare, flag), AARCH64_CC) for flag in ("-mlittle-endian", "-mbig-endian")]
    data = [b"/* GNU ld script */\nGROUP ( libelse.so.3 )\n", libs.executable("void f(void) {}", kernel, "clang")]
    return [(content, False) for content in (*parts, *wrong, b"#!/bin/sh\n")] + [(it, True) for it in data] * 6


@twist(AFTER, 4)
def impostor(runtime, rng):
    name = rng.choice([runtime.library().name, rng.choice(HOST[1:])])
    path, (content, is_data) = f"{rng.choice(FOLDERS[:3])}/{name}", rng.choice(impostors())
    if runtime.is_free(path) and (is_data or name.endswith((".so", ".1", ".6"))):
        if rng.random() < 0.2:
            runtime.folders.append(path)
        else:
            runtime.files.append(File(path, is_data=is_data, content=content))


@twist(AFTER)
def stripped(runtime, rng):
    file = runtime.library()
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder, "file"), file.content)
        tool = rng.choice([["strip"], ["llvm-strip"], ["llvm-strip", "--strip-sections"]])
        if subprocess.run([*tool, path], capture_output=True, check=False).returncode == 0:
            file.content = path.read_bytes()
