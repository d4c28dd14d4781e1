"""Stands in for a hub's target while the lock cannot give it."""

visibility("public")

def _unavailable_impl(ctx):
    fail("\n\n{}\n".format(ctx.attr.message))

unavailable = rule(
    implementation = _unavailable_impl,
    attrs = {"message": attr.string(mandatory = True)},
    # Or `bazel run` would stop before it has shown the message.
    executable = True,
)
