"""How actions get accel-repo, built for the platform that they run on."""

load(":run.bzl", "envelope")

visibility("public")

TOOLCHAIN_TYPE = Label("//bazel:toolchain_type")

def _accel_toolchain_impl(ctx):
    return [platform_common.ToolchainInfo(tool = ctx.file.tool)]

accel_toolchain = rule(
    implementation = _accel_toolchain_impl,
    attrs = {"tool": attr.label(allow_single_file = True, mandatory = True)},
)

def run_action(ctx, mnemonic, arguments, inputs, outputs, progress_message):
    """Runs accel-repo in an action of a rule that has `toolchains = [TOOLCHAIN_TYPE]`."""
    ctx.actions.run(
        executable = ctx.toolchains[TOOLCHAIN_TYPE].tool,
        arguments = arguments,
        inputs = inputs,
        outputs = outputs,
        mnemonic = mnemonic,
        progress_message = progress_message,
        toolchain = TOOLCHAIN_TYPE,
    )

def request_action(ctx, kind, request, inputs, output, progress_message, more_outputs = []):
    """Registers an action that sends accel-repo one request.

    Args:
        ctx: The context of a rule that has the toolchain.
        kind: A variant of `Request` in src/cli/bazel.rs.
        request: That variant's fields.
        inputs: The files that it names.
        output: The file or directory that it writes.
        progress_message: As for any action.
        more_outputs: Any other files that it writes.
    """
    name = "_requests/{}/{}.json".format(ctx.label.name, output.short_path.removeprefix("../"))
    file = ctx.actions.declare_file(name)
    ctx.actions.write(file, envelope(kind, request))
    run_action(ctx, "Accel" + kind.title().replace("_", ""), ["bazel", file.path], inputs + [file], [output] + more_outputs, progress_message)
