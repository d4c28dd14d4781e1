"""A hub's `:compile_commands`, and the aspect that it builds with. src/hip/database.rs does the work."""

load(":launchers.bzl", "TOOL", "script", "shell_quote")
load(":run.bzl", "request_text")

visibility("public")

HipCommandsInfo = provider(
    doc = "What an editor needs of one HIP target.",
    fields = {"files": "A depset of the description of its commands, its sources and its headers."},
)

_GROUP = "hip_commands"
_FOLLOWED = ["data", "deps", "implementation_deps", "srcs"]

def _commands_aspect_impl(target, ctx):
    values = [getattr(ctx.rule.attr, name, None) for name in _FOLLOWED]
    deps = [dep for value in values if type(value) == "list" for dep in value if type(dep) == "Target" and OutputGroupInfo in dep]
    found = [getattr(dep[OutputGroupInfo], _GROUP, depset()) for dep in deps]
    own = [target[HipCommandsInfo].files] if HipCommandsInfo in target else []
    return [OutputGroupInfo(**{_GROUP: depset(transitive = own + found)})]

commands_aspect = aspect(implementation = _commands_aspect_impl, attr_aspects = _FOLLOWED)

def _compile_commands_launcher_impl(ctx):
    request = ctx.actions.declare_file(ctx.label.name + ".request.json")
    aspect = "{}%commands_aspect".format(Label(":hip_commands.bzl"))
    ctx.actions.write(request, request_text({"compile_commands": {"aspect": aspect, "output_group": _GROUP}}))
    out = script(ctx, ctx.file._tool, ["bazel", shell_quote(request.short_path), "--"])
    return [DefaultInfo(executable = out, runfiles = ctx.runfiles([ctx.file._tool, request]))]

compile_commands_launcher = rule(implementation = _compile_commands_launcher_impl, attrs = {"_tool": TOOL}, executable = True)
