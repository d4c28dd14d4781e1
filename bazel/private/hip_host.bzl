"""Gives the HIP compiler the flags and the headers of the build's C++ toolchain. src/hip/host.rs does the work."""

load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load(":toolchain.bzl", "request_action")

visibility("//...")

# The C++ compiler cannot read a header that has device code.
_READING_HEADERS = ["header_modules", "parse_headers"]

# The flags of these name files that only Bazel's own compile actions have.
_NAMING_MODULE_MAPS = ["layering_check", "module_maps", "use_module_maps"]

def cc_features(ctx, unsupported = []):
    """The C++ toolchain's features for this target."""
    return cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = find_cc_toolchain(ctx),
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features + _READING_HEADERS + unsupported,
    )

def cc_command(ctx):
    """How the C++ toolchain would compile a source of this target, but for the target's own flags.

    Args:
        ctx: The context of a rule that has the C++ toolchain.

    Returns:
        A struct, equal for targets whose features give the same command.
    """
    features = cc_features(ctx, _NAMING_MODULE_MAPS)
    action = {"action_name": ACTION_NAMES.cpp_compile, "feature_configuration": features}
    variables = cc_common.create_compile_variables(cc_toolchain = find_cc_toolchain(ctx), feature_configuration = features)
    return struct(
        env = cc_common.get_environment_variables(variables = variables, **action),
        program = cc_common.get_tool_for_action(**action),
        toolchain_flags = list(cc_common.get_memory_inefficient_command_line(variables = variables, **action)),
        user_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts,
    )

def _may_be_header(file):
    is_linked = file.extension in ["a", "o", "so"] or ".so." in file.basename
    return not is_linked and not file.dirname.endswith("/bin") and "/libexec/" not in file.path

def probe_host(ctx, compiler, command, **action):
    """Asks the C++ compiler where its headers are, and the HIP compiler which of its flags it takes.

    Args:
        ctx: The context of a rule that has the C++ toolchain.
        compiler: Has `clang`, `files` and `flags`, as a `HipToolchainInfo` does.
        command: What `cc_command` gave.
        **action: As for `run_action`.

    Returns:
        A struct of that `command`, and the answers. `toolchain_flags` and `user_flags` are flags for clang, to go before
        and after a target's defines. `facts` is for accel-repo. `files` has what those need, and `headers` the toolchain's.
    """
    cc_files = find_cc_toolchain(ctx).all_files
    facts, toolchain_flags, user_flags = [
        ctx.actions.declare_file("_hip/{}/{}".format(ctx.label.name, name))
        for name in ["host.json", "toolchain.hip-flags", "user.hip-flags"]
    ]
    outputs = [facts, toolchain_flags, user_flags]
    request_action(
        ctx,
        "hip_host",
        {
            "cc": command.program,
            "optimise_device": ctx.var["COMPILATION_MODE"] != "dbg",
            "out": facts,
            "toolchain": {"flags": command.toolchain_flags, "out": toolchain_flags},
            "user": {"flags": command.user_flags, "out": user_flags},
        },
        command = [compiler.clang.path] + compiler.flags,
        inputs = depset(transitive = [cc_files, compiler.files]),
        outputs = outputs,
        env = command.env,
        use_default_shell_env = True,
        mnemonic = "HipHostHeaders",
        progress_message = "Finding the C++ toolchain's headers and flags",
        **action
    )
    return struct(
        command = command,
        facts = facts,
        files = depset(outputs),
        headers = depset([file for file in cc_files.to_list() if _may_be_header(file)]),
        toolchain_flags = "@" + toolchain_flags.path,
        user_flags = "@" + user_flags.path,
    )
