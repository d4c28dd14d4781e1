"""`hip_library` and `hip_code_object`."""

load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("@rules_cc//cc/common:cc_shared_library_hint_info.bzl", "CcSharedLibraryHintInfo")
load(":hip_actions.bzl", "HIP_TOOLCHAIN_TYPE", "RELOCATABLE", "compile_sources", "link_device_code")
load(":hip_gfx.bzl", "GfxInfo", "choose_gfx")

visibility("//...")

_SOURCES = [".hip", ".cu", ".cc", ".cpp", ".cxx", ".c++"]
_HEADERS = [".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inc", ".inl", ".ipp", ".tcc"]

_NO_TOOLCHAIN = """

{label} needs a HIP toolchain, and none is registered for this platform.

hint: set `compiler = true` under [rocm] in the manifest, run `bazel run @rocm//:lock`, and add
      register_toolchains("@rocm//:hip_toolchain")
      to MODULE.bazel, with your hub's name for `rocm`. The compiler runs on Linux, on the locked arches.
"""

def _expand(ctx, attribute):
    """Expands `$(location)` and Make variables, and splits words, as cc_library does."""
    files = ctx.attr.additional_compiler_inputs + getattr(ctx.attr, "additional_linker_inputs", [])
    expanded = [
        ctx.expand_make_variables(attribute, ctx.expand_location(value, files), {})
        for value in getattr(ctx.attr, attribute, [])
    ]
    return [word for value in expanded for word in ctx.tokenize(value)]

def _include_folders(ctx):
    folders = []
    for include in ctx.attr.includes:
        if include.startswith("/"):
            fail("`includes` of {} has the absolute path {}. Write it relative to the package.".format(ctx.label, include))
        names = []
        for name in ctx.label.package.split("/") + ctx.expand_make_variables("includes", include, {}).split("/"):
            if name == ".." and not names:
                fail("`includes` of {} has {}, which leaves the repository. Name a folder inside it.".format(ctx.label, include))
            elif name == "..":
                names.pop()
            elif name not in ["", "."]:
                names.append(name)
        folder = "/".join([name for name in [ctx.label.workspace_root] + names if name])
        folders += [folder or ".", (ctx.bin_dir.path + "/" + folder).rstrip("/")]
    return folders

def _compile(ctx, relocatable):
    """What both rules do first. The result has the objects, and what later steps share with this one."""
    toolchain = ctx.toolchains[HIP_TOOLCHAIN_TYPE]
    if not toolchain:
        fail(_NO_TOOLCHAIN.format(label = ctx.label))
    cc_toolchain = find_cc_toolchain(ctx)
    cc = {
        "actions": ctx.actions,
        "cc_toolchain": cc_toolchain,
        "feature_configuration": cc_common.configure_features(
            ctx = ctx,
            cc_toolchain = cc_toolchain,
            requested_features = ctx.features,
            # The C++ compiler cannot read a header that has device code.
            unsupported_features = ctx.disabled_features + ["header_modules", "parse_headers"],
        ),
    }
    deps = [dep[CcInfo] for dep in ctx.attr.deps] + [toolchain.runtime]
    srcs = [file for file in ctx.files.srcs if "." + file.extension in _SOURCES]

    # Given no sources, this only lays out the headers, by cc_library's own rules.
    context, _ = cc_common.compile(
        name = ctx.label.name,
        public_hdrs = ctx.files.hdrs,
        private_hdrs = [file for file in ctx.files.srcs if "." + file.extension not in _SOURCES],
        system_includes = _include_folders(ctx),
        defines = _expand(ctx, "defines"),
        include_prefix = ctx.attr.include_prefix,
        strip_include_prefix = ctx.attr.strip_include_prefix,
        compilation_contexts = [dep.compilation_context for dep in deps],
        **cc
    )
    gfx = choose_gfx(ctx, toolchain) if srcs or relocatable else []
    copts = ["-D" + define for define in _expand(ctx, "local_defines")] + _expand(ctx, "copts")
    further_inputs = ctx.files.additional_compiler_inputs
    objects = compile_sources(ctx, toolchain, srcs, context, further_inputs, gfx, copts, relocatable)
    return struct(cc = cc, context = context, copts = copts, deps = deps, gfx = gfx, objects = objects, toolchain = toolchain)

def _link_device_code(ctx, compiled, out = None):
    # Reading the objects from the linking contexts also finds those behind a cc_library.
    contexts = [dep.linking_context for dep in compiled.deps]
    inputs = depset(transitive = [context.linker_inputs for context in contexts], order = "topological").to_list()
    objects = compiled.objects + [
        file
        for linker_input in inputs
        for library in linker_input.libraries
        for file in library.pic_objects or library.objects or []
        if file.basename.endswith(RELOCATABLE)
    ]
    if not objects:
        fail("{} has no device code to link. Give it `srcs`, or `deps` that have `rdc = True`.".format(ctx.label))
    further_inputs = ctx.files.additional_compiler_inputs
    return link_device_code(ctx, compiled.toolchain, depset(objects).to_list(), compiled.gfx, compiled.copts, further_inputs, out)

