"""Enough of StableHLO and its companions to read what JAX prints.

Every op of the specification parses, in the short or the generic form, so that one error can list all those that
cannot be converted. Ops print in the generic form.
"""

from xdsl.ir import Dialect

from ipu_dialects.stablehlo.attributes import SDY_ATTRIBUTES, STABLEHLO_ATTRIBUTES
from ipu_dialects.stablehlo.op import HloOp, element_of, numpy_of
from ipu_dialects.stablehlo.syntax import op_type

_STABLEHLO = """abs add after_all all_gather all_reduce all_to_all and atan2 batch_norm_grad batch_norm_inference
batch_norm_training bitcast_convert broadcast broadcast_in_dim case cbrt ceil cholesky clamp collective_broadcast
collective_permute compare complex composite concatenate constant convert convolution cosine count_leading_zeros
create_token custom_call divide dot dot_general dynamic_broadcast_in_dim dynamic_conv dynamic_gather dynamic_iota
dynamic_pad dynamic_reshape dynamic_slice dynamic_update_slice exponential exponential_minus_one fft floor gather
get_dimension_size get_tuple_element if imag infeed iota is_finite log log_plus_one logistic map maximum minimum
multiply negate not optimization_barrier or outfeed pad partition_id popcnt power real real_dynamic_slice recv reduce
reduce_precision reduce_scatter reduce_window remainder replica_id reshape return reverse rng rng_bit_generator
round_nearest_afz round_nearest_even rsqrt scatter select select_and_scatter send set_dimension_size shift_left
shift_right_arithmetic shift_right_logical sign sine slice sort sqrt subtract tan tanh transpose triangular_solve tuple
uniform_dequantize uniform_quantize while xor"""
_CHLO = """acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc is_inf is_neg_inf is_pos_inf
lgamma mulhi next_after polygamma ragged_dot sinh square tan top_k zeta"""

STABLEHLO = Dialect("stablehlo", [op_type(f"stablehlo.{name}") for name in _STABLEHLO.split()], STABLEHLO_ATTRIBUTES)
CHLO = Dialect("chlo", [op_type(f"chlo.{name}") for name in _CHLO.split()])
SDY = Dialect("sdy", [op_type("sdy.mesh"), op_type("sdy.sharding_constraint")], SDY_ATTRIBUTES)

__all__ = ["CHLO", "SDY", "STABLEHLO", "HloOp", "element_of", "numpy_of"]
