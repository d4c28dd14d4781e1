"""Generates small runtimes from a seed: a sound graph of files first, and then up to three twists.

A twist may break the runtime or be harmless. Only the loader knows which, so nothing here says so.
"""

import random
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from support import elf_writer as w
from support.elf_writer import Elf, Symbol

FOLDERS = ("lib", "lib/sub", "other", "bin")
HOST = ("libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1")
RELOCATIONS = (w.R_64, w.R_GLOB_DAT, w.R_JUMP_SLOT)
TWISTS = []


class Placed:
    """A file with a `path` in its runtime."""

    @property
    def name(self):
        return PurePosixPath(self.path).name

    @property
    def folder(self):
        return str(PurePosixPath(self.path).parent)

    def way_to(self, folder):
        return "$ORIGIN/" + "../" * (self.folder.count("/") + 1) + folder


@dataclass(eq=False)
class File(Placed):
    path: str
    elf: Elf
    is_program: bool = False
    is_data: bool = False
    mode: int = 0o755
    # Changes the encoded bytes.
    damage: object = None

    @property
    def needed(self):
        return [name for _, name in self.elf.needed]

    def need(self, name, tag=w.NEEDED):
        if name not in (name for _, name in self.elf.needed):
            self.elf.needed.append((tag, name))


class Runtime:
    def __init__(self, seed, host_symbols):
        """`host_symbols` has, by soname, a list of (name, version) for each version."""
        self.rng = rng = random.Random(seed)
        self.host_symbols = host_symbols
        self.links, self.hard_links, self.folders, self.twists = {}, {}, list(FOLDERS), []
        self.libraries = [self.new_library(number) for number in range(rng.randint(1, 5))]
        self.files = list(self.libraries)
        for number, library in enumerate(self.libraries[1:], 1):
            for user in rng.sample(self.libraries[:number], min(number, rng.choice([0, 1, 1, 1, 2]))):
                self.link(user, library)
        if rng.random() < 0.35:
            self.new_program()
        for file in self.files:
            folders = [file.way_to(folder) for folder in rng.sample(FOLDERS[:3], 3)]
            setattr(file.elf, rng.choice(["rpath", "rpath", "runpath"]), ":".join(folders))
            if file.is_program or rng.random() < 0.7:
                file.need("libc.so.6")
        for twist in rng.choices(TWISTS, k=rng.choice([1, 1, 2, 2, 3])):
            self.twists.append(twist.__name__)
            twist(self, rng)

    def new_library(self, number):
        rng, name = self.rng, f"lib{number}.so" + self.rng.choice(["", ".1"])
        version = rng.choice([None, f"V{number}_1"])
        exports = [Symbol(f"s{number}{letter}", version, relocation=rng.choice([None, w.R_64])) for letter in "ab"]
        hashes = rng.choice([("gnu",), ("gnu",), ("sysv",), ("gnu", "sysv")])
        return File(f"{rng.choice(FOLDERS[:3])}/{name}", Elf(name, exports=exports, hashes=hashes))

    def new_program(self):
        is_fixed = self.rng.random() < 0.4
        elf = Elf(interpreter=w.INTERPRETER, is_fixed=is_fixed, flags_1=0 if is_fixed else w.PIE)
        program = File(f"{self.rng.choice(['bin', 'lib/sub'])}/tool{len(self.files)}", elf, is_program=True)
        self.files.append(program)
        self.link(program, self.library())
        return program

    def link(self, user, library):
        user.need(library.name)
        self.use(user, library)

    def use(self, user, library, /, **changes):
        symbol = self.rng.choice(library.elf.exports)
        relocation = self.rng.choice(RELOCATIONS + (w.R_COPY,) * user.is_program)
        wanted = Symbol(symbol.name, symbol.version, symbol.version and library.name, relocation=relocation)
        user.elf.imports.append(replace(wanted, **changes))

    def file(self):
        return self.rng.choice(self.files)

    def library(self):
        return self.rng.choice(self.libraries)

    def program(self):
        return next((file for file in self.files if file.is_program), None) or self.searching(self.new_program())

    def searching(self, file):
        file.elf.rpath = ":".join(file.way_to(folder) for folder in FOLDERS[:3])
        file.need("libc.so.6")
        return file

    def export(self):
        return self.rng.choice(self.library().elf.exports)

    def is_free(self, path):
        return path not in [*self.links, *self.folders, *(file.path for file in self.files)]

    def write(self, root):
        for folder in self.folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for file in self.files:
            path, content = root / file.path, file.elf.encode()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.damage(content) if file.damage else content)
            path.chmod(file.mode)
        for path, target in self.links.items():
            (root / path).symlink_to(target)


