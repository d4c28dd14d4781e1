"""The target that runs one of a runtime's programs."""

load(":launchers.bzl", "runfiles_script")
load(":runtime_info.bzl", "RuntimeInfo")

visibility("public")

def _runtime_program_impl(ctx):
    # The program must start where it lies in the runtime, or `$ORIGIN` would not lead to its libraries.
    program = ctx.attr.runtime[RuntimeInfo].rlocation_path + "/" + ctx.attr.path
    script = runfiles_script(ctx, "_run/" + ctx.attr.path.rpartition("/")[2], program)
    return [DefaultInfo(executable = script, runfiles = ctx.attr.runtime[DefaultInfo].default_runfiles)]

runtime_program = rule(
    implementation = _runtime_program_impl,
    attrs = {
        "runtime": attr.label(providers = [RuntimeInfo], mandatory = True),
        "path": attr.string(doc = "The program's path in the runtime.", mandatory = True),
    },
    executable = True,
)
