"""A kernel whose body is written in assembly. Call it with `graph.kernel_call "negate"`."""

from ipu import plugin

# The supervisor passes its arguments to the workers in a frame on its stack. Each worker takes every sixth word.
SOURCE = """
.text
.supervisor
.globl {symbol}
{symbol}:
  add $m11, $m11, -8
  setzi $m0, worker
  st32 $m2, $m11, 0
  st32 $m3, $m11, 1
  runall $m0, $m11, 0
  sync 2
  add $m11, $m11, 8
  br $m10

.worker
worker:
  get $m0, $WSR
  and $m0, $m0, 7
  ld32 $m1, $m13, 0
  ld32 $m2, $m13, 1
next:
  cmpult $m3, $m0, {words}
  brz $m3, done
  ld32 $m4, $m2, $m0
  sub $m4, 0, $m4
  stm32 $m4, $m1, $m0
  add $m0, $m0, 6
  bri next
done:
  exitz $m15
"""


@plugin.register_kernel
class Negate(plugin.Kernel):
    """Negates a shard of i32, padding included."""

    name = "negate"
    law = "from its loop: 7 groups a word"

    def check(self, spec):
        if [block.dtype for block in spec.operands] != ["i32", "i32"] or spec.results[0].nbytes >= 4 << 16:
            raise ValueError("takes and gives fewer than 65,536 words of i32")

    def body(self, spec):
        # The bytes of an object file that `ipu asm` or the vendor's tools made would do in place of the text.
        return (plugin.Unit(spec.symbol, SOURCE.format(symbol=spec.symbol, words=spec.results[0].nbytes // 4)),)

    def cost(self, spec, used):
        return plugin.Cost(83 + 6 * 7 * plugin.ceil_div(spec.results[0].nbytes // 4, 6), estimated=False)

    def compute(self, call):
        return [-call.inputs[0]]
