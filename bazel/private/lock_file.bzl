"""Reads a lock in Starlark, which is all that an extension may do."""

visibility("//...")

_FORMAT = 1
_BYTE_ORDER_MARK = "\357\273\277"

def _is_entry(entry, text_keys):
    if type(entry) != "dict" or type(entry.get("urls")) != "list" or not entry["urls"]:
        return False
    return all([type(value) == "string" for value in [entry.get(key) for key in text_keys] + entry["urls"]])

def decode_lock(text):
    """Decodes our lock or a rules_distroless version 1 lock.

    Args:
        text: The file's content.

    Returns:
        The lock, in which every package has `urls`, or None if it is no lock that we can read.
    """
    lock = json.decode(text.removeprefix(_BYTE_ORDER_MARK), default = None)
    if type(lock) != "dict" or lock.get("format", lock.get("version")) != _FORMAT:
        return None
    if type(lock.get("packages")) != "list":
        return None
    for package in lock["packages"]:
        if type(package) != "dict":
            return None
        if "urls" not in package and "url" in package:
            package["urls"] = [package["url"]]
        if not _is_entry(package, ["name", "arch", "sha256"]):
            return None
    wheels = lock.get("wheels", [])
    if type(wheels) != "list" or not all([_is_entry(wheel, ["name", "filename", "sha256"]) for wheel in wheels]):
        return None

    # A merge can leave an entry twice, and one repository cannot be declared twice.
    if wheels:
        lock["wheels"] = {wheel["filename"]: wheel for wheel in wheels}.values()
    return lock

def read_lock(ctx, label):
    """Reads and watches a lock that may be missing.

    Args:
        ctx: A module or repository context.
        label: The lock.

    Returns:
        As `decode_lock`.
    """
    path = ctx.path(label)
    ctx.watch(path)
    return decode_lock(ctx.read(path)) if path.exists else None
