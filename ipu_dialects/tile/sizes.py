"""The numbers that a kernel takes from its argument record, so that one program serves many shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ipu_target.numbers import ceil_div, round_up


class Size(NamedTuple):
    """A word of the record. The compiler works it out from size number `index` of the call, so no tile divides.

    The size is cut into `ways` shares of whole `granule`s. The largest is divided by `divisor`, and `addend` is added.
    """

    index: int  # pyright: ignore[reportIncompatibleMethodOverride]
    ways: int = 1
    granule: int = 1
    divisor: int = 1
    addend: int = 0

    def value(self, sizes: Sequence[int]) -> int:
        return largest_share(sizes[self.index], self.ways, self.granule) // self.divisor + self.addend

    def plus(self, addend: int) -> "Size":
        return self._replace(addend=self.addend + addend)


def largest_share(count: int, ways: int, granule: int) -> int:
    return count if ways == 1 else min(count, round_up(ceil_div(count, ways), granule))


@irdl_attr_definition
@dataclass(frozen=True)
class SizeAttr(Data[Size]):
    """Prints as `<2>`, or with the fields that are not at their defaults: `<2 ways 6 addend -1>`."""

    name = "tile.size"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Size:
        with parser.in_angle_brackets():
            fields = {"index": parser.parse_integer(allow_negative=False)}
            for field in Size._fields[1:]:
                if parser.parse_optional_keyword(field):
                    fields[field] = parser.parse_integer()
            if min((size := Size(**fields)).ways, size.granule, size.divisor) < 1:
                parser.raise_error("the ways, granule and divisor of a size must be positive")
            return size

    def print_parameter(self, printer: Printer) -> None:
        fields = self.data._asdict()
        changed = [f" {name} {fields[name]}" for name, plain in Size._field_defaults.items() if fields[name] != plain]
        printer.print_string(f"<{self.data.index}{''.join(changed)}>")
