"""Graph to GPU program, through JAX. Optional: nothing else in Striate imports JAX."""

from importlib.util import find_spec

from striate.errors import StriateError

if find_spec("jax") is None:
    raise StriateError('running on a GPU needs the gpu extra: pip install ".[gpu]" in the Striate folder')

from striate.xla.executable import Executable, find_device

__all__ = ["Executable", "find_device"]
