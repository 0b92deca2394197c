"""Damaged ONNX files give a model or a clear error, within a cap on memory and time.

A longer run, from the repository's root, which also runs the small models that load:
`PYTHONPATH=tests python tests/interop/test_onnx_fuzz.py ROUNDS SEED MODELS_TO_RUN`.
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_graphs import classifier, decoder, transformer

import striate as st
from striate.graph import BATCH, bind
from striate.interop.onnx_import import RULES

MEMORY_CAP = 4 << 30
SECONDS_A_FILE = 20
NUMBERS = [-(2**63), -7, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5, 255, 2**16, 2**24, 2**31, 2**40, BATCH, 2**63 - 1]
ATTRIBUTES = (
    "alpha auto_pad axes axis blocksize ceil_mode dilations epsilon group keepdims kernel_shape mode "
    "batch_dims equation is_causal k num_groups padding_mode q_num_heads upper "
    "output_padding output_shape pads perm size strides to value"
)


def any_value(draw):
    number, text = draw.choice(NUMBERS), draw.choice(["SAME_UPPER", "reflect", "cubic", ""])
    numbers = draw.choices(draw.choice([NUMBERS, [0, 1, 2, 3]]), k=draw.choice([1, 2, 2, 4]))
    return draw.choice(
        [number, number, numbers, numbers, text, draw.choice([0.5, np.nan, np.inf]), [0.5, 2.0]]
    )


def damage(proto, draw):
    graph = proto.graph
    node, tensor = draw.choice(graph.node), draw.choice(graph.initializer)
    match draw.randrange(9):
        case 0:
            node.op_type = draw.choice(sorted(RULES))
        case 1:
            node.attribute.append(helper.make_attribute(draw.choice(ATTRIBUTES.split()), any_value(draw)))
        case 2 if node.attribute:
            attribute = draw.choice(node.attribute)
            attribute.CopyFrom(helper.make_attribute(attribute.name, any_value(draw)))
        case 3:
            names = [x.name for x in graph.initializer] + [x.output[0] for x in graph.node] + ["", "x"]
            position = draw.randrange(len(node.input) + 1)
            node.input[position : position + 1] = draw.choices(names, k=draw.randrange(3))
        case 4:
            values = np.ones(np.clip(tensor.dims, 1, 8), draw.choice(["int64", "int64", "float32"]))
            values.flat[draw.randrange(values.size)] = draw.choice(NUMBERS)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        case 5 if tensor.dims:
            tensor.dims[draw.randrange(len(tensor.dims))] = draw.choice(NUMBERS)
            tensor.data_type = draw.choice([tensor.data_type, draw.randrange(30)])
        case 6:
            draw.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = draw.choice(NUMBERS)
        case 7:
            proto.opset_import[0].version = draw.randrange(26)
        case _:
            graph.output[0].name = node.output[0]


def damaged_file(seeds, draw):
    proto = type(seeds[0])()
    proto.CopyFrom(draw.choice(seeds))
    for _ in range(draw.choice([0, 1, 1, 2, 3, 5])):
        damage(proto, draw)
    content = bytearray(proto.SerializeToString())
    if proto in seeds:
        start = draw.randrange(len(content))
        content[start : start + draw.choice([0, 1, 1, 1, 4, len(content)])] = draw.randbytes(1)
    return content


def fuzz(rounds, seed, models_to_run):
    import resource
    import signal

    st.set_threads(1)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY_CAP,) * 2)
    draw, outcomes, seeds = (
        random.Random(seed),
        Counter(),
        [classifier(), classifier(2), decoder(), transformer()],
    )
    with tempfile.TemporaryDirectory() as folder:
        for number in range(rounds):
            (path := Path(folder, "damaged.onnx")).write_bytes(damaged_file(seeds, draw))
            signal.setitimer(signal.ITIMER_PROF, SECONDS_A_FILE)
            try:
                model = st.from_onnx(path)
                outcomes["read"] += 1
                model.summary()
                if (
                    outcomes["read"] <= models_to_run
                    and max(bind(x.size, 1) for x in model.graph.nodes) < 1e4
                ):
                    model(np.ones([bind(length, 1) for length in model.graph.inputs[0].shape]))
            except st.StriateError:
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"in round {number} of seed {seed}")
                raise
    print(outcomes["read"], outcomes["refused"])


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_damaged_files_give_a_model_or_a_clear_error(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    command = [sys.executable, __file__, "600", "0", "3"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    read, refused = map(int, done.stdout.split())
    assert read > 100 and refused > 200


if __name__ == "__main__":
    fuzz(*map(int, sys.argv[1:]))
