"""Downloads that may be assets of a private GitHub repository."""

load(":download.bzl", "start_download")
load(":run.bzl", "run_tool")

visibility("//...")

GITHUB_API_URL = "https://api.github.com"

def github_environment(rctx):
    """The token for the tool. It is read without `getenv`, so that a new one refetches nothing."""
    return {"GITHUB_TOKEN": rctx.os.environ.get("GITHUB_TOKEN", "").strip()}

def download_wheels(rctx, files, github, api_url):
    """Downloads files side by side, each from its public URLs, or failing that by way of the API.

    The API serves an asset only if `application/octet-stream` is all that a request accepts, and
    Bazel adds types of its own. So the tool asks the API where the asset is, and Bazel never holds the token.

    Args:
        rctx: The repository context.
        files: Dicts of `urls`, `sha256` (which may be empty) and the `path` to write.
        github: `OWNER/REPO`, or the empty string if the files are not a release's.
        api_url: The URL of that repository's API.

    Returns:
        The files' hashes.
    """
    environment = github_environment(rctx)
    started = []
    for file in files:
        private = [url for url in file["urls"] if github and url.startswith(api_url.rstrip("/") + "/") and "/releases/assets/" in url]
        public = [url for url in file["urls"] if url not in private]
        may_fail = bool(private and environment["GITHUB_TOKEN"])
        pending = start_download(rctx, public, file["path"], file["sha256"], allow_fail = may_fail)
        started.append((file, private, pending))

    hashes = []
    for file, private, pending in started:
        result = pending.wait()
        if not result.success:
            asset = {"name": file["path"], "urls": private, "sha256": file["sha256"] or None}
            url = run_tool(rctx, "wheels", {"locate": {"github": github, "api_url": api_url, "asset": asset}}, environment)

            # The URL is signed, so it takes no credentials and no other spelling.
            result = rctx.download(url, file["path"], file["sha256"])
        hashes.append(result.sha256)
    return hashes