def twist(weight=1):
    return lambda function: TWISTS.extend([function] * weight) or function


def overwrite(offset, *values):
    return lambda content: content[:offset] + bytes(values) + content[offset + len(values) :]


@twist(6)
def search_path(runtime, rng):
    file = runtime.file()
    ways = [file.way_to(folder) for folder in FOLDERS[:3]]
    entries = [*ways, "$ORIGIN", "${ORIGIN}/.", ways[0] + "//", ways[0] + "/none/..", "/" + ways[2], ways[0] + "/none"]

    def some():
        return ":".join(rng.sample(entries, rng.randint(0, 4)))

    file.elf.rpath, file.elf.runpath = rng.choice([(None, None), (some(), None), (None, some()), (some(), some())])


@twist(2)
def only_the_first_searches(runtime, rng):
    for file in runtime.libraries[1:]:
        file.elf.rpath = file.elf.runpath = None


@twist(3)
def another_need(runtime, rng):
    user, other = runtime.file(), runtime.file()
    names = [other.name, other.name, "libnone.so.1", "", f"{user.way_to(other.folder)}/{other.name}"]
    user.need(rng.choice(names), rng.choice([w.NEEDED, w.NEEDED, w.FILTER, w.AUXILIARY][: 1 if user.is_program else 4]))


@twist(2)
def forgotten_need(runtime, rng):
    needed = runtime.file().elf.needed
    if needed:
        needed.pop(rng.randrange(len(needed)))


@twist(2)
def another_name(runtime, rng):
    library = runtime.library()
    old = library.path
    library.path += ".2"
    if rng.random() < 0.7:
        runtime.links[old] = library.name


@twist(2)
def another_soname(runtime, rng):
    runtime.library().elf.soname = rng.choice([None, "libelse.so.3", runtime.library().name])


@twist(3)
def namesake(runtime, rng):
    """A second file of the same name, which the loader may meet first."""
    library = runtime.library()
    path = f"{rng.choice(FOLDERS[:3])}/{library.name}"
    if not runtime.is_free(path):
        return
    twin = File(path, Elf(library.elf.soname, exports=[replace(symbol) for symbol in library.elf.exports]))
    match rng.choice(["same", "poorer", "poorer", "folder", "link", "for a gpu"]):
        case "folder":
            return runtime.folders.append(path)
        case "link" if path.count("/") < library.path.count("/"):
            # From there its search path would leave the bundle, which `check` refuses and the loader does not.
            return
        case "link":
            return runtime.links.update({path: "../" * path.count("/") + library.path})
        case "poorer":
            twin.elf.exports.pop()
        case "for a gpu":
            twin.damage, twin.is_data = overwrite(18, 224, 0), True
    runtime.files.append(twin)


@twist()
def variant_for_newer_cpus(runtime, rng):
    library = runtime.library()
    path = f"{library.folder}/glibc-hwcaps/x86-64-v2/{library.name}"
    exports = [replace(symbol) for symbol in library.elf.exports[: rng.choice([1, 2, 9])]]
    if runtime.is_free(path):
        runtime.files.append(File(path, Elf(library.elf.soname, exports=exports)))


@twist(3)
def underlinked(runtime, rng):
    changes = rng.choice([{}, {"version": None, "library": None}])
    user, library = runtime.file(), runtime.library()
    if user is not library:
        runtime.use(user, library, **changes)


