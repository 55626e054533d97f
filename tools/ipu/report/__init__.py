"""The report: one HTML file that works offline. Tables are written here, and scripts draw the charts."""

from ipu.report import memory, run
from ipu.report.page import Section, write_page
from ipu_target.files import PathLike
from ipu_target.memory_map import OutOfMemoryError
from ipu_target.profile import Profile


def write_report(profile: Profile, path: PathLike) -> None:
    sections = run.sections(profile)
    if (program := profile.program) and program.buffers:
        sections += memory.sections(program.buffers, [step.op for step in program.steps], len(profile.tiles))
    source = (
        "All cycles are simulated, not measured on a card." if program else "Cycles are as another tool recorded them."
    )
    write_page("IPU profile", source, sections, path)


def write_memory_report(error: OutOfMemoryError, path: PathLike) -> None:
    """The memory pages of a program that does not fit."""
    pages = memory.sections(error.buffers, error.step_ops, error.tiles, error.failed) if error.buffers else []
    write_page("Out of memory", "The compile failed, so nothing ran.", [Section.preformatted(str(error)), *pages], path)
