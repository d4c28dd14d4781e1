"""What a HIP toolchain offers to rules, and how they find it."""

visibility("//...")

HIP_TOOLCHAIN_TYPE = Label("//bazel:hip_toolchain_type")

# With this, a missing toolchain gets our message and not Bazel's.
OPTIONAL_HIP_TOOLCHAIN = config_common.toolchain_type(HIP_TOOLCHAIN_TYPE, mandatory = False)

def _with_defaults(*, clang, files, runtime, cc_flags = [], env = {}, flags = [], gfx = [], known_gfx = [], version = "clang"):
    return {
        "cc_flags": cc_flags,
        "clang": clang,
        "env": env,
        "files": files,
        "flags": flags,
        "gfx": gfx,
        "known_gfx": known_gfx,
        "runtime": runtime,
        "version": version,
    }

HipToolchainInfo, _ = provider(
    doc = "A HIP compiler and its runtime. A toolchain of the type `@rules_accel//bazel:hip_toolchain_type` has one as the field " +
          "`hip` of its `ToolchainInfo`. To make one, only `clang`, `files` and `runtime` are needed.",
    fields = {
        "clang": "The `File` that starts the driver. The programs that the driver starts lie beside it.",
        "files": "A depset of all that the driver and the flags need.",
        "runtime": "The targets of HIP's runtime and headers. Each has a `CcInfo`.",
        "flags": "What every run of the driver is given.",
        "cc_flags": "Further flags for your own rules: the C++ toolchain's flags and headers, as `hip_library` takes them.",
        "env": "What every run of the driver needs in its environment.",
        "gfx": "The GPUs to compile for, unless a target names its own.",
        "known_gfx": "The processors that the compiler knows. If it is empty, any is tried.",
        "version": "The compiler's name in messages, such as `clang 22, HIP 7.2.53211`.",
    },
    init = _with_defaults,
)

_NO_TOOLCHAIN = """

{label} needs a HIP toolchain, and none is registered for this platform.

hint: set `compiler = true` under [rocm] in the manifest, run `bazel run @rocm//:lock`, and add
      register_toolchains("@rocm//:hip_toolchain")
      to MODULE.bazel, with your hub's name for `rocm`. The compiler runs on Linux, on the locked arches.
      To skip the target on other platforms, give it `target_compatible_with = requires_hip()`.
"""

def find_hip_toolchain(ctx):
    """Finds the registered HIP toolchain, or fails with the remedy.

    Args:
        ctx: The context of a rule that has `@rules_accel//bazel:hip_toolchain_type` in its `toolchains`.

    Returns:
        a `HipToolchainInfo`.
    """
    toolchain = ctx.toolchains[HIP_TOOLCHAIN_TYPE]
    if not toolchain:
        fail(_NO_TOOLCHAIN.format(label = ctx.label))
    return toolchain.hip
