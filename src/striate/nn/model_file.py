"""The model file: a network's graph, layers and variables, with room for its owner's metadata."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from striate.errors import StriateError
from striate.graph import Array, Variable
from striate.nn import tensor_file
from striate.nn.graph_format import Reader, Writer, expect, pick, text
from striate.nn.network import Network, Tap
from striate.nn.script_format import ScriptReader, ScriptWriter
from striate.nn.tensor_file import FilePath

_CONSTANT = "constant/{}"
_EXTRA = "extra/"


def describe_network(network: Network) -> tuple[dict[str, Any], list[Array]]:
    """The network's structure as JSON, and the constants that it refers to by number."""
    writer = Writer(network.variables)
    document = _describe_mode(network, writer)
    if network.training is not None:
        document["training"] = _describe_mode(network.training, writer)
    return document, writer.constants


def _describe_mode(network: Network, writer: Writer) -> dict[str, Any]:
    graph = writer.graph(network.graph)
    layers = [
        {"path": path, "kind": kind, "output": writer.numbers[node]}
        for path, (kind, node) in network.layers.items()
    ]
    script = None
    if network.script is not None:
        script = ScriptWriter(network.variables, writer.constants).script(network.script)
    return {"graph": graph, "layers": layers, "script": script, "fixed_by": network.fixed_by}


def restore_network(
    document: Mapping[str, Any], constants: list[Array], variables: Mapping[str, Variable]
) -> Network:
    network = _restore_mode(document, constants, variables)
    if "training" not in document:
        return network
    training = _restore_mode(expect(document["training"], dict, "the training graph"), constants, variables)
    if training.input_shapes != network.input_shapes:
        raise StriateError("its two graphs take different inputs")
    return network.with_training(training)


def _restore_mode(
    document: Mapping[str, Any], constants: list[Array], variables: Mapping[str, Variable]
) -> Network:
    reader = Reader(list(variables.values()), constants)
    graph = reader.graph(document.get("graph"))
    if not graph.inputs:
        raise StriateError("its graph has no input")
    layers = {
        text(layer.get("path"), "a layer's path"): Tap(
            text(layer.get("kind"), "a layer's kind"), pick(reader.nodes, layer.get("output"))
        )
        for layer in _records(document, "layers")
    }
    script = None
    if document.get("script") is not None:
        script = ScriptReader(list(variables.values()), constants, len(graph.inputs)).script(
            document["script"]
        )
    fixed_by = text(document.get("fixed_by", ""), "fixed_by")
    return replace(Network.assembled(graph, variables, layers), script=script, fixed_by=fixed_by)


def _records(document: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    return [expect(record, dict, f"one of the {key}") for record in expect(document.get(key), list, key)]


def save(path: FilePath, network: Network, metadata: Any, extras: Mapping[str, Array]) -> None:
    document, constants = describe_network(network)
    restore_network(document, constants, network.variables)  # never write what could not be read
    document["variables"] = [
        {"name": name, "trainable": x.trainable} for name, x in network.variables.items()
    ]
    arrays = {name: variable.storage for name, variable in network.variables.items()}
    arrays |= {_CONSTANT.format(number): array for number, array in enumerate(constants)}
    arrays |= {_EXTRA + name: array for name, array in extras.items()}
    # A reader of format 1 passes over the script and loses only other sizes, but would train the wrong graph.
    version = 1 if network.training is None else 2
    tensor_file.write(path, "model", {**document, "metadata": metadata}, arrays, version)


def load(path: FilePath) -> tuple[Network, Any, dict[str, Array]]:
    document, arrays = tensor_file.read(path, "model")
    try:
        variables = {}
        for record in _records(document, "variables"):
            name = text(record.get("name"), "a variable's name")
            if name not in arrays:
                raise StriateError(f"the tensor {name!r} is missing")
            trainable = expect(record.get("trainable"), bool, "trainable")
            variables[name] = Variable(arrays.pop(name), trainable=trainable, name=name)
        constants: list[Array] = []
        while (name := _CONSTANT.format(len(constants))) in arrays:
            constants.append(arrays.pop(name))
        network = restore_network(document, constants, variables)
    except StriateError as error:
        raise StriateError(f"{path} is not a valid model file: {error}") from None
    network.require_fit()
    extras = {name.removeprefix(_EXTRA): array for name, array in arrays.items() if name.startswith(_EXTRA)}
    return network, document.get("metadata"), extras
