"""The workspace that the first release locked."""

from support.inputs import ROOT

SCANNED = ROOT / "tests/released/scanned"
