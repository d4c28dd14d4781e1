"""Writes x86-64 libraries and programs byte by byte: far faster than a linker, and free to break its rules."""

import struct
from dataclasses import dataclass, field

INTERPRETER = "/lib64/ld-linux-x86-64.so.2"
# mov eax, 231; xor edi, edi; syscall. It is `exit(0)`.
EXIT = bytes.fromhex("b8e700000031ff0f05")
# How much further from the start the writable segment lies in memory than in the file.
GAP = 0x10000

NEEDED, AUXILIARY, FILTER = 1, 0x7FFFFFFD, 0x7FFFFFFF
LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
NO_TYPE, OBJECT, FUNCTION, SECTION, FILE, TLS = 0, 1, 2, 3, 4, 6
HIDDEN, PROTECTED = 2, 3
R_64, R_COPY, R_GLOB_DAT, R_JUMP_SLOT, R_RELATIVE, R_DTPMOD, R_TPOFF = 1, 5, 6, 7, 8, 16, 18
NO_OPEN, NO_DEFAULT_FOLDERS, PIE = 0x40, 0x800, 0x8000000
ISA_NEEDED, FEATURES_NEEDED = 0xC0008002, 0xB0008000


@dataclass
class Symbol:
    name: str
    version: str | None = None
    # For an import, the library that its version is needed from.
    library: str | None = None
    is_default: bool = True
    bind: int = GLOBAL
    type: int = OBJECT
    visibility: int = 0
    has_value: bool = True
    # The type of a relocation that refers to it.
    relocation: int | None = None


@dataclass
class Elf:
    soname: str | None = None
    # Pairs of a tag and a name.
    needed: list = field(default_factory=list)
    rpath: str | None = None
    runpath: str | None = None
    exports: list = field(default_factory=list)
    imports: list = field(default_factory=list)
    # Versions that are defined or needed besides those of the symbols. A need is (library, version).
    versions: list = field(default_factory=list)
    version_needs: list = field(default_factory=list)
    weak_versions: set = field(default_factory=set)
    hashes: tuple = ("gnu",)
    flags_1: int = 0
    interpreter: str | None = None
    is_fixed: bool = False
    stack_flags: int | None = 6
    tls_size: int = 0
    tls_align: int = 8
    uses_static_tls: bool = False
    has_relr: bool = False
    properties: dict = field(default_factory=dict)
    # Names of deliberate faults; see where `faults` is read.
    faults: set = field(default_factory=set)

    def encode(self):
        return _Writer(self).encode()


def gnu_hash(name):
    value = 5381
    for byte in name.encode():
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def sysv_hash(name):
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def pack(layout, *values):
    return struct.pack("<" + layout, *values)


