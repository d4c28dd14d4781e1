"""`hip_library` and `hip_code_object`."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":hip_actions.bzl", "RELOCATABLE", "compile_assembly", "compile_object", "describe_commands", "link_device_code", "new_compilation")
load(":hip_attributes.bzl", "HEADERS", "SOURCES", "copts", "expand", "include_folders", "local_defines", "sort_srcs")
load(":hip_commands.bzl", "HipCommandsInfo")
load(":hip_gfx.bzl", "GFX_FLAG", "choose_gfx")
load(":hip_host.bzl", "cc_features")
load(":hip_mixture.bzl", "check_mixture", "kernels_aspect", "kernels_info")
load(":hip_toolchain_info.bzl", "OPTIONAL_HIP_TOOLCHAIN", "find_hip_toolchain")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

visibility("//...")

_ARCH_FLAGS = ("--offload-arch=", "--cuda-gpu-arch=")

def _compile(ctx, relocatable):
    """What both rules do first. The result has the objects, and what later steps share with this one."""
    hip, features, srcs = find_hip_toolchain(ctx), cc_features(ctx), sort_srcs(ctx)
    cc = {"actions": ctx.actions, "cc_toolchain": find_cc_toolchain(ctx), "feature_configuration": features}
    public_deps = ctx.attr.deps + [ctx.attr._runtime]
    deps = ctx.attr.deps + ctx.attr.implementation_deps + [ctx.attr._runtime]

    # Given no sources, this only lays out the headers, by cc_library's own rules.
    public, _ = cc_common.compile(
        name = ctx.label.name,
        public_hdrs = ctx.files.hdrs,
        private_hdrs = srcs.headers,
        textual_hdrs = ctx.files.textual_hdrs + srcs.textual,
        system_includes = include_folders(ctx),
        defines = expand(ctx, "defines"),
        include_prefix = ctx.attr.include_prefix,
        strip_include_prefix = ctx.attr.strip_include_prefix,
        compilation_contexts = [dep[CcInfo].compilation_context for dep in public_deps],
        **cc
    )
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [public] + [dep[CcInfo].compilation_context for dep in ctx.attr.implementation_deps],
    )
    flags = ctx.attr._copts[BuildSettingInfo].value + copts(ctx, features)
    if "-fgpu-rdc" in flags and not relocatable:
        fail("\n\n{} is given -fgpu-rdc, but no device link would follow.\n\nhint: set `rdc = True` instead\n".format(ctx.label))
    further_gfx = [target for flag in flags if flag.startswith(_ARCH_FLAGS) for target in flag.partition("=")[2].split(",")]
    flags = [flag for flag in flags if not flag.startswith(_ARCH_FLAGS)]
    gfx = choose_gfx(ctx, hip, further_gfx) if srcs.sources or relocatable else []
    compilation = new_compilation(ctx, context, local_defines(ctx, deps), flags, ctx.files.additional_compiler_inputs, relocatable)
    objects = [compile_object(ctx, compilation, src, gfx) for src in srcs.sources]
    groups = {
        "assembly": depset([file for src in srcs.sources for file in compile_assembly(ctx, compilation, src, gfx)]),
        "compilation_outputs": depset(objects),
    }
    commands = HipCommandsInfo(files = describe_commands(ctx, compilation, srcs.sources))
    return struct(cc = cc, commands = commands, compilation = compilation, context = context, deps = deps, gfx = gfx, groups = groups, objects = objects, public = public)

def _may_have_device_code(library):
    """A library's relocatable objects, and whatever of it was built elsewhere."""
    objects, archive = library.pic_objects or library.objects, library.pic_static_library or library.static_library
    if not objects:
        return [archive] if archive else []
    return [file for file in objects if file.basename.endswith(RELOCATABLE) or not ("/_objs/" in file.path or "/_hip/" in file.path)]

