"""The prebuilt binaries of this version. A checkout has none; a release archive has the table filled in."""

visibility("//...")

# {platform: {"urls": [...], "sha256": "..."}}
PREBUILT = {}
