"""What `gfx` does to a `runtime_bundle`: to its runtime, and to the programs that it builds."""

load(":toolchain.bzl", "request_action")

visibility("private")

_GFX = str(Label("//bazel:gfx"))
_FOR_BUNDLE = str(Label(":for_bundle"))

def _for_gfx_impl(settings, attr):
    return {_FOR_BUNDLE: True, _GFX: sorted(attr.gfx)} if attr.gfx else settings

for_gfx = transition(implementation = _for_gfx_impl, inputs = [_FOR_BUNDLE, _GFX], outputs = [_FOR_BUNDLE, _GFX])

def _for_every_gfx_impl(settings, _attr):
    return {_FOR_BUNDLE: False, _GFX: []} if settings[_FOR_BUNDLE] else settings

_for_every_gfx = transition(implementation = _for_every_gfx_impl, inputs = [_FOR_BUNDLE, _GFX], outputs = [_FOR_BUNDLE, _GFX])

def _files_of_src(ctx):
    return [DefaultInfo(files = depset(ctx.files.src))]

files_for_every_gfx = rule(
    doc = "The files of `src` as they are outside a bundle with `gfx`, so that all such bundles share one build of them.",
    implementation = _files_of_src,
    attrs = {"src": attr.label(allow_files = True, cfg = _for_every_gfx)},
)

_files_for_gfx = rule(
    implementation = _files_of_src,
    attrs = {"gfx": attr.string_list(), "src": attr.label(allow_files = True, cfg = for_gfx)},
)

def data_for_gfx(name, data, gfx, **kwargs):
    """Puts a target in front of each key of a bundle's `data`, since Bazel crashes on a transition of a dict.

    Args:
        name: The bundle's name.
        data: Its `data`.
        gfx: Its `gfx`.
        **kwargs: Attributes that all rules have.

    Returns:
        `data`, with those targets as its keys.
    """
    if type(data) != "dict":
        fail("With `gfx`, the `data` of {} cannot be a `select`. Put the `select` in a filegroup, and list that.".format(name))
    wrapped = {}
    for index, (src, folder) in enumerate(data.items()):
        wrapper = "{}.data{}".format(name, index)
        _files_for_gfx(name = wrapper, src = src, gfx = gfx, **kwargs)
        wrapped[":" + wrapper] = folder
    return wrapped

def check_gfx(ctx, runtime, offered):
    """Fails unless the runtime has code for each GPU of the bundle's `gfx`.

    Args:
        ctx: The bundle's context.
        runtime: The `RuntimeInfo` that the bundle extends.
        offered: That runtime's GPUs.
    """
    if ctx.attr.gfx and runtime.user_paths:
        fail("`gfx` cannot reach the files that the bundle {} was given. ".format(ctx.attr.runtime.label) +
             "List them in this bundle, with @{}//:runtime as its `runtime`.".format(runtime.hub))
    for gpu in ctx.attr.gfx:
        if gpu not in offered:
            listed = "is for " + ", ".join(offered) if offered else "names no GPU"
            fail("`gfx` has {}, but its runtime {}. ".format(repr(gpu), listed) +
                 "Add the GPU to `gfx` in the manifest, and run `bazel run @{}//:lock`.".format(runtime.hub))

def narrow_lock(ctx, lock):
    """Registers the action that names only the bundle's GPUs in a copy of the lock, to which every later action keeps.

    Args:
        ctx: The bundle's context.
        lock: The runtime's lock.

    Returns:
        The copy.
    """
    out = ctx.actions.declare_file(ctx.label.name + ".gfx_lock.json")
    request = {"gfx": ctx.attr.gfx, "lock": lock, "out": out}
    request_action(ctx, "narrow_lock", request, inputs = [lock], outputs = [out], progress_message = "Writing %{output}")
    return out
