"""Where data lies: the memory map, and the places that the host reads and writes."""

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import low
from ipu_dialects.address import Address
from ipu_dialects.base import Op
from ipu_dialects.low.buffers import Marker, Role, RoleAttr, verify_in_memory, verify_tiles
from ipu_dialects.table import RecordAttr, TilesAttr
from ipu_target import memory_map


class _Placed(Op):
    label = prop_def(StringAttr)
    tiles = prop_def(TilesAttr)
    address = prop_def(IntegerAttr[I64])
    custom_directives = (Address,)

    def verify_(self) -> None:
        verify_tiles(self.tiles.array)
        verify_in_memory(self.address.value.data, 1)


@irdl_op_definition
class BufferOp(_Placed):
    """An entry of the memory map, live from step `first` through step `last`. It changes nothing that tiles do.

    Steps count from 0 at start-up. Calls, exchanges, checkpoints and each end of a repeat are one step each.
    """

    name = "target.buffer"
    role = prop_def(StringAttr)
    origin = prop_def(StringAttr)
    size = prop_def(IntegerAttr[I64])
    first = prop_def(IntegerAttr[I64])
    last = prop_def(IntegerAttr[I64])
    assembly_format = (
        "$role $label `of` $origin $size `bytes` `at` custom<Address>($address) `on` $tiles "
        "`live` $first `to` $last attr-dict"
    )

    def __init__(self, entry: memory_map.Buffer):
        texts = {"role": entry.role, "label": entry.name, "origin": entry.op}
        numbers = {"size": entry.size, "address": entry.address, "first": entry.first_step, "last": entry.last_step}
        properties: dict[str, Attribute] = {name: StringAttr(text) for name, text in texts.items()}
        properties |= {name: IntegerAttr(int(number), i64) for name, number in numbers.items()}
        super().__init__(properties=properties | {"tiles": TilesAttr.of(entry.tiles)})

    def entry(self) -> memory_map.Buffer:
        address, size, first, last = (number.value.data for number in (self.address, self.size, self.first, self.last))
        texts = self.label.data, self.origin.data, self.role.data
        return memory_map.Buffer(*texts, address, size, self.tiles.array, first, last)

    def verify_(self) -> None:
        super().verify_()
        entry = self.entry()
        if entry.role not in memory_map.ROLES:
            raise VerifyException(f"expected a role among {', '.join(memory_map.ROLES)}, got '{entry.role}'")
        if entry.size < 1 or not 0 <= entry.first_step <= entry.last_step <= memory_map.FOREVER:
            raise VerifyException("expected a positive size, and steps that do not run backwards")
        verify_in_memory(entry.address, entry.size)


@irdl_op_definition
class BindOp(_Placed):
    """A tensor of the host: one slice at `address` on each of `tiles`, in that order."""

    name = "target.bind"
    role = prop_def(RoleAttr)
    layout = prop_def(RecordAttr)
    source = opt_prop_def(Attribute)
    state = opt_prop_def(UnitAttr)
    assembly_format = (
        "$role $label (`state` $state^)? `at` custom<Address>($address) `on` $tiles `layout` $layout "
        "(`from` $source^)? attr-dict"
    )

    def __init__(self, bind: low.BindOp, address: int):
        super().__init__(properties=bind.properties | {"address": IntegerAttr(address, i64)})

    def verify_(self) -> None:
        super().verify_()
        if (self.source is None) == (self.role.data == Role.WEIGHT):
            raise VerifyException("expected a source on a weight, and on nothing else")


@irdl_op_definition
class CheckpointOp(_Placed):
    """A trap on every tile, at which the host reads the value of the graph op `label`."""

    name = "target.checkpoint"
    layout = prop_def(RecordAttr)
    assembly_format = "$label `at` custom<Address>($address) `on` $tiles `layout` $layout attr-dict"

    def __init__(self, checkpoint: low.CheckpointOp, address: int):
        super().__init__(properties=checkpoint.properties | {"address": IntegerAttr(address, i64)})


@irdl_op_definition
class ProgramOp(Marker):
    """Completes the program before it, and starts one of its own. That is two steps."""

    name = "target.program"
    assembly_format = "$label attr-dict"