def _archive(compiled, name, objects, alwayslink):
    # One position-independent object serves both kinds of link, so no kernel is compiled twice.
    _, outputs = cc_common.create_linking_context_from_compilation_outputs(
        name = name,
        compilation_outputs = cc_common.create_compilation_outputs(objects = depset(objects), pic_objects = depset(objects)),
        alwayslink = alwayslink,
        disallow_dynamic_library = True,
        **compiled.cc
    )
    return outputs.library_to_link

def _hip_library_impl(ctx):
    compiled = _compile(ctx, relocatable = ctx.attr.rdc)
    libraries = [_archive(compiled, ctx.label.name, compiled.objects, ctx.attr.alwayslink)] if compiled.objects else []
    if ctx.attr.rdc:
        # The linker meets this archive before those of the dependencies, and it has their device code too. So a
        # program takes one fatbin, the topmost. With no sources nothing refers to it, and it must be forced in.
        image = _link_device_code(ctx, compiled)
        libraries.append(_archive(compiled, ctx.label.name + ".device", [image], alwayslink = not compiled.objects))
    linker_input = cc_common.create_linker_input(
        owner = ctx.label,
        libraries = depset(libraries),
        user_link_flags = _expand(ctx, "linkopts"),
        additional_inputs = depset(ctx.files.additional_linker_inputs),
    )
    own = CcInfo(
        compilation_context = compiled.context,
        linking_context = cc_common.create_linking_context(linker_inputs = depset([linker_input])),
    )
    runfiles = ctx.runfiles(ctx.files.data).merge_all(
        [dep[DefaultInfo].default_runfiles for dep in ctx.attr.deps + ctx.attr.data] + [compiled.toolchain.runtime_runfiles],
    )
    return [
        DefaultInfo(files = depset([library.pic_static_library or library.static_library for library in libraries]), runfiles = runfiles),
        OutputGroupInfo(_validation = compiled.toolchain.runtime_validations, compilation_outputs = depset(compiled.objects)),
        cc_common.merge_cc_infos(direct_cc_infos = [own], cc_infos = compiled.deps),
        # cc_shared_library links only what it can reach through attributes, which the HIP runtime is not in.
        CcSharedLibraryHintInfo(attributes = ["deps"], owners = [ctx.label] + compiled.toolchain.runtime_owners),
    ]

def _hip_code_object_impl(ctx):
    out = _link_device_code(ctx, _compile(ctx, relocatable = True), ctx.actions.declare_file(ctx.label.name + ".co"))
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

_SHARED_ATTRS = {
    "srcs": attr.label_list(doc = "Sources (`.hip`, `.cu`, `.cc`, `.cpp`, `.cxx`, `.c++`), all compiled as HIP, and private headers.", allow_files = _SOURCES + _HEADERS),
    "hdrs": attr.label_list(doc = "Public headers.", allow_files = True),
    "deps": attr.label_list(doc = "`hip_library`, `cc_library` and hub targets.", providers = [CcInfo]),
    "gfx": attr.string_list(doc = "The GPUs to compile for. By default the flag's, else the manifest's."),
    "copts": attr.string_list(doc = "Flags for clang. Put `-Xarch_host` or `-Xarch_device` before one that is for a single side."),
    "defines": attr.string_list(doc = "Macros for this target and those that depend on it."),
    "local_defines": attr.string_list(doc = "Macros for this target alone."),
    "includes": attr.string_list(doc = "Include folders for this target and those that depend on it."),
    "include_prefix": attr.string(doc = "As in `cc_library`."),
    "strip_include_prefix": attr.string(doc = "As in `cc_library`."),
    "additional_compiler_inputs": attr.label_list(doc = "Files that `copts` name with `$(location)`.", allow_files = True),
    "_gfx": attr.label(default = Label("//bazel:gfx"), providers = [GfxInfo]),
}

# Optional, so that a missing one gets our message and not Bazel's.
_TOOLCHAINS = [config_common.toolchain_type(HIP_TOOLCHAIN_TYPE, mandatory = False)] + use_cc_toolchain()

hip_library = rule(
    doc = "Compiles HIP sources into a static, position-independent library that C++ rules can depend on. It brings the HIP runtime.",
    implementation = _hip_library_impl,
    attrs = _SHARED_ATTRS | {
        "rdc": attr.bool(doc = "Lets device code use that of other files, and of dependencies that set this too."),
        "alwayslink": attr.bool(doc = "Links every object, even one that nothing refers to."),
        "linkopts": attr.string_list(doc = "Flags for the link of whatever depends on this."),
        "additional_linker_inputs": attr.label_list(doc = "Files that `linkopts` name with `$(location)`.", allow_files = True),
        "data": attr.label_list(doc = "Files needed at run time.", allow_files = True),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = _TOOLCHAINS,
)

hip_code_object = rule(
    doc = "Links HIP sources and `rdc` dependencies into `<name>.co`, a file for `hipModuleLoad` with code for each GPU.",
    implementation = _hip_code_object_impl,
    attrs = _SHARED_ATTRS,
    fragments = ["cpp"],
    toolchains = _TOOLCHAINS,
)
