"""Stands in for HIP in a process, to see the GPU code that a loaded file hands over."""

import re
import struct
from pathlib import Path

from support import fatbins, libs
from support.elves import Loader, dynamic, output, write

# Appends each registered bundle to the file `registered`, straight from the process's memory.
RECORDER = r"""
#include <stdint.h>
#include <stdio.h>
#include <string.h>
static uint64_t number(const char *at, int width) { uint64_t value = 0; memcpy(&value, at, width); return value; }
void *__hipRegisterFatBinary(const char **record) {
    const char *bundle = record[1], *row = bundle + 32;
    uint64_t size = 0;
    if (!memcmp(bundle, "CCOB", 4)) size = number(bundle + 8, bundle[4] == 2 ? 4 : 8);
    else for (uint64_t left = number(bundle + 24, 8); left--; row += 24 + number(row + 16, 8))
        if (number(row, 8) + number(row + 8, 8) > size) size = number(row, 8) + number(row + 8, 8);
    /* HIP reads a whole page, however small the bundle is. */
    *(volatile const char *)(bundle + 4095);
    FILE *out = fopen("registered", "a");
    fwrite(&size, 8, 1, out), fwrite(bundle, 1, size, out), fclose(out);
    return 0;
}
"""

# Asks comgr for the code of each ISA in $ISAS as HIP does, and prints its size and checksum.
COMGR = r"""
#include <amd_comgr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define MUST(call) if (call) fprintf(stderr, "%s failed\n", #call), exit(1)
static void show(const char *isa, const char *code, size_t size) {
    unsigned long sum = 0;
    for (size_t at = 0; at < size; at++) sum = sum * 1000003 + code[at];
    if (size) printf("%s %zu:%lx\n", isa, size, sum); else printf("%s none\n", isa);
}
static void look_up(const char *bundle, const char *isa) {
    char name[200];
    amd_comgr_data_t data;
    amd_comgr_code_object_info_t query = {name, 0, 0};
    sprintf(name, "amdgcn-amd-amdhsa--%s", isa);
    MUST(amd_comgr_create_data(AMD_COMGR_DATA_KIND_FATBIN, &data));
    MUST(amd_comgr_set_data(data, 4096, bundle));
    MUST(amd_comgr_lookup_code_object(data, &query, 1));
    show(isa, bundle + query.offset, query.size);
    amd_comgr_release_data(data);
}
#ifdef AMD_COMGR_VERSION_2_8
static void unbundle(const char *bundle, const char *isa) {
    char name[200];
    const char *names[] = {name};
    size_t size = 0;
    amd_comgr_data_t data, found;
    amd_comgr_data_set_t in, out;
    amd_comgr_action_info_t action;
    sprintf(name, "hipv4-amdgcn-amd-amdhsa--%s", isa);
    memcpy(&size, bundle + 8, bundle[4] == 2 ? 4 : 8);
    MUST(amd_comgr_create_data_set(&in) || amd_comgr_create_data_set(&out) || amd_comgr_create_action_info(&action));
    MUST(amd_comgr_create_data(AMD_COMGR_DATA_KIND_OBJ_BUNDLE, &data) || amd_comgr_set_data(data, size, bundle));
    MUST(amd_comgr_set_data_name(data, "bundle.hipfb") || amd_comgr_data_set_add(in, data));
    MUST(amd_comgr_action_info_set_bundle_entry_ids(action, names, 1));
    MUST(amd_comgr_do_action(AMD_COMGR_ACTION_UNBUNDLE, action, in, out));
    MUST(amd_comgr_action_data_get_data(out, AMD_COMGR_DATA_KIND_EXECUTABLE, 0, &found));
    MUST(amd_comgr_get_data(found, &size, NULL));
    char *code = malloc(size + 1);
    MUST(size && amd_comgr_get_data(found, &size, code));
    show(isa, code, size);
    free(code), amd_comgr_release_data(found), amd_comgr_release_data(data);
    amd_comgr_destroy_data_set(in), amd_comgr_destroy_data_set(out), amd_comgr_destroy_action_info(action);
}
#else
#define unbundle(bundle, isa) MUST("unbundling with this comgr")
#endif
void *__hipRegisterFatBinary(const char **record) {
    /* With relocatable device code, every source file registers the same bundle. */
    static const char *previous;
    if (record[1] == previous) return 0;
    previous = record[1];
    char *isas = strdup(getenv("ISAS")), *rest;
    for (char *isa = strtok_r(isas, " ", &rest); isa; isa = strtok_r(NULL, " ", &rest)) {
        if (memcmp(record[1], "CCOB", 4)) look_up(record[1], isa);
        else { unbundle(record[1], isa); }
    }
    return 0;
}
"""
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux")


