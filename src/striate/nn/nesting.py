"""A model as a layer of another, which starts from a copy of its variables."""

from collections.abc import Sequence

from striate.graph import Node, cast, scope
from striate.nn.building import Builder, in_layers_mode
from striate.nn.inlining import inline
from striate.nn.network import ROOT, Network, Tap
from striate.nn.script import mark_layer
from striate.nn.script.script import is_within


def nest(
    builder: Builder, owner: object, network: Network, inputs: Sequence[Node]
) -> tuple[list[Node], dict[str, Node]]:
    """Add the network to the one being built. Returns its outputs, and its layers' by their own paths."""
    outer, is_held = builder.path, builder.holds_evaluation
    root = _root(network, outer)
    stand_ins = {
        x: builder.variable(owner, _suffix(name, root), x.shape, x.dtype, x.storage, x.trainable)
        for name, x in network.variables.items()
    }

    def rename(path: str) -> str:
        return outer + _suffix(path, root)

    if (script := network.script_of_layers) is not None:
        converted = [cast(x, formal.dtype) for x, formal in zip(inputs, network.graph.inputs, strict=True)]
        outputs, layers, _ = script.replay(
            converted, stand_ins=stand_ins, rename=rename, rewrite=in_layers_mode, assigns=not is_held
        )
    else:
        copies = inline(network.graph, inputs, False if is_held else None, stand_ins, rename)
        if not is_held:
            for variable, value in network.graph.updates.items():
                stand_ins[variable].assign(copies[value])
        outputs = [copies[node] for node in network.graph.outputs]
        layers = {path: (kind, copies[node]) for path, (kind, node) in network.layers.items()}
        for path, (kind, node) in layers.items():
            with scope(rename(path)):
                mark_layer(node, kind)
    builder.layers |= {rename(path): Tap(*layer) for path, layer in layers.items()}
    return outputs, {path: node for path, (_, node) in layers.items()}


def _root(network: Network, outer: str) -> str:
    """A model that is only its layer net.backbone, held as some `backbone`, does not repeat the name."""
    namesake = f"{ROOT}.{outer.rpartition('.')[2]}"
    is_alone = all(is_within(path, namesake) for path in (*network.layers, *network.variables))
    return namesake if is_alone else ROOT


def _suffix(path: str, root: str) -> str:
    """What a path adds to that of the layer that holds its model."""
    return path.removeprefix(root) if is_within(path, root) or not path else f".{path}"
