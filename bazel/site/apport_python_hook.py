"""The `sitecustomize` of Debian and Ubuntu imports a module of this name. In a venv, theirs hides ours."""

import rules_accel_site


def install() -> None:
    """Their `sitecustomize` calls this, unless the host has the real module."""


rules_accel_site.import_hidden(__name__, __file__)