@twist(2)
def unknown_import(runtime, rng):
    changes = rng.choice([{}, {"bind": w.WEAK}, {"relocation": None}, {"visibility": w.HIDDEN}])
    runtime.file().elf.imports.append(replace(Symbol("nowhere", relocation=w.R_GLOB_DAT), **changes))


@twist(4)
def odd_export(runtime, rng):
    key, values = rng.choice(
        [
            ("name", ["renamed"]),
            ("bind", [w.LOCAL, w.WEAK, w.UNIQUE, 5]),
            ("type", [w.NO_TYPE, w.FUNCTION, w.SECTION, w.FILE]),
            ("visibility", [1, w.HIDDEN, w.PROTECTED]),
            ("has_value", [False]),
        ]
    )
    library = runtime.library()
    symbol = rng.choice(library.elf.exports)
    setattr(symbol, key, rng.choice(values))


@twist(5)
def other_versions(runtime, rng):
    elf = runtime.library().elf
    old = [symbol.version for symbol in elf.exports if symbol.version]
    elf.versions = rng.choice([[], old, ["FIRST", *old]])
    for symbol in rng.sample(elf.exports, rng.randint(1, 2)):
        symbol.version = rng.choice([None, None, "NEW", symbol.version])
        symbol.is_default = not symbol.version or rng.random() < 0.6
    if rng.random() < 0.3:
        elf.exports.append(Symbol(elf.exports[0].name, "NEWEST", is_default=rng.random() < 0.7))


@twist(2)
def version_need(runtime, rng):
    elf, library = runtime.file().elf, rng.choice([runtime.library().name, *HOST[:2]])
    version = rng.choice(["NEW", "GLIBC_2.19", "GLIBC_2.2.5", "GLIBC_2.38", "V0_1"])
    elf.version_needs.append((library, version))
    if rng.random() < 0.4:
        elf.weak_versions.add(version)


@twist(10)
def host_symbol(runtime, rng):
    file, library = runtime.file(), rng.choice(HOST)
    groups = runtime.host_symbols[library]
    name, version = rng.choice(rng.choice(rng.choice([groups, groups[-4:]])))
    symbol = Symbol(name, version, library, relocation=rng.choice(RELOCATIONS))
    match rng.choice(["sound", "sound", "unversioned", "unversioned", "misspelt", "misversioned", "weak"]):
        case "unversioned":
            symbol.version = symbol.library = None
        case "misspelt":
            symbol = rng.choice([replace(symbol, name=name + "x"), Symbol(name + "x", relocation=w.R_64)])
        case "misversioned":
            symbol.version = rng.choice(rng.choice(groups))[1]
        case "weak":
            file.elf.weak_versions.add(version)
            symbol.bind = rng.choice([w.WEAK, w.GLOBAL])
    file.elf.imports.append(symbol)
    rng.choice([file, file, runtime.file()]).need(rng.choice([library, library, library, "libstdc++.so.6"]))


@twist(2)
def host_library(runtime, rng):
    names = "libc.so libc.so.7 libm.so libstdc++.so.5 libgcc_s.so.2 libdl.so.2 libpthread.so.0 libnss_files.so.2"
    runtime.file().need(rng.choice([*names.split(), "ld-linux-aarch64.so.1", "ld-linux-x86-64.so.2"]))


@twist()
def own_copy_of_a_host_library(runtime, rng):
    name = rng.choice(HOST[1:3])
    if runtime.is_free(f"lib/{name}") and not any(file.name in HOST for file in runtime.files):
        runtime.files.append(File(f"lib/{name}", Elf(name, exports=[Symbol("own", "OWN")])))
        runtime.file().need(name)


@twist(3)
def link_flags(runtime, rng):
    file = runtime.file()
    file.elf.flags_1 |= rng.choice([w.NO_OPEN, w.NO_OPEN, w.NO_DEFAULT_FOLDERS, w.NO_DEFAULT_FOLDERS, w.PIE, 8, 1])
    if rng.random() < 0.5:
        file.need(rng.choice(HOST))


