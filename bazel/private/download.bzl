"""The one place where a repository rule downloads a package, a wheel or a compiler."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "get_auth")

visibility("//...")

# Where a repository keeps its downloads until it has unpacked them.
DOWNLOAD_FOLDER = ".accel"

def user_cache(rctx):
    """The tool's folder under `XDG_CACHE_HOME`. It only says where things are, so a change refetches nothing."""
    home = rctx.os.environ.get("HOME") or str(rctx.path("."))
    return (rctx.os.environ.get("XDG_CACHE_HOME") or home + "/.cache") + "/accel-repo"

def _with_plus_encoded(urls):
    """The URLs, each followed by its form with `%2B` if its path has a `+`, which S3 reads as a space."""
    tries = {}
    for url in urls:
        tries[url] = None
        if url.startswith(("http://", "https://")):
            path, mark, query = url.partition("?")
            tries[path.replace("+", "%2B") + mark + query] = None
    return tries.keys()

def _copy_from_cache(rctx, path, sha256):
    """Takes what locking has downloaded. Bazel checks the hash, so the repository need not watch the cache."""
    if not sha256.isalnum():
        return None

    # Mirrors src/net/store.rs.
    cached = rctx.path("{}/downloads/content_addressable/sha256/{}/file".format(user_cache(rctx), sha256.lower()))
    if not cached.exists:
        return None
    url = "file://" + str(cached).replace("%", "%25").replace(" ", "%20").replace("#", "%23").replace("?", "%3F")
    result = rctx.download(url, path, sha256, allow_fail = True)
    return result if result.success else None

def start_download(rctx, urls, path, sha256, **options):
    """Starts to fetch one file: from the tool's cache if it is there and whole, else from its mirrors.

    Args:
        rctx: The repository context.
        urls: The file's mirrors.
        path: Where to write it.
        sha256: Its hash, which may be empty.
        **options: As for `rctx.download`.

    Returns:
        A value whose `wait()` gives the result of `rctx.download`.
    """
    cached = not options.get("canonical_id") and _copy_from_cache(rctx, path, sha256)
    if cached:
        return struct(wait = lambda: cached)
    urls = _with_plus_encoded(urls)
    return rctx.download(urls, path, sha256, auth = get_auth(rctx, urls), block = False, **options)
