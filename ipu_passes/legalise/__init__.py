"""Asking the target what it runs whole, and expanding the rest."""

from ipu_passes.options import Options

PASSES = {"graph-legalise": "ipu_passes.legalise.legalise:LegalisePass"}


def pipeline(options: Options) -> list[str]:
    return ["graph-legalise"]