@twist(2)
def stack(runtime, rng):
    runtime.file().elf.stack_flags = rng.choice([7, None])


@twist(3)
def thread_local_data(runtime, rng):
    # Sums stay clear of the few bytes around 1,700 in which the answer depends on the program.
    for file in rng.sample(runtime.files, min(len(runtime.files), rng.randint(1, 2))):
        file.elf.tls_size, file.elf.tls_align = rng.choice([64, 1024, 4096]), rng.choice([8, 8, 64, 128])
        file.elf.uses_static_tls = rng.random() < 0.6
        if not file.is_program and rng.random() < 0.4 and (user := runtime.file()) is not file:
            name = f"tls_of_{file.name}"
            file.elf.exports.append(Symbol(name, type=w.TLS))
            user.need(file.name)
            user.elf.imports.append(Symbol(name, type=w.TLS, relocation=rng.choice([w.R_TPOFF, w.R_DTPMOD])))


@twist()
def packed_relocations(runtime, rng):
    file = runtime.file()
    file.elf.has_relr = True
    file.elf.version_needs += rng.choice([[], [("libc.so.6", "GLIBC_2.2.5")], [("libc.so.6", "GLIBC_ABI_DT_RELR")]])


@twist()
def properties(runtime, rng):
    library = runtime.library()
    library.elf.properties = rng.choice([{w.ISA_NEEDED: 1}, {w.ISA_NEEDED: 0x21}, *[{w.FEATURES_NEEDED: 1}] * 2])
    for symbol in library.elf.exports:
        symbol.visibility = w.PROTECTED


@twist(5)
def damaged_tables(runtime, rng):
    file = runtime.file()
    faults = ["bloom size", "empty bloom", "definition revision", "definition hash", "need revision", "need hash"]
    faults += ["version table", "relocation type", "relocation size", "plt kind", "read-only target"]
    faults += ["text relocations", "misaligned", "no segments"]
    faults += [] if file.is_program else ["segment order", "no dynamic", "empty dynamic"]
    if file.elf.imports and all(symbol.relocation == w.R_64 for symbol in file.elf.imports):
        faults += ["relative count"] * 4
    file.elf.faults = {rng.choice(faults)}


@twist()
def no_hash_table(runtime, rng):
    runtime.file().elf.hashes = ()


@twist(5)
def damaged_header(runtime, rng):
    fields = {0: [0], 4: [1], 5: [2], 6: [0], 7: [3, 9, 97], 8: [1], 12: [1], 16: [1, 2, 4], 18: [3, 183, 99], 20: [2]}
    fields |= {48: [1], 52: [0], 54: [32], 58: [0], 60: [9], 39: [1], 47: [1]}
    offset = rng.choice(list(fields))
    runtime.library().damage = rng.choice(
        [
            *[overwrite(offset, rng.choice(fields[offset]))] * 6,
            overwrite(7, 3, rng.choice([1, 3, 4])),
            lambda content: content[: (0, 10, 63, 200, 1000)[offset % 5]],
            lambda content: bytes(len(content)),
            lambda content: b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n",
            lambda content: content + b"a signature",
        ]
    )


@twist(3)
def odd_program(runtime, rng):
    program = runtime.program()
    match rng.choice(["interpreter", "mode", "soname", "abi", "exports", "link"]):
        case "interpreter":
            program.elf.interpreter = rng.choice(["/lib/ld-musl-x86_64.so.1", "/opt/glibc/ld.so", "ld.so"])
        case "mode":
            program.mode = 0o644
        case "soname":
            program.elf.soname = rng.choice([program.name, runtime.library().name])
        case "abi":
            program.damage = overwrite(7, 9)
        case "exports":
            program.elf.exports.append(Symbol("callback"))
            runtime.library().elf.imports.append(Symbol("callback", relocation=w.R_JUMP_SLOT))
        case "link":
            runtime.links["alias"] = program.path


@twist()
def library_that_can_be_run(runtime, rng):
    elf = runtime.library().elf
    elf.interpreter, elf.soname = w.INTERPRETER, rng.choice([None, elf.soname])
