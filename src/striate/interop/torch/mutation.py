"""Rewrites a graph that changes tensors in place, and that turns gradients off, as one that does neither.

A write makes a new value of its tensor. If that is a view, the write passes on to the tensor that it views,
and every other view of that tensor is taken again before its next use.
"""

import operator
from collections import defaultdict
from typing import Any

import torch
from torch import fx
from torch.multiprocessing.reductions import StorageWeakRef

from striate.interop.torch.operators import Unsupported

aten = torch.ops.aten

_PURE_FORMS = {  # where dropping the underscore does not give it
    aten.bernoulli_.float: aten.bernoulli.p,
    aten.normal_.default: aten.normal_functional.default,
    aten.__iand__.Tensor: aten.__and__.Tensor,
    aten.__ior__.Tensor: aten.__or__.Tensor,
    aten.pow_.Scalar: aten.pow.Tensor_Scalar,
    aten.pow_.Tensor: aten.pow.Tensor_Tensor,
    aten.transpose_.default: aten.transpose.int,
}
_SCATTERS = {aten.slice.Tensor: aten.slice_scatter.default, aten.select.int: aten.select_scatter.default}
_OWN_INVERSES = (aten.t.default, aten.transpose.int)
_KEEP_THE_ORDER = (
    "alias", "contiguous", "detach", "dropout", "feature_dropout", "flatten", "reshape", "squeeze", "to",
    "type_as", "unflatten", "unsqueeze", "view", "view_as",
)  # fmt: skip


def make_pure(module: fx.GraphModule) -> list[int]:
    """Returns the positions of the inputs that were changed. Their new values now follow the outputs."""
    rewriter = _Rewriter()
    for node in module.graph.nodes:
        if node.op != "output":
            rewriter.add(node)
    inputs = module.graph.find_nodes(op="placeholder")
    changed = [position for position, x in enumerate(inputs) if x in rewriter.written]
    (outputs,) = fx.map_arg(module.graph.output_node().args, rewriter.current)
    rewriter.graph.output([*outputs, *(rewriter.current(inputs[position]) for position in changed)])
    rewriter.graph.eliminate_dead_code()
    module.graph = rewriter.graph
    return changed


