"""Stand-ins for AMD's, AWS's and Ubuntu's repositories.

The names, versions, dependencies, paths, sonames and search paths follow the vendors' indexes and the deployments of
github.com/zml/zml. The libraries are real ones, which open and read what the vendors' do, by the same names. Each
`publish_…` function returns the [[source]] tables that a manifest needs because the stand-ins are unsigned.
"""

import functools
import json
import struct
import subprocess
import tempfile
from pathlib import Path

from support.debs import Executable, Symlink
from support.libs import executable, finding_itself, library
from wheels.builders import wheel

UBUNTU = "https://snapshot.ubuntu.com/ubuntu/20261001T000000Z"
CLASSIC = "https://repo.radeon.com/rocm/apt/"
GRAPHICS = "https://repo.radeon.com/graphics/{}/ubuntu"
THEROCK = "https://repo.amd.com/rocm/packages-multi-arch/"
NEURON = "https://apt.repos.neuron.amazonaws.com"
NEURON_WHEELS = "https://pip.repos.neuron.amazonaws.com"
NEURON_MAP = "https://raw.githubusercontent.com/aws-neuron/aws-neuron-sdk/master/src/helperscripts/n2-manifest.json"
TRIPLE = "lib/x86_64-linux-gnu"
TARGETS = ("gfx90a", "gfx942", "gfx1100")

