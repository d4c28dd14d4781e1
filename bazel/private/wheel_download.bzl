"""Downloads that may be assets of a private GitHub repository."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "get_auth")

visibility("//...")

GITHUB_API_URL = "https://api.github.com"

DOWNLOAD_FOLDER = ".accel"

def github_token(rctx):
    """Reads the token without `getenv`, so that a new one refetches nothing."""
    return rctx.os.environ.get("GITHUB_TOKEN", "").strip()

def start_download(rctx, urls, output, sha256, authorised):
    """Starts a download.

    Args:
        rctx: The repository context.
        urls: Mirrors of the file.
        output: Where to put it.
        sha256: Its hash, or the empty string.
        authorised: The URLs that get the token. Bazel looks `auth` up anew after a redirect, unlike `headers`.

    Returns:
        The pending download, to `wait()` for.
    """
    auth = get_auth(rctx, urls)
    token = github_token(rctx)
    if token:
        auth = auth | {url: {"type": "pattern", "pattern": "Bearer <password>", "password": token} for url in authorised}

    # Without this the API describes an asset instead of serving it.
    from_api = any(["/releases/assets/" in url for url in urls])
    headers = {"Accept": "application/octet-stream"} if from_api else {}
    return rctx.download(urls, output, sha256 = sha256, auth = auth, headers = headers, block = False)
