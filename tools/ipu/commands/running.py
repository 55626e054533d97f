"""`ipu run`: finds the inputs, picks a way to execute the model, and checks and reports the outputs."""

import argparse
import contextlib
import itertools
import sys
import time
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ipu import console
from ipu.api import OVERFLOW_ADVICE, Executable, load
from ipu.checking.debugging import NumericsVerifier, OpChecker, execute, precision_in
from ipu.checking.modelled import run_modelled
from ipu.commands import arguments
from ipu.commands.compiling import compile_model, describe, is_package
from ipu.commands.inputs import Inputs
from ipu.commands.judging import Outcome, Source, check
from ipu.frontends.models import Model, load_model
from ipu.profile.analysis import share_of_peak
from ipu_dialects.graph import Array, inputs_of
from ipu_dialects.graph.inputs import read_arrays
from ipu_dialects.settings import SETTINGS, resolve, stored_settings
from ipu_dialects.stages import STAGES, stage_of
from ipu_passes.graph.rounding import Rounder
from ipu_passes.graph.samples import admit_evaluation
from ipu_passes.pipelines import Named
from ipu_target.description import Target, load_target, target_names
from ipu_target.errors import IpuError, UsageError
from ipu_target.files import atomic_write

Arrays = dict[str, Array]
REFERENCE_OPTIONS = ("weights",)
"""The compile options that still mean something beside a package: they describe the --reference."""


def _tell(kind: str, text: str) -> None:
    print(console.printable(f"{kind}: {text}"), file=sys.stderr)


def _check_usage(args: argparse.Namespace, compiled: bool) -> None:
    given = [name for name in arguments.given_options(args) if not (args.reference and name in REFERENCE_OPTIONS)]
    given += [name for name in ("stage", "verify_numerics", "check_ops") if getattr(args, name)]
    given += ["dim"] if args.dim and not args.reference else []
    if compiled and given:
        raise UsageError(f"--{given[0].replace('_', '-')} applies to a model, and {args.model} is already compiled")
    if args.seed < 0:
        raise UsageError(f"--seed cannot be negative, got {args.seed}")
    arguments.check_destinations(args, args.outputs, args.profile, args.report, args.save_plan, args.exchange_snapshot)


def _check_same_inputs(model: Model, reference: Model) -> None:
    ours, theirs = ({name: list(op.shape) for name, op in inputs_of(m.module).items()} for m in (model, reference))
    if ours != theirs:
        raise IpuError(f"the reference {reference.name} takes {theirs}, but {model.name} takes {ours}; check --dim")


def _describe_engine(exe: Executable, engine: str, instructions: int) -> str:
    if engine != exe.engine:
        return f"{engine}, because a version 1 package holds no kernel code"
    return f"{engine}, {instructions:,} instructions" + (", booted from reset" if exe.boot else "")


def _simulate(args: argparse.Namespace, exe: Executable, inputs: Inputs, checker: OpChecker | None) -> Outcome:
    exe = exe.using(args.engine or "code", boot=args.boot)
    figures, start = exe.figures, time.perf_counter()
    arrays = inputs.for_layouts(exe.simulator.inputs)
    with console.meter("simulating") as advance:
        profile = bool(args.profile or args.report)
        run = exe.simulator.run(arrays, profile=profile, on_checkpoint=checker and checker.check, progress=advance)
    counted = (
        "cycles",
        "compute_cycles",
        "exchange_cycles",
        "estimated_share",
        "host_seconds",
        "engine",
        "instructions",
    )
    figures |= {"predicted_cycles": figures["cycles"], "simulate_seconds": time.perf_counter() - start}
    figures |= {key: getattr(run, key) for key in counted}
    figures["share_of_peak"] = share_of_peak(figures["flops"], figures["precision"], figures["tiles"], run.cycles)
    if run.first_nonfinite is not None:
        _tell("warning", f"{run.first_nonfinite}; {OVERFLOW_ADVICE}")
    _write_profile(args, run.profile)
    predicted_only = figures["corrected"] and run.engine != "models"  # No correction changes what code takes.
    figures["corrected"] &= not predicted_only
    lines = describe(figures, "simulated")
    if predicted_only:
        predicted = f"{figures['predicted_cycles']:,} cycles, corrected by --cost-model"
        lines.append(("predicted", f"{predicted}; the count of executed code above is not"))
    lines.append(("engine", _describe_engine(exe, run.engine, run.instructions)))
    lines.append(("wall", f"{exe.compile_seconds:.1f} s to compile, {figures['simulate_seconds']:.1f} s to simulate"))
    target = load_target(figures["target"] if figures["target"] in target_names() else SETTINGS["target"].default)
    return Outcome(arrays, run.outputs, target, figures["precision"], figures, lines)


def _write_profile(args: argparse.Namespace, profile: Any) -> None:
    if args.profile:
        from ipu_target.profile import write_profile

        write_profile(profile, args.profile)
    if args.report:
        from ipu.report import write_report

        write_report(profile, args.report)


