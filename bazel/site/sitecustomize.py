"""Python imports the first module of this name when it starts."""

import rules_accel_site

rules_accel_site.import_hidden(__name__, __file__)
