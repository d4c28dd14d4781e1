"""The `rocm_packages` and `neuron_packages` module extensions."""

load(":hub.bzl", "declare_hub", "declare_packages", "repository_name")
load(":lock_file.bzl", "read_lock")

visibility("//...")

_install = tag_class(
    doc = "Declares the hub of one lock. Two may not claim one name.",
    attrs = {
        "name": attr.string(doc = "The hub's name.", mandatory = True),
        "manifest": attr.label(doc = "The manifest. Without one the lock is taken as it is, and `:lock` cannot run."),
        "lock": attr.label(doc = "Our lock, which need not exist yet, or a rules_distroless version 1 lock.", mandatory = True),
        "expose": attr.string_list(doc = "Packages to offer as repositories under their bare names; `+` becomes `-p-`."),
    },
)

def _claim(claims, name, claimant):
    if name in claims:
        fail("The repository name {} is claimed twice: by {}, and by {}. ".format(repr(name), claims[name], claimant) +
             "Rename one install, or take the package out of one `expose` and use @<hub>//<package> for it.")
    claims[name] = claimant

def _packages_impl(module_ctx):
    claims = {}
    direct = {False: [], True: []}
    for module in module_ctx.modules:
        for tag in module.tags.install:
            expose = {package: None for package in tag.expose}.keys()
            names = [tag.name] + [repository_name(package) for package in expose]
            claimant = "install(name = {}, lock = {}) of module {}".format(repr(tag.name), tag.lock, module.name or "<root>")
            for name in names:
                _claim(claims, name, claimant)
            if module.is_root:
                direct[module_ctx.is_dev_dependency(tag)].extend(names)
            declare_packages(tag.name, read_lock(module_ctx, tag.lock))
            declare_hub(tag.name, tag.manifest, tag.lock, expose)
    return module_ctx.extension_metadata(
        root_module_direct_deps = direct[False],
        root_module_direct_dev_deps = direct[True],
        reproducible = True,
    )

rocm_packages = module_extension(
    doc = "Turns locks into hubs. `bazel mod tidy` writes the `use_repo` line.",
    implementation = _packages_impl,
    tag_classes = {"install": _install},
)

neuron_packages = module_extension(
    doc = "The same as `rocm_packages`: the manifest names the vendor.",
    implementation = _packages_impl,
    tag_classes = {"install": _install},
)
