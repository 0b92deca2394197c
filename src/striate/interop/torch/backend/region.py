"""Dynamo's graph, cut into regions that only compute. Each keeps a program for each set of shapes."""

import operator
import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.convert_frame import compile_lock
from torch.utils._pytree import tree_leaves

from striate.graph import Trace
from striate.interop.torch.backend.checkpoints import compile_checkpoints
from striate.interop.torch.backend.specialized import Specialized
from striate.interop.torch.backend.splitting import Runner, calls, split, warn_of_fallback

PROGRAMS_KEPT = 16  # for each region; the one that was used longest ago goes first
# Compiling takes about as long as this many steps. So once a region is full, shapes must earn their place.
CALLS_TO_EARN = 100
SHAPES_COUNTED = 10_000

_NUMBERS = (int, float, bool, torch.Size, type(None))
_VALUES = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
# These return a value, but they read a tensor's numbers or act on autograd's records.
_NOT_ARITHMETIC = frozenset({"item", "tolist", "_get_data_attr", "detach_", "requires_grad_", "grad"})


def compile_graph(module: fx.GraphModule, example_inputs: Sequence[Any], **options: Any) -> Runner:
    """What Dynamo calls. Nothing is compiled until a call gives the shapes. Options are ignored."""
    return _cut_into_regions(module)


def _cut_into_regions(module: fx.GraphModule) -> Runner:
    theirs = compile_checkpoints(module, _cut_into_regions)  # the nodes that PyTorch runs
    theirs |= {node for node in calls(module) if not _only_computes(node)}
    theirs |= {node for node in calls(module) if _is_item(node) and node.args[0] in theirs}
    for node in theirs:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            warn_of_fallback(f"Striate does not have {node.target.name()}")
    watched = _outputs_in_use(module)
    if not watched and _only_pause_gradients([node for node in calls(module) if node in theirs]):
        theirs.clear()
    return split(module, theirs, Region, cut_after=watched)


def _only_computes(node: fx.Node) -> bool:
    if node.target is operator.setitem:
        return True
    if node.op == "call_module" or isinstance(node.target, torch._ops.HigherOrderOperator):
        return False
    if getattr(node.target, "__name__", node.target) in _NOT_ARITHMETIC:
        return False
    return all(isinstance(value, _VALUES) for value in tree_leaves(node.meta.get("example_value")))


def _is_item(node: fx.Node) -> bool:
    """Whether it picks one of the several results of a call."""
    if node.target is not operator.getitem or not isinstance(node.args[0], fx.Node):
        return False
    return not isinstance(node.args[0].meta.get("example_value"), torch.Tensor)


def _outputs_in_use(module: fx.GraphModule) -> set[fx.Node]:
    """Autograd must see an output that the graph goes on to use, as Grad-CAM asks for its gradient."""
    output, watched = module.graph.output_node(), set[fx.Node]()
    by_tensor = defaultdict(set)  # a write in place returns the tensor that it was given
    for node in calls(module):
        if getattr(example := node.meta.get("example_value"), "requires_grad", False):
            by_tensor[id(example)].add(node)
    for nodes in by_tensor.values():
        users = {user for node in nodes for user in node.users} - nodes
        if output in users and len(users) > 1:
            watched |= nodes
    return watched


def _only_pause_gradients(nodes: list[fx.Node]) -> bool:
    """Whether the nodes only begin and end blocks under `no_grad`, which a region can hold."""
    if not nodes or any(node.target is not torch._C._set_grad_enabled for node in nodes):
        return False
    return not nodes[0].args[0] and bool(nodes[-1].args[0])


class Region:
    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        self._programs: dict[Hashable, Runner] = {}
        self._misses: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if mode := _foreign_mode():
            warn_of_fallback(f"Striate does not run under {mode}")
            return self._module.forward(*arguments)
        key = Trace.generation, torch.is_grad_enabled(), torch.get_num_threads(), *map(_signature, arguments)
        with self._lock:
            if (program := self._programs.pop(key, None)) is not None:
                self._programs[key] = program
        return (program or self._new_program(key, arguments))(*arguments)

    def _new_program(self, key: Hashable, arguments: Sequence[Any]) -> Runner:
        with compile_lock:  # Dynamo's, since we both trace through global state
            if program := self._programs.get(key):
                return program
            if len(self._programs) >= PROGRAMS_KEPT and not self._earns_a_place(key):
                warn_of_fallback(
                    f"it has met more than {PROGRAMS_KEPT} shapes, so now it compiles only frequent ones"
                )
                return self._module.forward
            try:
                program = Specialized(self._module, arguments)
            except Exception as error:  # if the fault is the caller's, PyTorch will raise it in its own words
                warn_of_fallback(str(error).partition("\n")[0])
                program = self._module.forward
            with self._lock:
                self._programs[key] = program
                if len(self._programs) > PROGRAMS_KEPT:
                    del self._programs[next(iter(self._programs))]
            return program

    def _earns_a_place(self, key: Hashable) -> bool:
        if len(self._misses) > SHAPES_COUNTED:
            self._misses.clear()
        self._misses[key] += 1
        return self._misses[key] % CALLS_TO_EARN == 0


def _signature(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        return type(x), x.shape, x.stride(), x.dtype, x.is_cpu, x.requires_grad
    return (type(x), x) if isinstance(x, _NUMBERS) else type(x)


def _foreign_mode() -> str | None:
    """Modes that change what PyTorch's operators do, or that must see each of them."""
    if torch.is_autocast_enabled("cpu"):
        return f"autocast to {torch.get_autocast_dtype('cpu')}"
    if torch._C._are_functorch_transforms_active():
        return "the transforms of torch.func"
    if torch.autograd.forward_ad._current_level >= 0:
        return "forward-mode differentiation"
    if torch._C._len_torch_dispatch_stack():
        return "a TorchDispatchMode"
    return None
