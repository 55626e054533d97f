"""Counts the steps that lowerings build, which is the real work of planning."""

from dataclasses import dataclass

from ipu_passes.manager import PassContext, linear

BATCH = 64
STEPS = linear(visits=0, rows=1, retained=0, name="build-steps")


@dataclass
class StepMeter:
    """Nothing says beforehand how many steps a plan will take, so they are admitted a batch at a time."""

    context: PassContext
    admitted: int = 0

    def __call__(self) -> None:
        if not self.admitted:
            self.context.admit(STEPS, rows=BATCH)
            self.admitted = BATCH
        self.admitted -= 1
        self.context.visit()