class Recorder:
    """Runs a program, or loads a library, and returns the code objects of each bundle that it registers."""

    def __init__(self, folder, cc="gcc"):
        self.folder, self.loader = folder, Loader(folder, cc)
        self.path = write(folder / "librecorder.so", libs.library("librecorder.so", RECORDER, cc=cc))
        # qemu passes this on to its guest alone.
        self.env = {"LD_PRELOAD": str(self.path)} if cc == "gcc" else {"QEMU_SET_ENV": f"LD_PRELOAD={self.path}"}

    def run(self, *argv, env=None):
        log = self.folder / "registered"
        log.write_bytes(b"")
        self.stdout = output(*argv, cwd=self.folder, env=self.env | {"PATH": "/usr/bin"} | (env or {}))
        self.bundles, rest = [], memoryview(log.read_bytes())
        while rest:
            (size,) = struct.unpack_from("<Q", rest)
            self.bundles.append(bytes(rest[8 : 8 + size]))
            rest = rest[8 + size :]
        return [fatbins.unbundle(bundle) for bundle in self.bundles]

    def load(self, library, *functions, env=None):
        return self.run(*self.loader.argv, library, *functions, env=env)


def stub_dependencies(library, folder):
    """Fills `folder` with libraries that do nothing, in place of all that `library` needs but the system's."""
    needs = re.findall(r"File: (\S+)|Name: (\S+) +Flags: \w+ +Version", output("readelf", "-VW", library))
    owners, owner = {}, None
    for file, version in needs:
        owner = file or owner
        owners[version] = owner
    rows = (line.split() for line in output("readelf", "--dyn-syms", "-W", library).splitlines())
    imports = [row[7].partition("@") for row in rows if len(row) > 7 and (row[4], row[6]) == ("GLOBAL", "UND")]
    names = [name for name in dynamic(library, "NEEDED") if not SYSTEM.match(name)]
    folder.mkdir(exist_ok=True)
    for name in names:
        own = [(symbol, version) for symbol, _, version in imports if owners.get(version or None, names[0]) == name]
        script = "".join(
            f"{version} {{ global: {''.join(f'{symbol};' for symbol, wanted in own if wanted == version)} }};"
            for version in sorted({version for _, version in own if version})
        )
        Path(folder, "versions").write_text(script or "{ global: *; };")
        source = "".join(
            f'long f{n}(void) __asm__("{row[0]}"); long f{n}(void) {{ return 0; }}' for n, row in enumerate(own)
        )
        flags = ("-shared", "-fPIC", f"-Wl,-soname,{name},--version-script=versions")
        output("gcc", "-xc", "-", "-o", name, *flags, input=source, cwd=folder)
    return folder


class Comgr:
    """Asks the real comgr in `root`, a folder of unpacked Debian packages, what it finds in a loaded library."""

    def __init__(self, folder, root):
        self.libraries = root / "usr/lib/x86_64-linux-gnu"
        header = next(root.glob("usr/include/**/amd_comgr.h"))
        comgr = next(self.libraries.glob("libamd_comgr.so.?"))
        self.probe = folder / "libprobe.so"
        output(
            "gcc", "-xc", "-", "-xnone", comgr, "-shared", "-fPIC", f"-I{header.parent}", "-o", self.probe, input=COMGR
        )
        # Packages that are newer than this machine come with their own loader.
        own = self.libraries / "ld-linux-x86-64.so.2"
        self.loader = [own if own.exists() else "/lib64/ld-linux-x86-64.so.2", "--preload", self.probe]
        self.program = Loader(folder).argv

    def find(self, library, stubs, *isas):
        """For each ISA, what comgr finds in each bundle: a size and a checksum, or `none`."""
        argv = [*self.loader, "--library-path", f"{self.libraries}:{stubs}", *self.program, library]
        rows = [
            line.split() for line in output(*argv, env={"ISAS": " ".join(isas), "AMD_COMGR_CACHE": "0"}).splitlines()
        ]
        return [[found for own, found in rows if own == isa] for isa in isas]
