"""Scripts that start a program from runfiles, and the rules that start the host's accel-repo."""

visibility("public")

TOOL = attr.label(default = "@accel_repo_full//:accel-repo", allow_single_file = True)

def shell_quote(word):
    """Makes any text one shell word."""
    return "'" + word.replace("'", "'\\''") + "'"

def script(ctx, tool, words):
    """Writes a script that runs the tool from the runfiles, with `words` before the caller's arguments.

    Args:
        ctx: The rule's context.
        tool: The binary, which must be in the rule's runfiles.
        words: Shell words, already quoted.

    Returns:
        The script.
    """
    out = ctx.actions.declare_file(ctx.label.name + ".sh")
    command = " ".join([shell_quote("./" + tool.short_path)] + words)
    ctx.actions.write(out, '#!/bin/sh\nexec {} "$@"\n'.format(command), is_executable = True)
    return out

_RUNFILES_SCRIPT = """#!/bin/sh
for root in "$0.runfiles" "${{RUNFILES_DIR:-}}" "${{TEST_SRCDIR:-}}" "${{0%/*}}/../.."; do
  [ -x "$root"/{program} ] && exec "$root"/{command} "$@"
done
echo "$0: cannot find its runfiles; set RUNFILES_DIR" >&2
exit 127
"""

def rlocation_path(ctx, file):
    """The path in a runfiles tree of a file, or of a text like its `short_path`."""
    path = getattr(file, "short_path", file)
    return path[3:] if path.startswith("../") else ctx.workspace_name + "/" + path

def runfiles_script(ctx, path, program, words = []):
    """Writes a script that finds its runfiles from any folder, and starts a program where it lies in them.

    Args:
        ctx: The context of a rule in a repository's top package.
        path: The script's path, which must be one folder deep.
        program: The program's path in the runfiles.
        words: Shell words, already quoted, to go before the caller's arguments. `$root` is the runfiles tree.

    Returns:
        The script.
    """
    out, program = ctx.actions.declare_file(path), shell_quote(program)
    ctx.actions.write(out, _RUNFILES_SCRIPT.format(program = program, command = " ".join([program] + words)), is_executable = True)
    return out

def _tool_launcher_impl(ctx):
    out = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = out, target_file = ctx.file._tool, is_executable = True)
    return [DefaultInfo(executable = out)]

tool_launcher = rule(
    implementation = _tool_launcher_impl,
    attrs = {"_tool": TOOL},
    executable = True,
)

def _lock_launcher_impl(ctx):
    words = [ctx.attr.command]
    for flag, path in [("--manifest", ctx.attr.manifest), ("--lock", ctx.attr.lock)]:
        words += [flag, '"$BUILD_WORKSPACE_DIRECTORY"/' + shell_quote(path)]
    return [DefaultInfo(executable = script(ctx, ctx.file._tool, words), runfiles = ctx.runfiles([ctx.file._tool]))]

lock_launcher = rule(
    implementation = _lock_launcher_impl,
    attrs = {
        "command": attr.string(mandatory = True, values = ["add", "lock"]),
        "lock": attr.string(doc = "Relative to the workspace.", mandatory = True),
        "manifest": attr.string(doc = "Relative to the workspace.", mandatory = True),
        "_tool": TOOL,
    },
    executable = True,
)
