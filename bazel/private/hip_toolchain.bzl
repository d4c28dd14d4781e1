"""The HIP toolchain: a locked compiler, joined to the build's C++ toolchain and to the hub's HIP runtime."""

load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":hip_compiler.bzl", "HipCompilerInfo")
load(":hip_flags.bzl", "inherited_flags", "own_system_folders", "without_own_folders")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("public")

def _may_be_header(file):
    is_linked = file.extension in ["a", "o", "so"] or ".so." in file.basename
    return not is_linked and not file.dirname.endswith("/bin") and "/libexec/" not in file.path

def _users_flags(ctx):
    return ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts

def _probe_host(ctx, cc_toolchain):
    """Asks the build's C++ compiler where its headers are. Returns the answer's file, and that compiler's flags."""
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = cc_toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    action = {"action_name": ACTION_NAMES.cpp_compile, "feature_configuration": features}
    variables = cc_common.create_compile_variables(
        cc_toolchain = cc_toolchain,
        feature_configuration = features,
        user_compile_flags = _users_flags(ctx),
    )
    flags = cc_common.get_memory_inefficient_command_line(variables = variables, **action)
    out = ctx.actions.declare_file(ctx.label.name + ".host.json")
    request_action(
        ctx,
        "hip_host",
        {"out": out},
        command = [cc_common.get_tool_for_action(**action)] + without_own_folders(flags),
        inputs = cc_toolchain.all_files,
        outputs = [out],
        env = cc_common.get_environment_variables(variables = variables, **action),
        use_default_shell_env = True,
        mnemonic = "HipHostHeaders",
        progress_message = "Finding the C++ toolchain's headers",
    )
    return out, flags

def _hip_toolchain_impl(ctx):
    accel = ctx.toolchains[TOOLCHAIN_TYPE]
    cc_toolchain = find_cc_toolchain(ctx)
    host, cc_flags = _probe_host(ctx, cc_toolchain)
    deps = ctx.attr.deps
    runtime = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in deps])
    groups = [dep[OutputGroupInfo] for dep in deps if OutputGroupInfo in dep]
    return [platform_common.ToolchainInfo(
        compiler = ctx.attr.compiler[HipCompilerInfo],
        default_gfx = ctx.attr.gfx,
        host = host,
        host_flags = inherited_flags(cc_flags, ctx.var["COMPILATION_MODE"]) + own_system_folders(_users_flags(ctx)),
        host_headers = depset([file for file in cc_toolchain.all_files.to_list() if _may_be_header(file)]),
        limits = accel.limits,
        runtime = runtime,
        runtime_owners = [linker_input.owner for linker_input in runtime.linking_context.linker_inputs.to_list()],
        runtime_runfiles = ctx.runfiles().merge_all([dep[DefaultInfo].default_runfiles for dep in deps]),
        # Bazel does not look for validations behind a toolchain, so the rules pass on the runtime's check.
        runtime_validations = depset(transitive = [getattr(group, "_validation", depset()) for group in groups]),
        tool = accel.tool,
    )]

hip_toolchain = rule(
    implementation = _hip_toolchain_impl,
    attrs = {
        "compiler": attr.label(providers = [HipCompilerInfo], cfg = "exec", mandatory = True),
        "deps": attr.label_list(doc = "The HIP runtime and its headers.", providers = [CcInfo]),
        "gfx": attr.string_list(doc = "The manifest's GPU targets."),
    },
    fragments = ["cpp"],
    toolchains = [TOOLCHAIN_TYPE] + use_cc_toolchain(),
)
