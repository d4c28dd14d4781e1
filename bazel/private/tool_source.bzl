"""Builds accel-repo with Cargo, once for each state of its sources on this machine."""

load(":download.bzl", "user_cache")
load(":fingerprint.bzl", "fingerprint")

visibility("private")

_MANIFEST = Label("//:Cargo.toml")
_MAX_DEPTH = 16
_PROGRESS = ("Compiling ", "Download")
_TIMEOUT_SECONDS = 3600
_OTHER_ROUTES = """
Or skip the build: use a release archive of rules_accel, name a prebuilt with `accel_tool.prebuilt`,
or pass --repo_env=ACCEL_REPO_TOOL=/absolute/path/to/accel-repo."""

def _variable(rctx, name, default = None):
    # These only say where things are, so a change is no reason to build again.
    return rctx.os.environ.get(name) or default

def _read_sources(rctx):
    root = rctx.path(_MANIFEST).dirname
    rctx.watch_tree(root.get_child("src"))
    sources = {name: rctx.read(root.get_child(name)) for name in ["Cargo.lock", "Cargo.toml"]}
    folders = ["src"]
    for _ in range(_MAX_DEPTH):
        names = [
            folder + "/" + entry.basename
            for folder in folders
            for entry in root.get_child(folder).readdir(watch = "no")
        ]
        folders = [name for name in names if root.get_child(name).is_dir]
        sources.update({name: rctx.read(root.get_child(name), watch = "no") for name in names if name not in folders})
    return sources

def _find_cargo(rctx, cargo_home):
    cargo = rctx.which("cargo") or rctx.path(cargo_home + "/bin/cargo")
    if not cargo.exists:
        fail("rules_accel builds accel-repo from source, and found no `cargo` on PATH. " +
             "Install Rust (https://rustup.rs)." + _OTHER_ROUTES)
    return cargo

def _require_c_compiler(rctx):
    compiler = _variable(rctx, "CC", "cc").split(" ")[0]
    if not (rctx.path(compiler).exists if "/" in compiler else rctx.which(compiler)):
        fail("rules_accel builds accel-repo from source, and found no C compiler `{}`. ".format(compiler) +
             "Install gcc or clang, or set CC." + _OTHER_ROUTES)

def build_from_source(rctx, platform, with_lock):
    """Builds the tool into the user's cache, unless it is there already.

    Args:
        rctx: The repository context.
        platform: The host's platform. Machines of several kinds may share one home folder.
        with_lock: Whether to include the Cargo feature `lock`.

    Returns:
        The path of the binary.
    """
    sources = _read_sources(rctx)
    cargo_home = _variable(rctx, "CARGO_HOME", _variable(rctx, "HOME", str(rctx.path("."))) + "/.cargo")
    cache = user_cache(rctx) + "/build/" + platform
    state = fingerprint(repr(sorted(sources.items())))

    # The full binary can fetch too, so whoever locks first compiles only that one.
    roots = ["{}/{}-{}".format(cache, kind, state) for kind in (["full"] if with_lock else ["fetch", "full"])]
    binaries = [rctx.path(root + "/bin/accel-repo") for root in roots]
    for binary in binaries:
        if binary.exists:
            return binary

    cargo = _find_cargo(rctx, cargo_home)
    _require_c_compiler(rctx)

    # Cargo judges freshness by time, so it gets new copies: another version may share the cache.
    for name, content in sources.items():
        rctx.file("crate/" + name, content, executable = False, legacy_utf8 = False)
    rctx.report_progress("Compiling accel-repo; this takes minutes, once")
    result = rctx.execute(
        [cargo, "install", "--profile=bootstrap", "--locked", "--force", "--no-track", "--path", "crate", "--root", roots[0]] +
        ([] if with_lock else ["--no-default-features"]),
        environment = {
            "CARGO_BUILD_BUILD_DIR": cache + "/cargo",
            "CARGO_ENCODED_RUSTFLAGS": "--remap-path-prefix={}=/cargo\037--remap-path-prefix={}=/build".format(cargo_home, cache),
            "CARGO_TARGET_DIR": str(rctx.path("crate/target")),
            # Cargo would otherwise tell the user to put this folder on PATH.
            "PATH": "{}:{}/bin".format(_variable(rctx, "PATH", "/usr/bin:/bin"), roots[0]),
        },
        # Cargo names each crate as it starts on it, which shows the progress.
        quiet = False,
        timeout = _TIMEOUT_SECONDS,
    )
    rctx.delete("crate")
    if result.return_code != 0:
        lines = [line for line in result.stderr.splitlines() if not line.lstrip().startswith(_PROGRESS)]
        fail("Cargo could not build accel-repo:\n" + "\n".join(lines) + _OTHER_ROUTES)
    return binaries[0]
