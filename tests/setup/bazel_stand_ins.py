"""What the rig puts in place of modules, or parts of modules, that Debian cannot supply."""

# By module: the first Bazel that Debian's version cannot serve at all.
REPLACED_FROM = {"rules_python": 8, "rules_cc": 9}

# Debian's own downloads pip. Bazel refuses an override of a module that nothing depends on, hence rules_shell.
PYTHON_MODULE = """module(name = "rules_python")
bazel_dep(name = "bazel_skylib")
bazel_dep(name = "platforms")
bazel_dep(name = "rules_shell")
register_toolchains("@bazel_tools//tools/python:autodetecting_toolchain")
"""

# The flags of rules_python 1.x that rules_accel sets or selects on. They do not change which Python runs.
PYTHON_FLAGS = """load("@bazel_skylib//rules:common_settings.bzl", "string_flag")
load(":major_minor.bzl", "major_minor")

package(default_visibility = ["//visibility:public"])

string_flag(name = "bootstrap_impl", build_setting_default = "system_python", values = ["script", "system_python"])
string_flag(name = "py_freethreaded", build_setting_default = "no", values = ["no", "yes"])
string_flag(name = "python_version", build_setting_default = "3.11")
major_minor(name = "python_version_major_minor", version = ":python_version")
"""
MAJOR_MINOR = """load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")

def _impl(ctx):
    parts = ctx.attr.version[BuildSettingInfo].value.split(".")
    return [config_common.FeatureFlagInfo(value = ".".join(parts[:2]))]

major_minor = rule(_impl, attrs = {"version": attr.label()})
"""

JAVA_EXTENSION = """_empty = repository_rule(lambda ctx: ctx.file("BUILD"))
def _impl(ctx):
    for name in %r:
        _empty(name = name)
    return ctx.extension_metadata(reproducible = True)
toolchains = module_extension(_impl)
"""
BUILDOZER_EXTENSION = """def _repo_impl(ctx):
    ctx.file("BUILD")
    found = ctx.getenv("BUILDOZER") or ctx.which("buildozer")
    ctx.file("buildozer.exe", "#!/bin/sh\\nexec '%s' \\"$@\\"\\n" % (found or "buildozer"))
_repo = repository_rule(_repo_impl, local = True)
def _impl(ctx):
    _repo(name = "buildozer_binary")
    return ctx.extension_metadata(reproducible = True)
buildozer_binary = module_extension(_impl)
"""

