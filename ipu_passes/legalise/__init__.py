"""Asking the target what it runs whole, and expanding the rest."""

PASSES = {
    "graph-decompose": "ipu_passes.legalise.added:DecomposePass",
    "graph-expand-windows": "ipu_passes.legalise.windows:ExpandWindowsPass",
    "graph-legalise": "ipu_passes.legalise.legalise:LegalisePass",
}
