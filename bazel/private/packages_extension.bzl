"""The `rocm_packages` and `neuron_packages` module extensions."""

load(":hub.bzl", "declare_hub", "declare_packages", "repository_name")
load(":lock_file.bzl", "read_lock")

visibility("//...")

_install = tag_class(
    doc = "Declares the hub of one lock. The root module's hub also serves each dependency that declares one of the same name.",
    attrs = {
        "name": attr.string(doc = "The hub's name.", mandatory = True),
        "manifest": attr.label(doc = "The manifest. Without one the lock is taken as it is, and `:lock` cannot run."),
        "lock": attr.label(doc = "Our lock, which need not exist yet, or a rules_distroless version 1 lock.", mandatory = True),
        "expose": attr.string_list(doc = "Packages to offer as repositories under their bare names; `+` becomes `-p-`."),
    },
)

def _claim(claims, name, claim):
    """Records who declares a repository. Only an exposed package may be claimed again, and only for the same hub."""
    first = claims.get(name)
    claims[name] = first or claim
    if not first or (first.hub == claim.hub and not first.is_hub and not claim.is_hub):
        return
    if first.is_hub and claim.is_hub and first.module != claim.module:
        remedy = "Declare a hub of that name in the root module, with a manifest that suits both: it then serves both."
    else:
        remedy = "Rename one install, or take the package out of one `expose` and use @<hub>//<package> for it."
    texts = ["install(name = {}, lock = {}) of module {}".format(repr(it.hub), it.lock, it.module) for it in [first, claim]]
    fail("The repository name {} is claimed twice: by {}, and by {}. {}".format(repr(name), texts[0], texts[1], remedy))

def _packages_impl(module_ctx):
    claims, hubs, exposed = {}, {}, {}
    direct = {False: [], True: []}
    of_root = [tag.name for module in module_ctx.modules if module.is_root for tag in module.tags.install]
    for module in module_ctx.modules:
        for tag in module.tags.install:
            claim = {"hub": tag.name, "lock": tag.lock, "module": module.name or "<root>"}
            if module.is_root or tag.name not in of_root:
                _claim(claims, tag.name, struct(is_hub = True, **claim))
                hubs[tag.name] = tag

            # A dependency whose hub is replaced still imports the packages that it exposes.
            packages = {package: repository_name(package) for package in tag.expose}
            for name in packages.values():
                _claim(claims, name, struct(is_hub = False, **claim))
            exposed.setdefault(tag.name, {}).update(packages)
            if module.is_root:
                direct[module_ctx.is_dev_dependency(tag)].extend([tag.name] + packages.values())
    for name, tag in hubs.items():
        declare_packages(name, read_lock(module_ctx, tag.lock))
        declare_hub(name, tag.manifest, tag.lock, exposed[name].keys())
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
