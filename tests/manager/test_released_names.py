"""The passes and resume marks of the first release."""

from collections import Counter

import pytest

from ipu_passes.default_pipeline import first_to_run, positions
from ipu_passes.pipelines import parse_pipeline

PIPELINES = {
    "graph-to-mid": """graph-dce graph-canonicalise graph-cse graph-recover-gelu graph-recover-norms
        graph-recover-attention graph-canonicalise graph-cse graph-label graph-pad-heads graph-cse graph-merge-qkv
        graph-precision graph-canonicalise graph-cse graph-roll-layers graph-label graph-calibrate graph-legalise
        graph-plan graph-lower""",
    "mid-to-low": """mid-canonicalise mid-cse mid-spread-parameters mid-write-records mid-lower low-pack-phases
        low-merge-phases""",
    "low-to-target": "low-check-reads low-place low-encode target-predict",
}
OTHERS = """configure graph-optimise compile graph-print-clusters mid-dce mid-print-schedule mid-print-buffers
    mid-print-layouts mid-print-outlines print-tile"""


@pytest.mark.parametrize("names", [*PIPELINES.values(), OTHERS, " ".join(PIPELINES)], ids=range(5))
def test_every_name_still_parses(names):
    assert [step.name for step in parse_pipeline(",".join(names.split()))] == names.split()


def test_every_mark_resumes_after_its_own_pass_and_in_the_same_order():
    found, starts = positions(), []
    for lowering, names in PIPELINES.items():
        seen = Counter()
        for name in names.split():
            seen[name] += 1
            starts.append(first_to_run(found, f"{lowering}/{name}" + (f"/{seen[name]}" if seen[name] > 1 else "")))
            assert found[starts[-1] - 1].is_part_of(name)
    assert starts == sorted(set(starts))
