"""The report: one HTML file that works offline. Tables are written here, and scripts draw the charts."""

from ipu.report import memory, run
from ipu.report.page import Section, write_page
from ipu_target.files import PathLike
from ipu_target.memory_map import OutOfMemoryError, Shortfall
from ipu_target.profile import Profile


def write_report(profile: Profile, path: PathLike) -> None:
    sections = run.sections(profile)
    if (program := profile.program) and program.buffers:
        ops, summary = [step.op for step in program.steps], program.summary
        verdict = Shortfall(budget=summary.memory_budget)
        shown = memory.Memory(program.buffers, ops, len(profile.tiles), verdict, summary.max_tile_bytes)
        sections += memory.sections(shown)
    source = (
        "All cycles are simulated, not measured on a card." if program else "Cycles are as another tool recorded them."
    )
    write_page("IPU profile", source, sections, path)


def write_memory_report(error: OutOfMemoryError, path: PathLike) -> None:
    """The memory pages of a program that does not fit."""
    shown = memory.Memory(error.buffers, error.step_ops, error.tiles, error.shortfall)
    pages = memory.sections(shown) if error.buffers else []
    write_page("Out of memory", "The compile failed, so nothing ran.", [Section.preformatted(str(error)), *pages], path)
