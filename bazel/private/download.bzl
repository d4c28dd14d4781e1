"""Lets a build reuse the files that locking downloaded."""

visibility("//...")

def user_cache(rctx):
    """The tool's folder under `XDG_CACHE_HOME`. It only says where things are, so a change refetches nothing."""
    home = rctx.os.environ.get("HOME") or str(rctx.path("."))
    return (rctx.os.environ.get("XDG_CACHE_HOME") or home + "/.cache") + "/accel-repo"

def copy_from_cache(rctx, path, sha256):
    """Takes a file from the tool's download cache, if it is there and whole.

    Bazel checks the hash as for any download, so the repository is the same either way, and need not watch the cache.

    Args:
        rctx: The repository context.
        path: Where to write the file.
        sha256: The file's hash. Without one, nothing is taken.

    Returns:
        The result of `rctx.download`, or None if the file must be downloaded.
    """
    if not sha256.isalnum():
        return None

    # Mirrors src/net/store.rs.
    cached = rctx.path("{}/downloads/content_addressable/sha256/{}/file".format(user_cache(rctx), sha256.lower()))
    if not cached.exists:
        return None
    url = "file://" + str(cached).replace("%", "%25").replace(" ", "%20").replace("#", "%23").replace("?", "%3F")
    result = rctx.download(url, path, sha256, allow_fail = True)
    return result if result.success else None