class _Writer:
    HEADERS = 64 + 8 * 56

    def __init__(self, elf):
        self.elf, self.faults = elf, elf.faults
        self.base = 0x400000 if elf.is_fixed else 0
        self.text = bytearray(self.HEADERS)
        self.strings = bytearray(1)
        self.dynamic = []
        # A program defines the variables that it copies.
        copies = [symbol for symbol in elf.imports if symbol.relocation == R_COPY]
        self.undefined = [symbol for symbol in elf.imports if symbol.relocation != R_COPY]
        self.defined = elf.exports + copies
        self.symbols = self.undefined + self.defined

    def string(self, text):
        self.strings += text.encode() + b"\0"
        return len(self.strings) - len(text.encode()) - 1

    def place(self, content, tag=None):
        """Appends to the read-only segment, and returns the offset."""
        self.text += bytes(-len(self.text) % 8)
        offset = len(self.text)
        self.text += content
        if tag:
            self.dynamic.append((tag, self.base + offset))
        return offset

    def write_hashes(self):
        first = 1 + len(self.undefined)
        if "gnu" in self.elf.hashes:
            hashes = [gnu_hash(symbol.name) for symbol in self.defined]
            chain = [value & ~1 | (number == len(hashes)) for number, value in enumerate(hashes, 1)]
            words = 3 if "bloom size" in self.faults else 1
            bloom = (b"\0" if "empty bloom" in self.faults else b"\xff") * 8 * words
            table = pack("4I", 1, first, words, 6) + bloom + pack(f"{1 + len(chain)}I", first * bool(chain), *chain)
            self.place(table, 0x6FFFFEF5)
        if "sysv" in self.elf.hashes:
            count = len(self.symbols)
            self.place(pack(f"{4 + count}I", 1, count + 1, count, 0, *range(count)), 4)

    def write_versions(self):
        elf = self.elf
        defined = list(dict.fromkeys(elf.versions + [symbol.version for symbol in elf.exports if symbol.version]))
        wanted = [(symbol.library, symbol.version) for symbol in elf.imports if symbol.version] + elf.version_needs
        index = {key: number for number, key in enumerate([*defined, *dict.fromkeys(wanted)], 2)}
        if defined:
            table = b""
            for number, name in enumerate([elf.soname or "base", *defined], 1):
                revision = 2 if "definition revision" in self.faults else 1
                checksum = sysv_hash(name) ^ 2 * ("definition hash" in self.faults)
                step = 28 * (number <= len(defined))
                table += pack("4H5I", revision, number == 1, number, 1, checksum, 20, step, self.string(name), 0)
            self.place(table, 0x6FFFFFFC)
            self.dynamic.append((0x6FFFFFFD, len(defined) + 1))
        libraries = list(dict.fromkeys(library for library, _ in wanted))
        if libraries:
            table = b""
            for library in libraries:
                names = list(dict.fromkeys(name for owner, name in wanted if owner == library))
                revision = 2 if "need revision" in self.faults else 1
                step = 16 * (1 + len(names)) * (library != libraries[-1])
                table += pack("2H3I", revision, len(names), self.string(library), 16, step)
                for name in names:
                    checksum = sysv_hash(name) ^ 4 * ("need hash" in self.faults)
                    flags, step = 2 * (name in elf.weak_versions), 16 * (name != names[-1])
                    table += pack("I2H2I", checksum, flags, index[library, name], self.string(name), step)
            self.place(table, 0x6FFFFFFE)
            self.dynamic.append((0x6FFFFFFF, len(libraries)))
        if bool(index) != ("version table" in self.faults):
            keys = [(symbol.library, symbol.version) if symbol.library else symbol.version for symbol in self.symbols]
            hidden = [0x8000 * (not symbol.is_default) for symbol in self.symbols]
            numbers = [index.get(key, 1) | bit for key, bit in zip(keys, hidden, strict=True)]
            self.place(pack(f"{len(numbers) + 1}H", 0, *numbers), 0x6FFFFFF0)

    def write_symbols(self, data):
        table = bytearray(24)
        for number, symbol in enumerate(self.symbols):
            is_defined = number >= len(self.undefined)
            value = data if is_defined and symbol.has_value and symbol.type != TLS else 0
            info = symbol.bind << 4 | symbol.type
            table += pack("I2BH2Q", self.string(symbol.name), info, symbol.visibility, is_defined, value, 8)
        self.place(table, 6)

    def write_relocations(self, data):
        """All of them write to one word."""
        rows = [(0, R_RELATIVE)]
        rows += [(number, symbol.relocation) for number, symbol in enumerate(self.symbols, 1) if symbol.relocation]
        rows += [(0, R_TPOFF)] * self.elf.uses_static_tls + [(0, 200)] * ("relocation type" in self.faults)
        target = self.base + 8 if self.faults & {"read-only target", "text relocations"} else data
        for tag, size_tag, is_plt in ((7, 8, False), (23, 2, True)):
            chosen = [(symbol, kind) for symbol, kind in rows if (kind == R_JUMP_SLOT) == is_plt]
            if chosen:
                self.place(b"".join(pack("Q2IQ", target, kind, symbol, 0) for symbol, kind in chosen), tag)
                self.dynamic.append((size_tag, 24 * len(chosen)))
                self.dynamic += [(20, 17 if "plt kind" in self.faults else 7), (3, data)] * is_plt
        self.dynamic.append((9, 16 if "relocation size" in self.faults else 24))
        self.dynamic.append((0x6FFFFFF9, 2 if "relative count" in self.faults else 1))
        self.dynamic += [(22, 0)] * ("text relocations" in self.faults)
        if self.elf.has_relr:
            self.place(pack("Q", data), 36)
            self.dynamic += [(35, 8), (37, 8)]

    def encode(self):
        elf, base, faults = self.elf, self.base, self.faults
        names = [*elf.needed, (14, elf.soname), (15, elf.rpath), (29, elf.runpath)]
        self.dynamic += [(tag, self.string(name)) for tag, name in names if name is not None]
        self.dynamic += [(0x6FFFFFFB, elf.flags_1)] * bool(elf.flags_1)
        # The writable segment's address is chosen before the tables that refer to it are written.
        room = 2048 + sum(len(symbol.name) + 96 for symbol in self.symbols)
        room += 128 * (len(elf.version_needs) + len({symbol.version for symbol in self.symbols}))
        start = -(-(room + len(self.strings)) // 64) * 64
        data = base + start + GAP
        entry = self.place(EXIT)
        self.write_hashes()
        self.write_versions()
        self.write_symbols(data)
        self.write_relocations(data)
        self.place(self.strings, 5)
        self.dynamic += [(10, len(self.strings)), (11, 24)]

        def read_only(kind, offset, size, align):
            return (kind, 4, offset, base + offset, size, size, align)

        segments = []
        if elf.interpreter:
            path = elf.interpreter.encode() + b"\0"
            segments += [read_only(6, 64, self.HEADERS - 64, 8), read_only(3, self.place(path), len(path), 1)]
        entries = b"".join(pack("2Q", *pair) for pair in [*self.dynamic, (0, 0)])
        size = 64 + len(entries)
        loads = [
            (1, 5, 0, base, start, start, 4096),
            (1, 6, start + 8 * ("misaligned" in faults), data, size, size, 4096),
        ]
        segments += [] if "no segments" in faults else loads[::-1] if "segment order" in faults else loads
        if "no dynamic" not in faults:
            segments.append(
                (2, 6, start + 64, data + 64, len(entries) * ("empty dynamic" not in faults), len(entries), 8)
            )
        if elf.stack_flags is not None:
            segments.append((0x6474E551, elf.stack_flags, 0, 0, 0, 0, 16))
        if elf.tls_size:
            segments.append((7, 4, 0, base, 0, elf.tls_size, elf.tls_align))
        if elf.properties:
            body = b"".join(pack("4I", kind, 4, value, 0) for kind, value in sorted(elf.properties.items()))
            note = pack("3I4s", 4, len(body), 5, b"GNU") + body
            segments.append(read_only(4, self.place(note), len(note), 8))
        assert len(self.text) <= start

        header = pack("4s4B8x2HI", b"\x7fELF", 2, 1, 1, 0, 2 if elf.is_fixed else 3, 62, 1)
        header += pack("3QI6H", base + entry, 64, 0, 0, 64, 56, len(segments), 64, 0, 0)
        header += b"".join(pack("2I6Q", *row[:4], row[3], *row[4:]) for row in segments)
        self.text[: len(header)] = header
        return bytes(self.text.ljust(start + 64, b"\0")) + entries + bytes(8)
