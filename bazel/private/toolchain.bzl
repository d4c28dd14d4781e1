"""The one place where a build action runs accel-repo, as built for the action's platform."""

load(":run.bzl", "request_text")

visibility("public")

TOOLCHAIN_TYPE = Label("//bazel:toolchain_type")

# The variables of src/limits.rs that bound an action's input.
ACTION_LIMITS = [
    "ACCEL_REPO_MAX_BUNDLE_SIZE",
    "ACCEL_REPO_MAX_DECODER_MEMORY",
    "ACCEL_REPO_MAX_ELF_TABLE_SIZE",
    "ACCEL_REPO_MAX_FILE_SIZE",
    "ACCEL_REPO_MAX_INDEX_SIZE",
    "ACCEL_REPO_MAX_LINE_LENGTH",
    "ACCEL_REPO_MAX_MEMBERS",
    "ACCEL_REPO_MAX_NESTING",
    "ACCEL_REPO_MAX_UNPACKED_SIZE",
]

def _accel_toolchain_impl(ctx):
    return [platform_common.ToolchainInfo(limits = ctx.attr.limits, tool = ctx.file.tool)]

accel_toolchain = rule(
    implementation = _accel_toolchain_impl,
    attrs = {
        "limits": attr.string_dict(doc = "Those of `ACTION_LIMITS` that `--repo_env` or the shell has set."),
        "tool": attr.label(allow_single_file = True, mandatory = True),
    },
)

def run_action(ctx, env = {}, toolchain = TOOLCHAIN_TYPE, **action):
    """Runs accel-repo with the user's limits, and with nothing else from the user's environment.

    Args:
        ctx: The rule's context.
        env: Further variables.
        toolchain: One of the rule's toolchain types. Its provider has `tool` and `limits`.
        **action: As for `ctx.actions.run`.
    """
    found = ctx.toolchains[toolchain]
    action_env = {name: value for name, value in ctx.configuration.default_shell_env.items() if name in ACTION_LIMITS}
    ctx.actions.run(executable = found.tool, env = found.limits | action_env | env, toolchain = toolchain, **action)

def request_action(ctx, kind, request, command = [], **action):
    """Registers an action that sends accel-repo one request. Its text is made only when the action runs.

    Args:
        ctx: The rule's context.
        kind: A variant of `Request` in src/cli/bazel.rs.
        request: That variant's fields. A `File` stands for its path, and a `Label` for its text.
        command: The program that the request runs, and its arguments: strings and `Args`.
        **action: As for `run_action`.
    """
    file = ctx.actions.args().set_param_file_format("multiline").use_param_file("%s", use_always = True)
    file.add_all([{kind: request}], map_each = request_text)
    action.setdefault("mnemonic", "Accel" + kind.title().replace("_", ""))
    run_action(ctx, arguments = ["bazel", file] + (["--"] + command if command else []), **action)
