"""The `accel_tool` module extension."""

load(":prebuilt.bzl", "PREBUILT")
load(":tool.bzl", "PLATFORMS", "declare_tool_repositories")

visibility("//...")

_prebuilt = tag_class(
    doc = "Takes accel-repo for one platform from your own server. Root module only.",
    attrs = {
        "platform": attr.string(doc = "`linux-x86_64`, `linux-aarch64`, `macos-x86_64` or `macos-aarch64`.", mandatory = True, values = PLATFORMS.keys()),
        "urls": attr.string_list(doc = "Mirrors of the bare executable.", mandatory = True, allow_empty = False),
        "sha256": attr.string(doc = "The executable's hash.", mandatory = True),
    },
)

def _accel_tool_impl(module_ctx):
    chosen = {}
    for module in module_ctx.modules:
        for tag in module.tags.prebuilt:
            if not module.is_root:
                fail("Module {} calls accel_tool.prebuilt, which only the root module may. ".format(module.name) +
                     "It should pass dev_dependency = True to use_extension.")
            if tag.platform in chosen:
                fail("accel_tool.prebuilt names {} twice. Remove one.".format(tag.platform))
            chosen[tag.platform] = {"sha256": tag.sha256, "urls": tag.urls}
    declare_tool_repositories(PREBUILT | chosen)
    return module_ctx.extension_metadata(reproducible = True)

accel_tool = module_extension(
    doc = "Says where the accel-repo binary comes from.",
    implementation = _accel_tool_impl,
    tag_classes = {"prebuilt": _prebuilt},
)