# Debian's rules_cc only forwards to native rules, which Bazel 9 removed. There, these let BUILD files load, and build
# what their targets name. Nothing is compiled. As in rules_cc, each attribute reaches a rule untouched, so a `select`
# may hold `None`.
CC_RULES = """_LISTS = ["srcs", "hdrs", "deps", "data"]
_LABELS = {key: attr.label(allow_files = True) for key in ["shared_library", "static_library"]}
_ATTRS = {key: attr.label_list(allow_files = True) for key in _LISTS} | _LABELS

def _impl(ctx):
    files = [file for key in _ATTRS for file in getattr(ctx.files, key)]
    runfiles = [dep[DefaultInfo].default_runfiles for key in _LISTS for dep in getattr(ctx.attr, key)]
    return [DefaultInfo(files = depset(files), runfiles = ctx.runfiles().merge_all(runfiles))]

_cc_files = rule(_impl, attrs = _ATTRS)

def cc_library(**attrs):
    _cc_files(**{key: attrs[key] for key in attrs if key in _ATTRS or key in ["name", "tags", "visibility"]})

cc_import = cc_library
"""
# Debian's rules_python forwards too, and Bazel 8 removed the native Python rules. These run the host's Python.
PYTHON_RULES = """PyInfo = provider(fields = ["imports"])
PyRuntimeInfo = provider(fields = [])

_ATTRS = {
    "srcs": attr.label_list(allow_files = [".py"]),
    "deps": attr.label_list(providers = [PyInfo]),
    "data": attr.label_list(allow_files = True),
    "imports": attr.string_list(),
}
_PROGRAM_ATTRS = _ATTRS | {"main": attr.label(allow_single_file = [".py"]), "env": attr.string_dict()}
_SCRIPT = '''#!/bin/sh
root=$0.runfiles; [ -d "$root" ] || root=$RUNFILES_DIR
PYTHONPATH={path} exec /usr/bin/python3 "$root/_main/{main}" "$@"
'''

def _library(ctx, executable = None):
    runfiles = ctx.runfiles(ctx.files.srcs + ctx.files.data)
    runfiles = runfiles.merge_all([dep[DefaultInfo].default_runfiles for dep in ctx.attr.deps + ctx.attr.data])
    package = [part for part in [ctx.label.workspace_name or "_main", ctx.label.package] if part]
    own = ["/".join(package + [folder]) for folder in ctx.attr.imports]
    imports = depset(own, transitive = [dep[PyInfo].imports for dep in ctx.attr.deps])
    return [DefaultInfo(executable = executable, runfiles = runfiles), PyInfo(imports = imports)]

def _program(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    default, info = _library(ctx, script)
    main = ctx.file.main or [file for file in ctx.files.srcs if file.basename == ctx.label.name + ".py"][0]
    path = ":".join(['"$root/%s"' % folder for folder in ["_main"] + info.imports.to_list()])
    ctx.actions.write(script, _SCRIPT.format(path = path, main = main.short_path), is_executable = True)
    env = {name: ctx.expand_location(value, ctx.attr.data) for name, value in ctx.attr.env.items()}
    env = {name: ctx.expand_make_variables("env", value, {}) for name, value in env.items()}
    return [default, info, RunEnvironmentInfo(environment = env)]

py_library = rule(_library, attrs = _ATTRS)
py_binary = rule(_program, attrs = _PROGRAM_ATTRS, executable = True)
py_test = rule(_program, attrs = _PROGRAM_ATTRS, test = True)
"""
BZL_LIBRARY = 'filegroup(name = "%s_bzl", srcs = glob(["*.bzl"]), visibility = ["//visibility:public"])\n'
PYTHON_SYMBOLS = {
    "py_binary": "py_binary",
    "py_info": "PyInfo",
    "py_library": "py_library",
    "py_runtime_info": "PyRuntimeInfo",
    "py_test": "py_test",
}


def files(major: int, java_repositories: list[str]) -> dict[str, str]:
    """Texts by their paths under the folder of modules."""
    texts = {
        "buildozer/buildozer_binary.bzl": BUILDOZER_EXTENSION,
        "rules_java/java/BUILD": "",
        "rules_java/java/extensions.bzl": JAVA_EXTENSION % java_repositories,
        "rules_python/MODULE.bazel": PYTHON_MODULE,
        "rules_python/python/config_settings/BUILD.bazel": PYTHON_FLAGS,
        "rules_python/python/config_settings/major_minor.bzl": MAJOR_MINOR,
    }
    packages = {}
    if major >= REPLACED_FROM["rules_python"]:
        python = {stem: f'load(":defs.bzl", _it = "{name}")\n{name} = _it\n' for stem, name in PYTHON_SYMBOLS.items()}
        packages["rules_python/python"] = python | {"defs": PYTHON_RULES}
        texts["rules_python/MODULE.bazel"] = PYTHON_MODULE.partition("register_toolchains")[0]
    if major >= REPLACED_FROM["rules_cc"]:
        packages["rules_cc/cc"] = dict.fromkeys(["cc_library", "cc_import", "defs"], CC_RULES)
    for package, stems in packages.items():
        texts |= {f"{package}/{stem}.bzl": text for stem, text in stems.items()}
        texts[f"{package}/BUILD"] = "".join(BZL_LIBRARY % stem for stem in stems)
    return texts