class _Rewriter:
    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.written: set[fx.Node] = set()
        self._values: dict[fx.Node, fx.Node] = {}  # for each old node, the new one that holds its value now
        self._same: dict[fx.Node, fx.Node] = {}  # a write returns the tensor that it wrote to
        self._viewed: dict[fx.Node, fx.Node] = {}
        self._views: dict[fx.Node, list[fx.Node]] = defaultdict(list)
        self._has_gradients = True
        self._meta: dict[str, Any] = {}

    def current(self, node: fx.Node) -> fx.Node:
        node = self._same.get(node, node)
        if node not in self._values:
            self._values[node] = self.graph.node_copy(node, self.current)
        return self._values[node]

    def add(self, node: fx.Node) -> None:
        target: Any = node.target
        self._meta = node.meta
        node.meta["is_learned"] = getattr(node.meta.get("tensor_meta"), "requires_grad", False)
        if target is torch._C._set_grad_enabled:
            self._has_gradients = bool(node.args[0])
        elif getattr(target, "namespace", None) == "profiler":
            return
        elif node.op == "call_function" and target is not operator.getitem and not hasattr(target, "_schema"):
            raise Unsupported(f"{target.__name__}: Striate does not have this operator")
        elif _updates_statistics(node):
            self._train_batch_norm(node)
        elif hasattr(target, "_schema") and target._schema.is_mutable:
            self._change_in_place(node)
        else:
            self._note_view(node)
            value = self.current(node)
            self._values[node] = value if node.op != "call_function" else self._detached_if_off(value)

    def _call(self, target: Any, arguments: Any, example: Any, options: Any = None) -> fx.Node:
        node = self.graph.call_function(target, tuple(arguments), options)
        node.meta = {**self._meta, "val": example}
        return node

    def _detached_if_off(self, value: fx.Node) -> fx.Node:
        if self._has_gradients or not isinstance(value.meta.get("val"), torch.Tensor):
            return value
        return self._call(aten.detach.default, [value], value.meta["val"])

    def _note_view(self, node: fx.Node) -> None:
        if not node.all_input_nodes:
            return
        source = node.all_input_nodes[0]
        is_own_result = node.target is operator.getitem and source not in self._viewed
        if _storage(node) == _storage(source) and not is_own_result:
            self._viewed[node] = self._same.get(source, source)
            self._views[self._viewed[node]].append(node)

    def _train_batch_norm(self, node: fx.Node) -> None:
        """Its schema does not say so, but it changes its running statistics."""
        *arguments, _ = fx.map_arg(node.args, self.current)
        statistics: Any = node.args[3:5]
        examples = [node.meta["val"], *(x.meta["val"] for x in (*statistics, *statistics))]
        results = self._call(aten._native_batch_norm_legit_functional.default, arguments, tuple(examples))
        # Its results are y, the batch's two statistics, and the new running ones.
        y, mean, variance = (self._call(operator.getitem, [results, at], examples[at]) for at in (0, 3, 4))
        self._values[node] = self._detached_if_off(y)
        self._write(statistics[0], mean)
        self._write(statistics[1], variance)

    def _change_in_place(self, node: fx.Node) -> None:
        target: Any = node.target
        arguments, options = list(node.args), dict(node.kwargs)
        changed: Any = options.pop("out", None) or arguments[0]
        pure = _pure_form(target)
        if pure is None or not isinstance(changed, fx.Node):
            raise Unsupported(f"{target.__name__}: Striate does not have this way of changing a tensor")
        changed = self._same[node] = self._same.get(changed, changed)
        if torch.Tag.inplace_view in target.tags and (self._views[changed] or changed.op == "placeholder"):
            raise Unsupported(f"{target.__name__}: Striate cannot reshape this tensor in place")
        if not self._has_gradients and changed.meta["is_learned"]:
            raise Unsupported(f"{target.__name__}: it changes a learned tensor behind autograd's back")
        changed.meta["is_learned"] = node.meta["is_learned"]
        if pure is aten.bernoulli.p and len(arguments) == 1:  # the pure form has no default
            arguments.append(target._schema.arguments[1].default_value)
        new_arguments, new_options = fx.map_arg((arguments, options), self.current)
        value = self._call(pure, new_arguments, node.meta["val"], new_options)
        self._write(changed, self._detached_if_off(value))

    def _write(self, node: fx.Node, value: fx.Node) -> None:
        node = self._same.get(node, node)
        if node in self._viewed:
            self._write(self._viewed[node], self._written_through(node, value))
        else:
            self.written.add(node)
            self._forget_views(node)
        self._values[node] = value

    def _forget_views(self, node: fx.Node) -> None:
        for view in self._views[node]:
            self._values.pop(view, None)
            self._forget_views(view)

    def _written_through(self, view: fx.Node, value: fx.Node) -> fx.Node:
        """The viewed tensor's new value, given the view's."""
        target: Any = view.target
        whole = self._viewed[view]
        example = whole.meta["val"]
        if target in _SCATTERS:
            return self._call(_SCATTERS[target], [self.current(whole), value, *view.args[1:]], example)
        if target in _OWN_INVERSES:
            return self._call(target, [value, *view.args[1:]], example)
        if target is aten.permute.default:
            order: Any = view.args[1]
            axes = [axis % len(order) for axis in order]
            return self._call(target, [value, [axes.index(axis) for axis in range(len(axes))]], example)
        hides_from_autograd = target is aten.detach.default and whole.meta["is_learned"]
        if target.__name__.partition(".")[0] in _KEEP_THE_ORDER and not hides_from_autograd:
            return self._call(aten.reshape.default, [value, list(example.shape)], example)
        raise Unsupported(f"{target.__name__}: Striate cannot write in place through this view")


def _updates_statistics(node: fx.Node) -> bool:
    if node.target is not aten.batch_norm.default:
        return False
    _x, _scale, _shift, running_mean, _running_variance, is_training, *_ = node.args
    return bool(is_training) and running_mean is not None


def _pure_form(target: Any) -> Any:
    """The operator that returns what this one writes in place. None if there is none."""
    name, _, overload = target.__name__.partition(".")
    if overload == "out":
        overloads = getattr(aten, name)
        return getattr(overloads, "Tensor", None) or getattr(overloads, "default", None)
    if target in _PURE_FORMS or target.namespace != "aten" or not name.endswith("_"):
        return _PURE_FORMS.get(target)
    return getattr(getattr(aten, name.removesuffix("_"), None), overload, None)


def _storage(node: fx.Node) -> object:
    """What identifies the memory of a tensor, or of the pieces that one was split into."""
    example = node.meta.get("val")
    if isinstance(example, list | tuple) and example:
        example = example[0]
    if not isinstance(example, torch.Tensor) or example.layout != torch.strided:
        return node
    return StorageWeakRef(example.untyped_storage()).cdata
