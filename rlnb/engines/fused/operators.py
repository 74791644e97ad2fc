"""The ATen operations that a fused replay can hold, by name. Every other one must decompose into these."""

from rlnb.engines.fused import lstm, quantiles
from rlnb.engines.fused.kernels.encoding import Function
from rlnb.engines.recording.functions import Substitutes
from rlnb.engines.recording.operations import CHECK
from rlnb.nets.distributional.quantile_loss import quantile_losses
from rlnb.nets.ppo_variants.lstm import lstm_steps

ELEMENTWISE = {
    name: Function[name.upper()]
    for name in "add sub mul div maximum minimum gt ge eq ne where abs sqrt floor round exp log tanh sigmoid erf "
    "tanh_backward threshold_backward silu silu_backward lerp".split()
}
# With their arguments exchanged.
MIRRORED = {"lt": Function.GT, "le": Function.GE}
REDUCTIONS = {
    "sum": Function.SUM,
    "amax": Function.MAX,
    "argmax": Function.ARGMAX,
    "linalg_vector_norm": Function.SUM_OF_SQUARES,
}
# rlnb's own operations, each with the function that writes its instructions.
OWN = {"lstm_forward": lstm.lower_forward, "lstm_backward": lstm.lower_backward, "quantile_pairs": quantiles.lower}
# What is recorded in place of these functions of nets/.
SUBSTITUTES: Substitutes = {lstm_steps: lstm.LstmSteps.apply, quantile_losses: quantiles.quantile_losses}
LOWERED = {
    *ELEMENTWISE,
    *MIRRORED,
    *REDUCTIONS,
    *"clone _to_copy copy_ cat cumsum mm addmm bmm gather scatter scatter_add _fused_adam_ _fused_adamw_".split(),
    *OWN,
    CHECK,
}
# A replay calls torch's own kernel for these, and for every random draw. That takes a few microseconds each.
DELEGATED = frozenset(
    "sin cos tan asin acos atan atan2 sinh cosh asinh acosh pow erfc erfinv lgamma digamma polygamma remainder fmod "
    "bitwise_and bitwise_or bitwise_xor bitwise_not "
    "floor_divide prod cumprod logcumsumexp sort topk searchsorted bucketize _dirichlet_grad _standard_gamma_grad "
    "linalg_solve_triangular linalg_cholesky_ex _linalg_check_errors _weight_norm_interface "
    "_weight_norm_interface_backward".split()
)
