"""A target as data: its sites, memory, formats, rates, interconnect, numerics and the fused ops it runs whole."""

import functools
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ipu_target.errors import IpuError, UsageError, prefixed
from ipu_target.files import PathLike, read_text
from ipu_target.isa.amp import AmpFlags
from ipu_target.options import suggest

VERSION = 1
MAX_BYTES = 1 << 20
BUILT_IN = Path(__file__).with_name("descriptions")
SIGNIFICAND_BITS = {"f8": 4, "f16": 11, "bf16": 8, "tf32": 11, "f32": 24}
FORMATS = tuple(SIGNIFICAND_BITS)
PRECISIONS = ("f32", "f16", "f8")
ANSWERS = ("native", "decompose", "refuse")
DECODING_CLASSES = ("norm_projection", "decode_attention", "rope_cache_write")
"""A description may leave these out. They are then native with the IPU back end, and otherwise decomposed."""
FUSED_CLASSES = (
    "pointwise_region",
    "add_norm",
    "bias_gelu",
    "merged_qkv",
    "gated_activation",
    "flash_attention",
    "soft_cap",
    "gelu",
    "norm",
    "softmax",
    *DECODING_CLASSES,
)


class Support(NamedTuple):
    """What a target does with a class of fused op: `native`, `decompose` or `refuse`."""

    answer: str
    reason: str

    @property
    def native(self) -> bool:
        return self.answer == "native"


class Figure(NamedTuple):
    """One entry of a description. `basis` is `source` or `modelled`, and `note` names the source or the reasoning."""

    name: str
    value: Any
    basis: str
    note: str


@dataclass(frozen=True)
class Target:
    """A tile is any site with its own memory. Rates are for one tile and one cycle."""

    name: str
    summary: str
    backend: str
    tiles: int
    chips: int
    clock_hz: int
    tile_bytes: int
    off_chip_bytes: int
    formats: tuple[str, ...]
    flops_per_cycle: tuple[int, ...]
    accumulators: tuple[str, ...]
    panel: int
    link_bytes_per_cycle: int
    multicast: str
    gapless_switch: bool
    paired_transfers: bool
    reads_views: bool
    fused_tolerance: float
    norm_tolerance: float
    min_cosines: tuple[float, ...]
    answers: tuple[Support, ...]
    figures: tuple[Figure, ...] = field(compare=False, repr=False)
    amp_flags: AmpFlags = AmpFlags()

    def support(self, fused_class: str) -> Support:
        return self.answers[FUSED_CLASSES.index(fused_class)]

    @property
    def activation(self) -> str:
        """The float that activations and state are kept in."""
        return next((name for name in ("bf16", "f16") if name in self.formats), "f32")

    def accumulator(self, format: str) -> str:
        """The float that the running sum of products of `format` is rounded to, after every `panel` of them."""
        return self.accumulators[self.formats.index(format)]

    def longest_sum(self, format: str) -> int:
        """How many like products the accumulator can sum before a further panel of them rounds to nothing."""
        return self.panel << SIGNIFICAND_BITS[self.accumulator(format)]

    def min_cosine(self, precision: str) -> float:
        return self.min_cosines[PRECISIONS.index(precision)]

    def peak_flops(self, format: str) -> int:
        """FLOP/s of the whole target's matrix units."""
        return self.flops_per_cycle[self.formats.index(format)] * self.tiles * self.clock_hz


def _count(value: Any) -> bool:
    return type(value) is int and 0 < value < 1 << 60


def _formats(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value) and all(item in FORMATS for item in value)


def _fraction(value: Any) -> bool:
    return type(value) is float and 0 < value < 1


