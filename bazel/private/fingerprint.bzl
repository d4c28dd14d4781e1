"""A short text that changes when a long one does."""

visibility("private")

def fingerprint(text):
    """Starlark's only hash has 32 bits, so this joins the hashes of several samples of `text`."""
    return "".join(["%x" % (hash(text[::step]) & 0xffffffff) for step in [1, 2, 3, 5]])
