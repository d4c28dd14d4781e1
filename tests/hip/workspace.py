"""What the tests of the HIP rules share."""

import re

from support import hip

GFX = ["gfx90a"]


def write(bazel, build, **files):
    """A keyword such as `a_hip` is the file `a.hip`."""
    bazel.write("BUILD.bazel", hip.LOADS + build)
    for name, text in files.items():
        bazel.write(".".join(name.rsplit("_", 1)), text)


def compiled(result):
    """What a build with `--subcommands` gave to the HIP compiler: each source, with its GPU or `the host`."""
    return sorted(re.findall(r"^SUBCOMMAND.*'Compiling (\S+) for ([^']+)'", result.stderr, re.MULTILINE))


def kernel(name):
    """A source with one kernel, and the host function `Launch_<name>`."""
    return f"""#include <hip/hip_runtime.h>
extern "C" __global__ void {name}(int* x) {{ if (x) *x = 1; }}
int Launch_{name}() {{ {name}<<<1, 1>>>(nullptr); return hipGetLastError() || hipDeviceSynchronize(); }}
"""


def launching(*names):
    """A `main` that launches those kernels."""
    calls = " || ".join(f"Launch_{name}()" for name in names)
    return "".join(f"int Launch_{name}();\n" for name in names) + f"int main() {{ return {calls}; }}\n"


def compiler_folder(bazel):
    (folder,) = [path for path in (bazel.output_base / "external").glob("*__hip_compiler_amd64") if path.is_dir()]
    return folder