def _link_device_code(ctx, compiled, out = None):
    # Reading the objects from the linking contexts also finds those behind a cc_library.
    inputs = depset(transitive = [dep[CcInfo].linking_context.linker_inputs for dep in compiled.deps], order = "topological")
    libraries = [library for linker_input in inputs.to_list() for library in linker_input.libraries]
    objects = compiled.objects + [file for library in libraries for file in _may_have_device_code(library)]
    if not objects:
        fail("{} has no device code to link. Give it `srcs`, or `deps` that have `rdc = True`.".format(ctx.label))
    return link_device_code(ctx, compiled.compilation, depset(objects).to_list(), compiled.gfx, out)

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
        user_link_flags = expand(ctx, "linkopts"),
        additional_inputs = depset(ctx.files.additional_linker_inputs),
    )
    linked = [dep[CcInfo].linking_context.linker_inputs for dep in compiled.deps]
    linking = cc_common.create_linking_context(linker_inputs = depset([linker_input], transitive = linked, order = "topological"))

    # As direct members, HIP's headers are this library's own to `layering_check`.
    headers = cc_common.merge_cc_infos(direct_cc_infos = [CcInfo(compilation_context = compiled.public), ctx.attr._runtime[CcInfo]])
    of_deps = ctx.runfiles().merge_all([dep[DefaultInfo].default_runfiles for dep in compiled.deps])
    runfiles = ctx.runfiles(ctx.files.data).merge_all([of_deps] + [dep[DefaultInfo].default_runfiles for dep in ctx.attr.srcs + ctx.attr.data])
    mixture = check_mixture(ctx, compiled.gfx, compiled.context.headers, of_deps.files)
    return [
        DefaultInfo(files = depset([library.pic_static_library or library.static_library for library in libraries]), runfiles = runfiles),
        # Bazel does not look for validations behind a private attribute, so this passes on the runtime's check.
        OutputGroupInfo(_validation = depset([mixture], transitive = [ctx.attr._runtime[OutputGroupInfo]._validation]), **compiled.groups),
        CcInfo(compilation_context = headers.compilation_context, linking_context = linking),
        compiled.commands,
        kernels_info(ctx, compiled.gfx),
    ]

def _hip_code_object_impl(ctx):
    compiled = _compile(ctx, relocatable = True)
    out = _link_device_code(ctx, compiled, ctx.actions.declare_file(ctx.label.name + ".co"))
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out])), OutputGroupInfo(**compiled.groups), compiled.commands]

_SHARED_ATTRS = GFX_FLAG | {
    "srcs": attr.label_list(doc = "Sources (`.hip`, `.cu`, `.cc`, `.cpp`, `.cxx`, `.c++`, `.C`), all compiled as HIP, private headers, and generated folders of both.", allow_files = SOURCES + HEADERS),
    "hdrs": attr.label_list(doc = "Public headers.", allow_files = True),
    "textual_hdrs": attr.label_list(doc = "Public files that are included but never compiled, such as a `.cu` file.", allow_files = True),
    "deps": attr.label_list(doc = "`hip_library`, `cc_library` and hub targets.", providers = [CcInfo], aspects = [kernels_aspect]),
    "implementation_deps": attr.label_list(doc = "Like `deps`, but their headers and defines do not reach this target's users.", providers = [CcInfo], aspects = [kernels_aspect]),
    "gfx": attr.string_list(doc = "The GPUs to compile for. By default the flag's, else the manifest's."),
    "copts": attr.string_list(doc = "Flags for clang. Put `-Xarch_host` or `-Xarch_device` before one that is for a single side."),
    "cxxopts": attr.string_list(doc = "Flags that follow `copts`."),
    "defines": attr.string_list(doc = "Macros for this target and those that depend on it."),
    "local_defines": attr.string_list(doc = "Macros for this target alone."),
    "includes": attr.string_list(doc = "Include folders for this target and those that depend on it."),
    "include_prefix": attr.string(doc = "As in `cc_library`."),
    "strip_include_prefix": attr.string(doc = "As in `cc_library`."),
    "additional_compiler_inputs": attr.label_list(doc = "Files that `copts` name with `$(location)`.", allow_files = True),
    "_copts": attr.label(default = Label("//bazel:hip_copts")),
    "_runtime": attr.label(default = Label("//bazel/private/hip_runtime")),
}

_TOOLCHAINS = [OPTIONAL_HIP_TOOLCHAIN, TOOLCHAIN_TYPE] + use_cc_toolchain()

hip_library = rule(
    doc = "Compiles HIP sources into a static, position-independent library that C++ rules can depend on. It brings the HIP runtime. " +
          "The output group `assembly` has the ISA for each source and GPU.",
    implementation = _hip_library_impl,
    attrs = _SHARED_ATTRS | {
        "rdc": attr.bool(doc = "Lets device code use that of other files, and of dependencies that set this too."),
        "alwayslink": attr.bool(doc = "Links every object, even one that nothing refers to."),
        "linkstatic": attr.bool(doc = "Has no effect, since the library is always static."),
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
