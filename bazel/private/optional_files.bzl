"""The locked files that a hub's `:runtime` lacks, from which a `runtime_bundle` may add.

If `:runtime` always depended on them, every build would fetch their packages. So it does only where `with_optional`
leads. A `runtime_bundle` reaches it that way too, which works through any alias or `select`.
"""

load(":runtime_parts.bzl", "path_in_repository")

visibility("public")

_FLAG = str(Label(":with_optional"))
_IS_WANTED = str(Label(":optional_is_wanted"))

OptionalFilesInfo = provider(
    doc = "What a runtime offers under `with_optional`.",
    fields = {"packages": "By package, each `File` by its path in that package's repository."},
)

with_optional = transition(implementation = lambda _settings, _attr: {_FLAG: True}, inputs = [], outputs = [_FLAG])

def _optional_files_impl(ctx):
    packages = {}
    for target, package in ctx.attr.srcs.items():
        packages.setdefault(package, {}).update({path_in_repository(file): file for file in target.files.to_list()})
    return [OptionalFilesInfo(packages = packages)]

_optional_files = rule(
    implementation = _optional_files_impl,
    attrs = {"srcs": attr.label_keyed_string_dict(allow_files = True)},
)

def optional_files(name, srcs = {}, **kwargs):
    """A target that has `OptionalFilesInfo` under `with_optional`, and otherwise depends on nothing.

    Args:
        name: The target's name.
        srcs: Targets of files, each with its package's name.
        **kwargs: Attributes that all rules have.
    """
    _optional_files(name = name + ".all", srcs = srcs, **kwargs)
    native.filegroup(name = name + ".none", **kwargs)
    native.alias(name = name, actual = select({_IS_WANTED: name + ".all", "//conditions:default": name + ".none"}), **kwargs)
