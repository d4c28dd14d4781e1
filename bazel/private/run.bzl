"""The one place where a repository rule runs accel-repo."""

visibility("//...")

# Must equal `PROTOCOL` in src/cli/bazel.rs.
_PROTOCOL = 1

_FINGERPRINT = Label("@accel_repo_fetch//:fingerprint")
_FINGERPRINT_WITH_LOCK = Label("@accel_repo_full//:fingerprint")
_REQUEST = ".accel-request.json"
_TIMEOUT_SECONDS = 4 * 3600

# Starlark has no recursion. No request has files or labels deeper than this.
_MAX_DEPTH = 8

def _is_container(value):
    return type(value) in ["dict", "list"]

def _plain(value):
    """A new container one level deep, or a value that JSON can hold."""
    kind = type(value)
    if kind == "File":
        return value.path
    if kind == "Label":
        return str(value)
    if kind == "depset":
        return value.to_list()
    if kind == "dict":
        return dict(value)
    return list(value) if kind in ["list", "tuple"] else value

def request_text(request):
    """Encodes `{kind: fields}`, with each `File` as its path. It names the protocol, since a user's binary may be older.

    Args:
        request: A variant of `Request` in src/cli/bazel.rs, with its fields.

    Returns:
        One line of JSON.
    """
    envelope = {"protocol": _PROTOCOL, "request": request}
    level = [envelope]
    for _ in range(_MAX_DEPTH):
        below = []
        for container in level:
            for key in container.keys() if type(container) == "dict" else range(len(container)):
                container[key] = _plain(container[key])
                if _is_container(container[key]):
                    below.append(container[key])
        level = below
    return json.encode(envelope)

def tool_path(rctx, with_lock = False):
    """Finds the binary. Call it before any download, since Bazel may restart the rule here.

    Args:
        rctx: The repository context.
        with_lock: Whether to take the binary that can also lock.

    Returns:
        The path of the host's binary.
    """

    # Bazel reads and hashes a watched file anew for each use in each repository, so a small file stands for the binary.
    path = rctx.path(_FINGERPRINT_WITH_LOCK if with_lock else _FINGERPRINT)
    rctx.watch(path)
    return path.dirname.get_child("accel-repo")

def run_tool(rctx, kind, request, environment = {}, with_lock = False):
    """Sends one request, prints the reply's warnings and watches its paths.

    Args:
        rctx: The repository context. The tool runs in the repository's folder.
        kind: A variant of `Request` in src/cli/bazel.rs.
        request: That variant's fields.
        environment: Variables to add for the tool.
        with_lock: As for `tool_path`.

    Returns:
        The reply's `result`.
    """
    tool = tool_path(rctx, with_lock)
    rctx.file(_REQUEST, request_text({kind: request}), executable = False)
    result = rctx.execute(
        [tool, "bazel", rctx.path(_REQUEST)],
        environment = environment,
        timeout = _TIMEOUT_SECONDS,
    )
    rctx.delete(_REQUEST)
    if result.return_code != 0:
        fail("\n{}\n(accel-repo exited with {} while fetching {})".format(result.stderr, result.return_code, rctx.name))
    reply = json.decode(result.stdout)
    for warning in reply["warnings"]:
        print("WARNING: " + warning)  # buildifier: disable=print
    for path in reply["watch"]:
        rctx.watch(path)
    return reply["result"]

def reproducible(rctx):
    """What a rule returns if its attributes and watched inputs fix its contents."""
    return rctx.repo_metadata(reproducible = True) if hasattr(rctx, "repo_metadata") else None
