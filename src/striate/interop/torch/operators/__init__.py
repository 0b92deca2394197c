"""A rule for each ATen operator, by family. Importing a family adds its rules to the table."""

from striate.interop.torch.operators import arrangement, clamping, elementwise, layers, reductions
from striate.interop.torch.operators.table import RULES, TAKE_MODES, Modes, Unsupported

__all__ = [
    "RULES",
    "TAKE_MODES",
    "Modes",
    "Unsupported",
    "arrangement",
    "clamping",
    "elementwise",
    "layers",
    "reductions",
]
