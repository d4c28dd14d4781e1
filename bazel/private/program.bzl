"""The target that runs one of a runtime's programs."""

load(":launchers.bzl", "shell_quote")
load(":runtime_info.bzl", "RuntimeInfo")

visibility("public")

# The program must start where it lies in the runtime, or `$ORIGIN` would not lead to its libraries.
_SCRIPT = """#!/bin/sh
for root in "$0.runfiles" "${{RUNFILES_DIR:-}}" "${{TEST_SRCDIR:-}}" "${{0%/*}}/../.."; do
  [ -x "$root"/{program} ] && exec "$root"/{program} "$@"
done
echo "$0: cannot find its runfiles; set RUNFILES_DIR" >&2
exit 127
"""

def _runtime_program_impl(ctx):
    program = ctx.attr.bundle[RuntimeInfo].rlocation_path + "/" + ctx.attr.path
    script = ctx.actions.declare_file("_run/" + ctx.attr.path.rpartition("/")[2])
    ctx.actions.write(script, _SCRIPT.format(program = shell_quote(program)), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.attr.bundle[DefaultInfo].default_runfiles)]

runtime_program = rule(
    implementation = _runtime_program_impl,
    attrs = {
        "bundle": attr.label(providers = [RuntimeInfo], mandatory = True),
        "path": attr.string(doc = "The program's path in the runtime.", mandatory = True),
    },
    executable = True,
)