def _compile_and_simulate(args: argparse.Namespace, model: Model, inputs: Inputs, start: float) -> Outcome:
    if args.verify_numerics:
        admit_evaluation(model.module)
    arrays = inputs.for_module(model.module) if args.verify_numerics or args.check_ops else {}
    verifier = NumericsVerifier(model.weights, arrays, args.min_cosine) if args.verify_numerics else None
    checker = OpChecker(model.weights, arrays, args.min_cosine) if args.check_ops else None
    args.checkpoints = args.check_ops or args.checkpoints
    executable = compile_model(args, model, start, [observer for observer in (verifier, checker) if observer])
    outcome = _simulate(args, executable, inputs, checker)
    if verifier:
        outcome.lines.append(("passes", f"the answer held after each of {verifier.runs} that changed the IR"))
    if checker:
        outcome.figures |= {"ops_checked": checker.checked, "first_stray_op": checker.stray_op}
        outcome.lines.append(("ops", f"{checker.checked} values checked"))
        outcome.failures += filter(None, [checker.failure])
    return outcome


def _execute(model: Model, inputs: Arrays) -> Mapping[str, Array]:
    if stage_of(model.module) != "graph":
        return execute(model.module, model.weights, inputs)
    outputs = (rounder := Rounder(model.weights)).run(model.module, inputs)
    for op, how in itertools.islice(rounder.lost.items(), 1):
        _tell("warning", f"op '{op.label}' {how}; {OVERFLOW_ADVICE}")
    return outputs


def _run_unsimulated(args: argparse.Namespace, model: Model, inputs: Arrays, target: Target, start: float) -> Outcome:
    """Runs at an earlier stage than the package, or on a target that has no back end."""
    for name in ("profile", "report", "check_ops", "engine", "boot"):
        if getattr(args, name):
            cause = "--stage does not make one" if args.stage else f"there is no back end for '{target.name}'"
            raise UsageError(f"--{name.replace('_', '-')} needs a package to simulate, and {cause}")
    own = stage_of(model.module)
    stage = own if args.stage in (None, "own") else args.stage
    if STAGES.index(stage) < STAGES.index(own):
        raise UsageError(f"{args.model} is already {own} IR, so it cannot run as {stage}")
    observers = [NumericsVerifier(model.weights, inputs, args.min_cosine)] if args.verify_numerics else []
    given = arguments.given_options(args)
    pipeline = Named("graph-optimise", given) if stage == "graph" else Named("compile", given, until=stage)
    manager = arguments.manager_for(args, model, observers)
    manager.run(model.module, [pipeline])
    admit_evaluation(model.module)
    compiled = time.perf_counter()
    if target.backend == "none":
        outputs, figures, lines, failures = run_modelled(model, inputs, manager)
    else:
        outputs, figures, failures = _execute(model, inputs), {}, []
        lines = [("stage", f"executed as {stage} IR, which counts no cycles")]
    figures |= {"stage": stage, "compile_seconds": compiled - start, "simulate_seconds": time.perf_counter() - compiled}
    return Outcome(inputs, outputs, target, precision_in(model.module), figures, lines, failures if args.check else [])


def _run_model(args: argparse.Namespace, model: Model, inputs: Inputs, start: float) -> Outcome:
    stage, given = stage_of(model.module), arguments.given_options(args)
    target = resolve(**stored_settings(model.module) | {name: given[name] for name in given if name in SETTINGS}).target
    if args.verify_numerics and stage == "target":
        raise UsageError(f"--verify-numerics needs passes to run, and {args.model} is already target IR")
    if args.check_ops and stage != "graph":
        raise UsageError(f"--check-ops starts from a graph, and {args.model} is {stage} IR")
    if stage == "target" and args.stage == "own":
        args.stage = None
    if args.stage or target.backend == "none":
        return _run_unsimulated(args, model, inputs.for_module(model.module), target, start)
    outcome = _compile_and_simulate(args, model, inputs, start)
    outcome.target = target
    return outcome


def _write_outputs(path: str, outputs: Mapping[str, Array]) -> None:
    """As `numpy.savez` does, but that takes names as keywords, and an output may be called `file`."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def run_command(args: argparse.Namespace) -> int:
    start, compiled = time.perf_counter(), is_package(args.model)
    _check_usage(args, compiled)
    arrays = read_arrays(args.inputs) if args.inputs else None
    dims = arguments.given_dims(args)
    reference = load_model(args.reference, dims, args.weights, arrays) if args.reference else None
    fixed = reference is not None and args.model.endswith(".mlir")  # Then --dim describes the reference.
    model = None if compiled else load_model(args.model, {} if fixed else dims, args.weights, arrays)
    evaluate = next((item.reference for item in (reference, model) if item), None)
    judged = bool(args.check or args.reference or args.check_ops or args.min_cosine is not None)
    if judged and evaluate is None:
        raise UsageError(f"{args.reference or args.model} holds no graph to check against; add --reference MODEL")
    if reference and model and model.reference:
        _check_same_inputs(model, reference)
    graph = next((item for item in (model, reference) if item and item.reference), None)
    inputs = Inputs(args.inputs, arrays, args.seed, graph)
    outcome = _run_model(args, model, inputs, start) if model else _simulate(args, load(args.model), inputs, None)
    if args.outputs:
        _write_outputs(args.outputs, outcome.outputs)
    if evaluate and graph and inputs.graph and (judged or outcome.target.backend == "none"):
        outcome.against = next(item.reference_name for item in (reference, model) if item)
        check(args, outcome, evaluate(outcome.inputs), Source(inputs.graph, graph.weights, graph is model), judged)
    with contextlib.suppress(BrokenPipeError):  # A failed check must fail even if nobody reads the figures.
        console.print_json(outcome.figures) if args.json else console.print_fields(outcome.lines)
        sys.stdout.flush()
    for failure in outcome.failures:
        _tell("error", f"check failed: {failure}")
    for note in outcome.notes:
        _tell("note", note)
    return int(bool(outcome.failures))