PRELUDE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define OPEN(name) if (!dlopen(name, RTLD_NOW)) fprintf(stderr, "%s\n", dlerror()), exit(3)
#define READ(file) if (!(file)) fprintf(stderr, "cannot read %s\n", #file), exit(3)
"""
DRM = 'void amdgpu_identify(void) { READ(fopen64("/opt/amdgpu/share/libdrm/amdgpu.ids", "r")); }'
HSA = (
    "void amdgpu_identify(void);"
    'void hsa_init(void) { amdgpu_identify(); dlopen("libhsa-amd-aqlprofile64.so", RTLD_NOW); }'
)
HIP = (
    "void hsa_init(void);"
    'int hipGetDeviceCount(int* count) { hsa_init(); OPEN("libamd_comgr.so.3"); *count = 0; return 100; }'
)
ROCBLAS = (
    finding_itself("rocblas.", "last")
    + """int rocblas_get_version_string(char* text, size_t size) {
  READ(beside("rocblas/library/TensileLibrary_lazy_gfx942.dat"));
  snprintf(text, size, "5.2.0");
  return 0;
}"""
)
RCCL = 'int ncclInit(void) { OPEN("libamd_smi.so"); return 0; }'
HIP_HEADER = """
#ifndef __HIP_PLATFORM_AMD__
#error Must define exactly one of __HIP_PLATFORM_AMD__ or __HIP_PLATFORM_NVIDIA__
#endif
enum { hipSuccess };
int hipGetDeviceCount(int*);
"""
ROCBLAS_HEADER = (
    "#include <stddef.h>\nenum { rocblas_status_success };\nint rocblas_get_version_string(char*, size_t);\n"
)
NRT = """int nrt_get_version(char* detail, size_t size) {
  OPEN("libncfw.so");
  OPEN("libnrtucode_extisa.so");
  OPEN("libnccom.so");
  int (*net)(void) = 0;
  void* plugin = dlopen("libnccom-net.so", RTLD_NOW);
  if (plugin) net = dlsym(plugin, "net_version");
  snprintf(detail, size, "libnrt version 2.26.42.0, libfabric %d", net ? net() : 0);
  return 0;
}"""
NRT_VERSION_HEADER = """
#include <stddef.h>
typedef struct { char rt_detail[128]; } nrt_version_t;
int nrt_get_version(nrt_version_t*, size_t);
"""


@functools.cache
def linked(soname, source="", against=(), runpath=None, version=None):
    """A library that is linked against others, each given as its bytes. `version` is that of all its symbols."""
    with tempfile.TemporaryDirectory() as folder:
        argv = ["gcc", "-shared", "-fPIC", "-o", "out", f"-Wl,-soname,{soname}", "-Wl,--no-as-needed"]
        for number, content in enumerate(against):
            Path(folder, f"{number}.so").write_bytes(content)
            argv.append(f"{number}.so")
        if runpath:
            argv.append(f"-Wl,--enable-new-dtags,-rpath,{runpath}")
        if version:
            Path(folder, "versions").write_text(f"{version} {{ global: *; }};")
            argv.append("-Wl,--version-script=versions")
        subprocess.run([*argv, "-xc", "-"], input=PRELUDE * bool(source) + source, text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def libfabric(number, version="FABRIC_1.8"):
    return linked("libfabric.so.1", f"int fi_version(void) {{ return {number}; }}", version=version)


def with_headers_last(content):
    """Moves the program headers to a segment of their own at the end of the file, as TheRock's kpack does."""
    start, count = struct.unpack_from("<32xQ16xH", content)
    table = content[start : start + 56 * count]
    rows = list(struct.iter_unpack("<IIQQQQQQ", table))
    offset = -(-len(content) // 4096) * 4096
    address = -(-max(row[3] + row[6] for row in rows) // 4096) * 4096
    table += struct.pack("<IIQQQQQQ", 1, 4, offset, address, address, len(table) + 56, len(table) + 56, 4096)
    head = content[:32] + struct.pack("<Q", offset) + content[40:56] + struct.pack("<H", count + 1)
    return (head + content[58:]).ljust(offset, b"\0") + table


class Libraries:
    """Builds one vendor's libraries, each after those that it needs."""

    def __init__(self, folder, runpath=None, ending=".0.1", unversioned=False):
        self.folder, self.runpath, self.ending, self.unversioned = folder, runpath, ending, unversioned
        self.built = {}

    def __call__(self, soname, *needed, source="", folder=None, edit=bytes):
        """The library's file and links."""
        against = tuple(self.built.get(name) or library(name) for name in needed)
        self.built[soname] = linked(soname, source, against, self.runpath)
        path = f"{folder or self.folder}/{soname}"
        files = {path + self.ending: edit(self.built[soname]), path: Symlink(soname + self.ending)}
        return files | ({path.split(".so.")[0] + ".so": Symlink(soname)} if self.unversioned else {})


def under(folder, *names, content=""):
    return {f"{folder}/{name}": content for name in names}


def publish_ubuntu(internet):
    trust = internet.ubuntu()
    apt = internet.repository(UBUNTU, "jammy")

    def add(name, soname, folder=f"usr/{TRIPLE}", needed=(), depends="libc6"):
        files = {f"{folder}/{soname}.1": library(soname, needed=needed), f"{folder}/{soname}": Symlink(f"{soname}.1")}
        apt.add(name, files=files, depends=depends)

    apt.add("libc6", "2.35-0ubuntu3").add("python3").add("perl")
    add("libgcc-s1", "libgcc_s.so.1", TRIPLE)
    add("libstdc++6", "libstdc++.so.6")
    add("zlib1g", "libz.so.1", TRIPLE)
    add("libbz2-1.0", "libbz2.so.1.0", TRIPLE)
    add("liblzma5", "liblzma.so.5", TRIPLE)
    add("libtinfo6", "libtinfo.so.6", TRIPLE)
    add("libgomp1", "libgomp.so.1")
    add("libnuma1", "libnuma.so.1")
    add("libzstd1", "libzstd.so.1")
    add("libudev1", "libudev.so.1")
    add("libelf1", "libelf.so.1", needed=("libz.so.1",), depends="zlib1g")
    add("libdw1", "libdw.so.1", needed=("libelf.so.1",), depends="libelf1")
    add("libhwloc15", "libhwloc.so.15", needed=("libudev.so.1",), depends="libudev1")
    development = {"usr/include/hwloc.h": "", f"usr/{TRIPLE}/libhwloc.so": Symlink("libhwloc.so.15")}
    apt.add("libhwloc-dev", files=development, depends="libhwloc15")
    # Too old for Neuron's network plugin.
    apt.add("libfabric1", "1.11.0-3", {f"usr/{TRIPLE}/libfabric.so.1": libfabric(111, "FABRIC_1.3")})
    # Ubuntu's own ROCm, which must lose to AMD's.
    add("libamdhip64-5", "libamdhip64.so.5")
    apt.add("rocminfo", "5.0.0-1").publish()
    return trust


def publish_neuron(internet, collectives_depend_on="libhwloc-dev"):
    """SDK 2.24.0. Until 2024 the collectives had no `Depends`; pass `None` for that."""
    top = "opt/aws/neuron"
    nrt = linked("libnrt.so.1", NRT, (library("libz.so.1"),), version="NRT_2.0.0")
    runtime = {
        f"{top}/lib/libnrt.so.2.26.42.0": nrt,
        f"{top}/lib/libnrt.so.1": Symlink("libnrt.so.2.26.42.0"),
        f"{top}/lib/libnrt.so": Symlink("libnrt.so.1"),
        # No file has this library's soname.
        f"{top}/lib/libncfw.so": library("libncfw.so.2"),
        f"{top}/lib/libnrtucode_extisa.so": library("libnrtucode_extisa.so"),
        f"{top}/lib/libnds.a": b"!<arch>\n",
        f"{top}/include/nrt/nrt.h": "enum { NRT_SUCCESS };\n",
        f"{top}/include/nrt/nrt_version.h": NRT_VERSION_HEADER,
        f"{top}/include/ndl/ndl.h": "",
    }
    uses_nrt = "int nrt_get_version(); void* nrt = nrt_get_version;"
    uses_fabric = "int fi_version(void); int net_version(void) { return fi_version(); }"
    collectives = {
        f"{top}/lib/libnccom.so.2.26.43": linked("libnccom.so.2", uses_nrt, (nrt,)),
        f"{top}/lib/libnccom.so.2": Symlink("libnccom.so.2.26.43"),
        f"{top}/lib/libnccom.so": Symlink("libnccom.so.2"),
        f"{top}/lib/libnccom-net.so": linked("libnccom-net.so", uses_fabric, (libfabric(0), library("libhwloc.so.15"))),
    }
    tools = under(f"{top}/bin", "neuron-ls", "neuron-explorer", content=Executable(executable("int main() {}")))

    apt = internet.repository(NEURON, "jammy")
    fields = {"depends": collectives_depend_on} if collectives_depend_on else {}
    for revision, later in [("2.26.42.0-2ff3b5c7d", 0), ("2.32.31.0-0234f5ed2", 1)]:
        apt.add("aws-neuronx-runtime-lib", revision, runtime)
        apt.add("aws-neuronx-collectives", ["2.26.43.0-47cc904ea", "2.32.28.0-452cba8de"][later], collectives, **fields)
        apt.add("aws-neuronx-tools", ["2.24.54.0", "2.30.10.0-39feaa591"][later], tools)
    apt.publish()
    versions = {"runtime-lib": "2.26.42.0", "collectives": "2.26.43.0", "tools": "2.24.54.0"}
    versions = {f"aws-neuronx-{name}": version for name, version in versions.items()}
    versions |= {"libneuronxla": "2.2.4410.0", "neuronx-cc": "2.19.8089.0"}
    entries = [
        {"name": name, "version": version, "supported_instances": ["trn1", "inf2"]}
        for name, version in versions.items()
    ]
    plugin = linked("libneuronpjrt.so", uses_nrt + "void GetPjrtApi(void) {}", (nrt,), runpath="/opt/aws/neuron/lib")
    wheels = wheel(
        "libneuronxla-2.2.4410.0+835a67fb-py3-none-linux_x86_64.whl", {"libneuronxla/libneuronpjrt.so": plugin}
    )
    compiler = {
        "neuronxcc/__init__.py": "",
        "neuronxcc/starfish/lib/libwalrus.so": library("libwalrus.so", needed=("libz.so.1",)),
    }
    wheels |= wheel("neuronx_cc-2.19.8089.0+8ab9f450-cp311-cp311-linux_x86_64.whl", compiler)
    for filename, content in wheels.items():
        folder = f"{NEURON_WHEELS}/{filename.split('-')[0].replace('_', '-')}"
        internet.put(f"{folder}/{filename}", content)
        internet.put(f"{folder}/index.html", f'<a href="{filename.replace("+", "%2B")}">'.encode())
    release_map = {"neuron_releases": [{"neuron_version": "2.24.0", "packages": entries}]}
    internet.put(NEURON_MAP, json.dumps(release_map).encode())
    return internet.trusted("neuron") + publish_ubuntu(internet)


def tensile(folder, targets=TARGETS):
    names = ["TensileLibrary_lazy_{}.dat", "TensileLibrary_Type_HH_{}.co", "Kernels.so-000-{}-xnack-.hsaco"]
    own = (name.format(target) for name in names for target in targets)
    return under(folder, "TensileLibrary_Type_HH_fallback.dat", "TensileManifest.txt", *own)


def publish_classic(internet):
    """ROCm 7.2.2, with the graphics repository of 7.2.1."""
    top = "opt/rocm-7.2.2"
    drm = Libraries(f"opt/amdgpu/{TRIPLE}")
    graphics = internet.repository(GRAPHICS.format("7.2.1"), "jammy")
    version = "1:2.4.125.70201-2303469.22.04"
    graphics.add("libdrm-amdgpu-common", "1.0.0.70201-2303469.22.04", under("opt/amdgpu/share/libdrm", "amdgpu.ids"))
    graphics.add("libdrm2-amdgpu", version, drm("libdrm.so.2"))
    amdgpu = drm("libdrm_amdgpu.so.1", "libdrm.so.2", source=DRM)
    graphics.add("libdrm-amdgpu-amdgpu1", version, amdgpu, depends="libdrm2-amdgpu, libdrm-amdgpu-common").publish()

    lib = Libraries(f"{top}/lib", runpath="$ORIGIN/../lib:/opt/amdgpu/lib/x86_64-linux-gnu", ending=".2.70202")
    lib.built = drm.built
    apt = internet.repository(CLASSIC + "7.2.2", "jammy")

    def add(name, files, *depends):
        needs = ", ".join(["libc6" if name == "rocm-core" else "rocm-core", *depends])
        # Each package has twins that install beside other releases.
        for twin in (f"{name}-rpath7.2.2", f"{name}7.2.2", name):
            apt.add(twin, "5.2.0.70202-86~22.04", files, depends=needs)

    def development(header, text="", link=None):
        return {f"{top}/include/{header}": text} | (
            {f"{top}/lib/{link.split('.')[0]}.so": Symlink(link)} if link else {}
        )

    hip = "libamdhip64.so.7"
    add("rocm-core", lib("librocm-core.so.1") | under(f"{top}/.info", "version", content="7.2.2"))
    add("rocprofiler-register", lib("librocprofiler-register.so.0"))
    hsa = lib("libhsa-runtime64.so.1", "libdrm_amdgpu.so.1", "libelf.so.1", "libnuma.so.1", source=HSA)
    add("hsa-rocr", hsa, "libdrm-amdgpu-amdgpu1 | libdrm-amdgpu1", "libnuma1", "libelf1", "rocprofiler-register")
    add("hsa-rocr-dev", development("hsa/hsa.h", link="libhsa-runtime64.so.1"), "hsa-rocr")
    add("hsa-amd-aqlprofile", lib("libhsa-amd-aqlprofile64.so.1"))
    comgr = lib("libamd_comgr.so.3", "libz.so.1", "libzstd.so.1", "libtinfo.so.6")
    add("comgr", comgr, "libzstd1", "zlib1g", "libtinfo6")
    add("rocminfo", {f"{top}/bin/rocminfo": Executable(executable("int main() {}"))}, "hsa-rocr", "python3")
    runtime = lib(hip, "libhsa-runtime64.so.1", "librocprofiler-register.so.0", source=HIP)
    runtime |= lib("libhiprtc.so.7") | lib("libhiprtc-builtins.so.7")
    add("hip-runtime-amd", runtime, "hsa-rocr", "rocminfo", "comgr(>=1.2.0)", "rocprofiler-register")
    headers = development("hip/hip_runtime_api.h", HIP_HEADER, hip) | under(f"{top}/share/hip", "version")
    add("hip-dev", headers, "perl", "hip-runtime-amd", "hsa-rocr-dev")
    add("rocm-device-libs", under(f"{top}/amdgcn/bitcode", "ocml.bc", "oclc_isa_version_942.bc"))
    add("roctracer", lib("libroctracer64.so.4", "libhsa-runtime64.so.1") | lib("libroctx64.so.4"), "hsa-rocr")
    hipblaslt = lib("librocroller.so.1") | lib("libhipblaslt.so.1", hip, "librocroller.so.1", "libroctx64.so.4")
    add("hipblaslt", hipblaslt | tensile(f"{top}/lib/hipblaslt/library"), "roctracer")
    add("hipblaslt-dev", development("hipblaslt/hipblaslt.h", link="libhipblaslt.so.1"), "hipblaslt")
    rocblas = lib("librocblas.so.5", hip, "libhipblaslt.so.1", source=ROCBLAS)
    rocblas |= tensile(f"{top}/lib/rocblas/library", (*TARGETS, "gfx1102"))
    add("rocblas", rocblas, "hipblaslt (>= 0.10)", "hip-runtime-amd")
    add("rocblas-dev", development("rocblas/rocblas.h", ROCBLAS_HEADER, "librocblas.so.5"), "rocblas")
    add("rocsparse", lib("librocsparse.so.1", hip), "hip-runtime-amd")
    add("rocsolver", lib("librocsolver.so.0", "librocblas.so.5"), "rocblas")
    add("hipsolver", lib("libhipsolver.so.1", "librocsolver.so.0"), "rocsolver")
    add("rocfft", lib("librocfft.so.0", hip), "hip-runtime-amd")
    add("hipfft", lib("libhipfft.so.0", "librocfft.so.0"), "rocfft")
    databases = under(f"{top}/share/miopen/db", "gfx942.kdb", "gfx942130.HIP.fdb.txt", "gfx90a.kdb")
    add("miopen-hip", lib("libMIOpen.so.1", "librocblas.so.5") | databases, "rocblas")
    add("rocm-smi-lib", lib("librocm_smi64.so.1"))
    add("amd-smi-lib", lib("libamd_smi.so.26") | development("amd_smi/amdsmi.h", link="libamd_smi.so.26"))
    add("rccl", lib("librccl.so.1", hip, "librocm_smi64.so.1", source=RCCL), "hip-runtime-amd", "rocm-smi-lib")
    add("rocprofiler-sdk-rocpd", lib("librocprofiler-sdk-rocpd.so.1"))
    add("rocprofiler-sdk-roctx", lib("librocprofiler-sdk-roctx.so.1") | development("rocprofiler-sdk-roctx/roctx.h"))
    profiler = lib("librocprofiler-sdk.so.1") | lib("librocprofiler-sdk-attach.so.1")
    profiler |= under(top, "bin/rocprofv3", "libexec/rocprofiler-sdk/launch", "share/rocprofiler-sdk/counter_defs.yaml")
    add("rocprofiler-sdk", profiler, "rocprofiler-sdk-rocpd", "rocprofiler-sdk-roctx")
    apt.publish()
    return internet.trusted("rocm", "graphics") + publish_ubuntu(internet)


def publish_therock(internet, versions=("7.14.0-3", "7.14.1-0")):
    """Only a family's empty package has versioned dependencies, and only device packages depend on other families."""
    apt = internet.repository(THEROCK + "ubuntu2204", "stable")
    for version in versions:
        _add_therock_release(apt, version)
    apt.publish()
    return internet.trusted("rocm") + publish_ubuntu(internet)


def _add_therock_release(apt, version):
    series = version.rsplit(".", 1)[0]
    top, hip = f"opt/rocm/core-{series}", "libamdhip64.so.7"
    lib = Libraries(f"{top}/lib", runpath="$ORIGIN:$ORIGIN/rocm_sysdeps/lib:$ORIGIN/llvm/lib", unversioned=True)

    def add(name, files, *depends, target=""):
        needs = ", ".join(f"amdrocm-{other}" for other in depends) or "libc6"
        apt.add(f"amdrocm-{name}{series}{target}", version, files, depends=needs)

    def family(name, files, targets, others=(), kernels=lambda target: {}):
        host = f"{name}-host{series}"
        add(f"{name}-host", files, f"runtime{series}")
        for target in targets:
            needs = [member for other in others for member in (f"{other}-host{series}", f"{other}{series}-{target}")]
            own = kernels(target) | under(f"{top}/.kpack", f"{name}_lib_{target}.kpack")
            add(name, own, host, *needs, target=f"-{target}")
        add(
            name, None, *(f"{member} (= {version})" for member in [host, *(f"{name}{series}-{gpu}" for gpu in targets)])
        )
        apt.add(f"amdrocm-{name}", version, depends=f"amdrocm-{name}{series} (= {version})")

    bundled = f"{top}/lib/rocm_sysdeps"
    drm = lib("librocm_sysdeps_drm_amdgpu.so.1", source=DRM, folder=f"{bundled}/lib")
    add("sysdeps", drm | under(f"{bundled}/share/libdrm", "amdgpu.ids"))
    llvm = lib("libLLVM.so.23.0", folder=f"{top}/lib/llvm/lib") | under(f"{top}/lib/llvm/amdgcn/bitcode", "ocml.bc")
    add("llvm", llvm | lib("libamd_comgr.so.3", "libLLVM.so.23.0"), f"sysdeps{series}")
    runtime = lib("libhsa-runtime64.so.1", "librocm_sysdeps_drm_amdgpu.so.1", source=HSA) | lib("librocm_kpack.so.0")
    runtime |= lib(hip, "libhsa-runtime64.so.1", "librocm_kpack.so.0", source=HIP)
    add("runtime", runtime, f"llvm{series}", f"sysdeps{series}")
    add("runtime-dev", {f"{top}/include/hip/hip_runtime_api.h": HIP_HEADER}, f"runtime{series}")
    add("amdsmi", lib("libamd_smi.so.26"), f"sysdeps{series}")

    rocblas = lib("librocblas.so.5", hip, source=ROCBLAS, edit=with_headers_last)
    family("solver", lib("librocsolver.so.0", "librocblas.so.5", edit=with_headers_last), TARGETS, ["blas"])

    def kernels(target):
        return under(f"{top}/lib/rocblas/library", f"TensileLibrary_lazy_{target}.dat")

    family("blas", rocblas, TARGETS, ["solver"], kernels)
    add("blas-dev", {f"{top}/include/rocblas/rocblas.h": ROCBLAS_HEADER})
    family("dnn", lib("libMIOpen.so.1", "librocblas.so.5", edit=with_headers_last), TARGETS[:2], ["blas"])
    add("dnn-dev", under(f"{top}/include/miopen", "miopen.h"), f"dnn{series}")
    family("rccl", lib("librccl.so.1", hip, source=RCCL, edit=with_headers_last), TARGETS[:2])
