"""A hub's HIP toolchain: a locked compiler, joined to the build's C++ toolchain and to the hub's HIP runtime."""

load("@rules_cc//cc:find_cc_toolchain.bzl", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":hip_compiler.bzl", "HipCompilerInfo")
load(":hip_gfx.bzl", "GFX_FLAG", "flagged_gfx")
load(":hip_host.bzl", "cc_command", "probe_host")
load(":hip_toolchain_info.bzl", "HipToolchainInfo")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

visibility("public")

def _hip_toolchain_impl(ctx):
    accel, compiler = ctx.toolchains[TOOLCHAIN_TYPE], ctx.attr.compiler[HipCompilerInfo]
    host = probe_host(ctx, compiler, cc_command(ctx))
    hip = HipToolchainInfo(
        cc_flags = [host.toolchain_flags, host.user_flags],
        clang = compiler.clang,
        env = compiler.env,
        files = depset(transitive = [compiler.files, host.files, host.headers]),
        flags = compiler.flags,
        gfx = flagged_gfx(ctx) or ctx.attr.gfx,
        known_gfx = compiler.gfx,
        runtime = ctx.attr.deps,
        version = "clang {}, HIP {}".format(compiler.clang_major, compiler.hip_version),
    )
    pruned = {"gfx": ctx.attr.gfx, "hub": ctx.attr.hub, "packages": ctx.attr.pruned}

    # Another toolchain has only `hip`.
    return [platform_common.ToolchainInfo(compiler = compiler, hip = hip, host = host, limits = accel.limits, pruned = pruned, tool = accel.tool)]

hip_toolchain = rule(
    implementation = _hip_toolchain_impl,
    attrs = GFX_FLAG | {
        "compiler": attr.label(providers = [HipCompilerInfo], cfg = "exec", mandatory = True),
        "deps": attr.label_list(doc = "The HIP runtime and its headers.", providers = [CcInfo]),
        "gfx": attr.string_list(doc = "The manifest's GPU targets."),
        "hub": attr.string(doc = "The name that users know the hub by.", mandatory = True),
        "pruned": attr.string_list(doc = "The packages whose kernels the runtime has only for `gfx`."),
    },
    fragments = ["cpp"],
    toolchains = [TOOLCHAIN_TYPE] + use_cc_toolchain(),
)
