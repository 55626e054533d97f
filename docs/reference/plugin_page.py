"""The reference of `ipu.plugin`, from its declarations. `generate.py` writes it."""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import re
from pathlib import Path

from ipu import plugin

SECTIONS = {
    "Registering": ("register_",),
    "Dialects": ("ipu_dialects.graph", "ipu_dialects.mid", "ipu_dialects.low", "ipu_dialects.t", "ipu_dialects.base"),
    "Passes and patterns": ("ipu_passes.manager", "ipu_passes.mid", "ipu_passes.planning"),
    "Lowerings": ("ipu_passes.lowerings", "ipu_passes.cost"),
    "Kernels": ("ipu_device", "ipu_passes.codegen"),
    "Layouts, views and numbers": ("",),
}
"""A name goes in the first section that has a prefix of it, or of the module that declares it."""


@functools.cache
def _parsed(module):
    return ast.parse(Path(importlib.import_module(module).__file__).read_text("utf-8"))


@functools.cache
def _imports(module):
    return [node for node in ast.walk(_parsed(module)) if isinstance(node, ast.ImportFrom) and node.module[:3] == "ipu"]


def declared_in(name, module="ipu.plugin"):
    """The module that declares a name, found by following the imports."""
    if inspect.ismodule(thing := getattr(importlib.import_module(module), name)):
        return thing.__name__
    for node in _imports(module):
        for alias in node.names:
            if (alias.asname or alias.name) == name:
                return declared_in(alias.name, node.module)
    return module


def _attribute_notes(body):
    """The strings that follow assignments, by the names assigned."""
    notes = {}
    for node, following in itertools.pairwise(body):
        is_note = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
        if is_note and isinstance(node, ast.Assign | ast.AnnAssign):
            names = ast.walk(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            notes |= {name.id: following.value.value for name in names if isinstance(name, ast.Name)}
    return notes


def _is_declaration(thing):
    """Whether it can have a docstring of its own, as a constant or a type alias cannot."""
    return inspect.ismodule(thing) or inspect.isfunction(inspect.unwrap(thing)) or issubclass(type(thing), type)


def description(name, module=plugin):
    """The docstring of a public name, or None."""
    if not _is_declaration(thing := getattr(module, name)):
        return _attribute_notes(_parsed(declared_in(name, module.__name__)).body).get(name)
    return None if not thing.__doc__ or thing.__doc__.startswith(f"{name}(") else thing.__doc__


def _line(text):
    return " ".join((text or "").split())


def _call(name, function):
    """How it is called, without the annotations."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    text = str(
        inspect.Signature(
            [p for p in parameters if p.name != "self" and (p.name != "cls" or "." not in function.__qualname__)]
        )
    )
    return name + re.sub(r"<[^<>]*>", "...", text)


def _members(cls):
    own = [base for base in cls.__mro__[::-1] if base.__module__.startswith("ipu_")]
    notes = {}
    for base in own:
        tree = ast.walk(_parsed(base.__module__))
        notes |= _attribute_notes(next(n for n in tree if isinstance(n, ast.ClassDef) and n.name == base.__name__).body)
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    rows = {name: (name, notes.get(name)) for name in (*fields, *getattr(cls, "_fields", ()), *notes)}
    for name, member in (item for base in own for item in vars(base).items()):
        if inspect.isfunction(function := getattr(member, "__func__", member)):
            rows[name] = _call(name, function), function.__doc__
        elif isinstance(member, property) or hasattr(member, "attrname"):
            rows[name] = name, member.__doc__
    shown = [(f"`{call}`", _line(text)) for name, (call, text) in rows.items() if not name.startswith("_")]
    return [(call, text) for call, text in shown if not text.endswith("Internal.")]


def exported_by(module):
    """The public names of a module that `ipu.plugin` exports."""
    declared = (node.name for node in _parsed(module.__name__).body if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return getattr(module, "__all__", None) or [name for name in declared if not name.startswith("_")]


def _module_rows(module):
    """Each op's constructor, and every other name. `ops.md` says what the ops mean."""
    for name in exported_by(module):
        thing, summary = getattr(module, name), _line((description(name, module) or "").split("\n\n")[0])
        if inspect.isclass(thing) and hasattr(thing, "get_irdl_definition") and "name" in vars(thing):
            yield f"`{_call(name, thing.__init__)}`", f"`{thing.name}`"
        else:
            yield f"`{_call(name, thing) if inspect.isfunction(inspect.unwrap(thing)) else name}`", summary


def _entry(name, table, prose):
    thing = getattr(plugin, name)
    is_function = _is_declaration(thing) and inspect.isfunction(inspect.unwrap(thing))
    yield f"### `{_call(name, thing) if is_function else name}`"
    yield from prose(description(name))
    if inspect.ismodule(thing):
        yield table(["Name", "Is"], _module_rows(thing))
    elif inspect.isclass(thing) and _is_declaration(thing) and (members := _members(thing)):
        yield table(["Member", "Meaning"], members)


def plugin_page(table, prose):
    sections = {title: [] for title in SECTIONS}
    for name in sorted(plugin.__all__, key=str.lower):
        home = declared_in(name)
        title = next(title for title, starts in SECTIONS.items() if name.startswith(starts) or home.startswith(starts))
        sections[title] += _entry(name, table, prose)
    return [part for title, parts in sections.items() for part in (f"## {title}", *parts)]
