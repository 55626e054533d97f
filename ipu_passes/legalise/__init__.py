"""Asking the target what it runs whole, and expanding the rest."""

PASSES = {"graph-legalise": "ipu_passes.legalise.legalise:LegalisePass"}
