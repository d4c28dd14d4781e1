"""The registered HIP toolchain's runtime, as a target.

`cc_shared_library` links only what it can reach through attributes, and a toolchain is in none.
"""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":hip_toolchain_info.bzl", "HIP_TOOLCHAIN_TYPE", "OPTIONAL_HIP_TOOLCHAIN")

visibility("//...")

def _hip_runtime_impl(ctx):
    toolchain = ctx.toolchains[HIP_TOOLCHAIN_TYPE]
    deps = toolchain.hip.runtime if toolchain else []
    merged = cc_common.merge_cc_infos(direct_cc_infos = [dep[CcInfo] for dep in deps])
    inputs = merged.linking_context.linker_inputs.to_list()

    # That rule also passes over an input whose owner it has not met, or that has flags and no library.
    as_one = cc_common.create_linker_input(
        owner = ctx.label,
        libraries = depset([library for each in inputs for library in each.libraries]),
        user_link_flags = [flag for each in inputs for flag in each.user_link_flags],
        additional_inputs = depset([file for each in inputs for file in each.additional_inputs]),
    )
    groups = [dep[OutputGroupInfo] for dep in deps if OutputGroupInfo in dep]
    return [
        DefaultInfo(runfiles = ctx.runfiles().merge_all([dep[DefaultInfo].default_runfiles for dep in deps])),
        CcInfo(
            compilation_context = merged.compilation_context,
            linking_context = cc_common.create_linking_context(linker_inputs = depset([as_one])),
        ),
        OutputGroupInfo(_validation = depset(transitive = [getattr(group, "_validation", depset()) for group in groups])),
    ]

hip_runtime = rule(implementation = _hip_runtime_impl, provides = [CcInfo], toolchains = [OPTIONAL_HIP_TOOLCHAIN])
