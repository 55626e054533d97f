"""Reading the file of `--plan`. The planner follows it, and legalising keeps the form of op that it was saved for."""

import json
from typing import Any

from ipu_target.errors import IpuError
from ipu_target.files import read_text

VERSION = 2
MAX_BYTES = 1 << 26


def read_plan_file(path: str) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise IpuError(f"{path}: not a plan file: {error}; --save-plan writes one") from None
    if not isinstance(document, dict) or document.get("format") != "ipu-plan":
        raise IpuError(f"{path}: not a plan file; --save-plan writes one")
    if (version := document.get("version")) not in (1, VERSION):
        raise IpuError(f"{path}: the plan has format version {version!r}, and this release reads 1 to {VERSION}")
    if not isinstance(document.get("plans"), dict):
        raise IpuError(f"{path}: 'plans' must map labels to plans")
    return document