def _cosines(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == len(PRECISIONS) and all(map(_fraction, value))


_COUNT = (_count, "a positive whole number")
_FLAG = (lambda value: isinstance(value, bool), "true or false")
_FIGURES = {
    "tiles": _COUNT,
    "chips": _COUNT,
    "clock_hz": _COUNT,
    "tile_bytes": _COUNT,
    "off_chip_bytes": (lambda value: type(value) is int and _count(value + 1), "a whole number"),
    "formats": (_formats, f"a list drawn from {', '.join(FORMATS)}"),
    "flops_per_cycle": (
        lambda value: isinstance(value, tuple) and all(map(_count, value)),
        "a list of positive numbers",
    ),
    "accumulators": (_formats, f"a list drawn from {', '.join(FORMATS)}"),
    "panel": _COUNT,
    "link_bytes_per_cycle": _COUNT,
    "multicast": (lambda value: value in ("any", "rectangle"), '"any" or "rectangle"'),
    "gapless_switch": _FLAG,
    "paired_transfers": _FLAG,
    "reads_views": _FLAG,
    "fused_tolerance": (_fraction, "between 0 and 1"),
    "norm_tolerance": (_fraction, "between 0 and 1"),
    "min_cosines": (_cosines, "three numbers between 0 and 1, for f32, f16 and f8"),
    "amp_flags": (
        lambda value: isinstance(value, tuple) and len(value) == 4 and AmpFlags(*value).valid,
        "the lowest bits of the f16 phase, f16 engines, f32 phase and f32 engines, with each pair apart in 6 bits",
    ),
}
_OPTIONAL = (
    "amp_flags",
    *DECODING_CLASSES,
)


def _table(data: dict[str, Any], name: str, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(table := data.get(name), dict):
        raise IpuError(f"the [{name}] table is missing")
    if unknown := [key for key in table if key not in keys]:
        raise IpuError(f"[{name}] has no entry called '{unknown[0]}'; {suggest(unknown[0], keys)}")
    if missing := [key for key in keys if key not in table and key not in _OPTIONAL]:
        raise IpuError(f"[{name}] must also give {', '.join(missing)}")
    return table


def _figure(name: str, entry: Any) -> Figure:
    if not isinstance(entry, dict) or set(entry) not in ({"value", "source"}, {"value", "modelled"}):
        raise IpuError(f'write {name} as {{ value = ..., source = "..." }} or {{ value = ..., modelled = "..." }}')
    value = tuple(entry["value"]) if isinstance(entry["value"], list) else entry["value"]
    valid, expected = _FIGURES[name]
    if not valid(value):
        raise IpuError(f"{name} must be {expected}, got {entry['value']!r}")
    basis = "source" if "source" in entry else "modelled"
    return Figure(name, value, basis, str(entry[basis]))


def _support(name: str, entry: Any) -> Support:
    answer, _, reason = (part.strip() for part in str(entry).partition(":"))
    if answer not in ANSWERS or (answer == "refuse" and not reason):
        raise IpuError(f'{name} must be "native", "decompose" or "refuse: REASON", got {entry!r}')
    return Support(answer, reason)


def _check(target: Target) -> None:
    if not len(target.formats) == len(target.flops_per_cycle) == len(target.accumulators):
        raise IpuError("flops_per_cycle and accumulators need one entry for each of the formats")
    if target.activation not in target.formats:
        raise IpuError("formats must include bf16, f16 or f32")
    if target.backend not in ("ipu", "none"):
        raise IpuError(f'backend must be "ipu" or "none", got {target.backend!r}')
    is_ipu = target.tiles <= 1472 and target.tile_bytes <= 624 << 10 and set(target.formats) <= {"f8", "f16", "f32"}
    if target.backend == "ipu" and not is_ipu:
        raise IpuError('the "ipu" back end has at most 1472 tiles of 624 KiB, and only f8, f16 and f32')


def parse_target(text: str) -> Target:
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise IpuError(f"not a TOML target description: {error}") from None
    if (version := data.get("version")) != VERSION:
        raise IpuError(f"target description version {version} is not supported; this release reads version {VERSION}")
    about = {key: str(value) for key, value in _table(data, "target", ("name", "summary", "backend")).items()}
    figures = tuple(_figure(name, entry) for name, entry in _table(data, "figures", tuple(_FIGURES)).items())
    support = _table(data, "support", FUSED_CLASSES)
    default = "native" if about["backend"] == "ipu" else "decompose"
    answers = tuple(_support(name, support.get(name, default)) for name in FUSED_CLASSES)
    fields: dict[str, Any] = about | {figure.name: figure.value for figure in figures}
    fields["amp_flags"] = AmpFlags(*fields.get("amp_flags", ()))
    _check(target := Target(**fields, answers=answers, figures=figures))
    return target


@functools.cache
def target_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in BUILT_IN.glob("*.toml")))


@functools.lru_cache(maxsize=32)
def _load(path: str, stamp: tuple[int, int] | None) -> Target:
    text = read_text(path, MAX_BYTES)
    with prefixed(path):
        return parse_target(text)


def load_target(name_or_path: PathLike) -> Target:
    """A built-in target by name, or the one that a file describes."""
    name = os.fspath(name_or_path)
    if name in target_names():
        return _load(f"{BUILT_IN}{os.sep}{name}.toml", None)
    if not os.path.exists(name):
        raise UsageError(f"'{name}' is neither a target nor a file; {suggest(name, target_names())}")
    status = os.stat(name)
    return _load(os.path.abspath(name), (status.st_mtime_ns, status.st_size))
