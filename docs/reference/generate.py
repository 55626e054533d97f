"""Writes the references for ops, passes, kernels and `ipu.plugin` from their declarations. Run it with `./do docs`."""

import dataclasses
import inspect
import runpy
from pathlib import Path

from ipu_device.kernels import kernels
from ipu_device.kernels.functions import FUNCTIONS
from ipu_dialects.registry import DIALECTS
from ipu_dialects.stages import STAGES
from ipu_passes import registry
from ipu_passes.configure import ConfigurePass
from ipu_passes.default_pipeline import PIPELINES
from ipu_passes.manager.passes import ANALYSES
from ipu_passes.options import OPTIONS
from ipu_passes.pipelines import NAMED

NOTE = "Generated from the source by `./do docs`."


def is_ours(thing):
    return thing.__module__.startswith(("ipu_dialects.", "ipu_passes.", "ipu_device."))


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines)


def escape(text):
    return "`".join(part if index % 2 else part.replace("<", "&lt;") for index, part in enumerate(text.split("`")))


def prose(thing):
    """A docstring as Markdown. A paragraph that starts like IR is an example."""
    paragraphs = inspect.cleandoc(thing if isinstance(thing, str) else thing.__doc__ or "").split("\n\n")
    starts = ("%", "!", "#", *(f"{stage}." for stage in STAGES))
    return [f"```mlir\n{p}\n```" if p.lstrip().startswith(starts) else escape(p) for p in paragraphs]


def op_section(op):
    names = (
        [key for key, field in op.parameters().items() if not field.discardable] if hasattr(op, "parameters") else []
    )
    names = names or list(op.get_irdl_definition().properties)
    listed = ["Properties: " + ", ".join(f"`{name}`" for name in names) + "."] if names else []
    return [f"### `{op.name}`", *prose(op), *listed]


def ops_page():
    parts = ["# Ops", NOTE]
    for stage in (*STAGES, "tile"):
        dialect = DIALECTS[stage]()
        parts.append(f"## {stage}")
        parts += [part for op in dialect.operations for part in op_section(op)]
        parts += [part for kind in dialect.attributes for part in (f"### Attribute `{kind.name}`", *prose(kind))]
    return parts


def pass_row(step):
    options = ["any compile option"] if step is ConfigurePass else [f"`{f.name}`" for f in dataclasses.fields(step)]
    stage = " to ".join(filter(None, (step.stage or "any", step.produces)))
    kept = "all" if step.preserves == "all" else ", ".join(f"`{getattr(a, 'name', a)}`" for a in step.preserves)
    listed = ", ".join(options).replace("_", "-")
    return f"`{step.name}`", stage, registry.summary(step), listed, kept, step.contract.version


def analysis_row(analysis):
    compute = analysis.compute
    return f"`{analysis.name}`", "yes" if analysis.local else "no", f"`{compute.__module__}.{compute.__name__}`"


def option_row(option):
    value = option.metavar or "|".join(option.choices) or "true|false"
    default = str(option.default).lower() if option.default or option.default is False else ""
    return f"`{option.flag}`", f"`{value}`", default, option.help


def passes_page():
    steps = [step for step in map(registry.pass_type, registry.pass_names()) if is_ours(step)]
    runs = {name: ", ".join(f"`{part}`" for part in parts) for name, parts in PIPELINES.items()}
    analyses = [analysis for _, analysis in sorted(ANALYSES.items()) if is_ours(analysis.compute)]
    return [
        "# Passes",
        NOTE,
        "## Pipelines",
        table(["Name", "Does", "Runs by default"], [(f"`{name}`", NAMED[name], runs.get(name, "")) for name in NAMED]),
        "## Compile options",
        "Each is a flag of `ipu compile`, an option of every named pipeline, and a keyword of `ipu.compile`.",
        table(["Option", "Value", "Default", "Meaning"], map(option_row, OPTIONS.values())),
        "## Passes",
        table(["Name", "Stage", "Does", "Options", "Preserves", "Contract version"], map(pass_row, steps)),
        "## Analyses",
        table(
            ["Name", "Shared by equal ops", "Declared in"],
            map(analysis_row, analyses),
        ),
    ]


def kernels_page():
    parts = ["# Kernels", f"{NOTE} All cycles are simulated."]
    for name, kernel in sorted(kernels().items()):
        if is_ours(kernel):
            parts += [f"## `{name}`", *prose(kernel), f"Outline kind: `{kernel.kind}`. Cycle law: {kernel.law}"]
    counts = sorted({function.arity for function in FUNCTIONS.values()})
    rows = [(n, ", ".join(f"`{name}`" for name in sorted(FUNCTIONS) if FUNCTIONS[name].arity == n)) for n in counts]
    syntax = (
        "An expression of the `pointwise` kernel is `function.type(arguments)`, where the type is that of the result. "
        "An argument is an expression, a number, or `$N` for input N: `mul.f16($0, sigmoid.f16($1))`."
    )
    return [*parts, "## Pointwise functions", syntax, table(["Arguments", "Functions"], rows)]


def plugin_page():
    sections = runpy.run_path(str(Path(__file__).with_name("plugin_page.py")))["plugin_page"](table, prose)
    return ["# `ipu.plugin`", f"{NOTE} [The tutorial](../plugins.md) shows these names at work.", *sections]


def pages():
    made = {"ops.md": ops_page(), "passes.md": passes_page(), "kernels.md": kernels_page(), "plugin.md": plugin_page()}
    return {Path(__file__).with_name(name): "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
