"""The tool's cache, as repository rules see it."""

visibility("//...")

def user_cache(rctx):
    """The tool's folder under `XDG_CACHE_HOME`. It only says where things are, so a change refetches nothing."""
    home = rctx.os.environ.get("HOME") or str(rctx.path("."))
    return (rctx.os.environ.get("XDG_CACHE_HOME") or home + "/.cache") + "/accel-repo"
