"""The caches of kernels and of whole programs."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import striate as st
from striate import cpu, nn
from striate.cpu import cache, compiler
from striate.cpu.runtime import linking

DOUBLE = "import numpy as np, striate as st; print(st.compile(lambda x: x * 2 + 1)(np.arange(3.0)).tolist())"
DOUBLED = "[1.0, 3.0, 5.0]\n"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def run(code, folder, **variables):
    environment = os.environ | {"STRIATE_CACHE": str(folder), **variables}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """The graphs that missed a cache which starts empty."""
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path))
    graphs, compile_images = [], compiler.compile_images

    def noting(graph, *others):
        graphs.append(graph)
        return compile_images(graph, *others)

    monkeypatch.setattr(compiler, "compile_images", noting)
    return graphs


def test_a_warm_start_builds_nothing_and_damaged_files_are_mended(tmp_path):
    assert run(DOUBLE, tmp_path).stdout == DOUBLED
    files = {file: file.read_bytes() for file in tmp_path.glob("*/*")}
    without_compiler = "import striate.codegen.cache as cache; del cache.compile_objects; "
    without_lowering = "import sys; sys.modules['striate.cpu.lower'] = None; "
    assert run(without_compiler + without_lowering + DOUBLE, tmp_path).stdout == DOUBLED
    shutil.rmtree(tmp_path / "programs")
    assert run(without_compiler + DOUBLE, tmp_path).stdout == DOUBLED

    for number, (file, content) in enumerate(files.items()):
        file.write_bytes(content[:100] if number % 2 else content[:200] + b"\xff" * 64 + content[264:])
    assert run(DOUBLE, tmp_path).stdout == DOUBLED
    assert {file: file.read_bytes() for file in files} == files


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()  # unlike a read-only folder, this stops root too
    result = run(DOUBLE, tmp_path / "file" / "cache")
    assert (result.stdout, result.stderr) == (DOUBLED, "")


def test_an_edit_to_the_compiler_is_a_miss(tmp_path):
    shutil.copytree(Path(st.__file__).parent, tmp_path / "striate")
    assert run(DOUBLE, tmp_path / "cache", PYTHONPATH=str(tmp_path)).stdout == DOUBLED
    with (tmp_path / "striate/cpu/plan/rewrites.py").open("a") as source:
        source.write("print('compiled afresh')\n")
    assert run(DOUBLE, tmp_path / "cache", PYTHONPATH=str(tmp_path)).stdout == "compiled afresh\n" + DOUBLED


def test_the_key_covers_every_package_that_the_compiler_imports():
    root = Path(st.__file__).parent
    source = "".join(file.read_text() for name in cache._PACKAGES for file in (root / name).rglob("*.py"))
    others = {folder.name for folder in root.iterdir() if folder.is_dir()} - set(cache._PACKAGES)
    assert [name for name in others if f"from striate.{name}" in source] == []


def test_a_stored_program_trains_and_runs_another_model_to_the_same_bits(compilations):
    def trained():
        layers = nn.Conv(8, 3), nn.BatchNorm(), nn.MaxPool(2), nn.Flatten(), nn.Dense(3)
        model = st.Model(nn.Sequential(*layers), input_shape=(8, 8, 2), seed=0)
        optimizer = st.Adam(model.parameters, 0.1)
        step = st.compile(lambda x: optimizer.minimize((model(x, training=True) ** 2).sum()))
        x = np.random.default_rng(0).normal(size=(4, 8, 8, 2))
        before = model(x)
        step(x)
        rows = [(row.label, row.schedule, row.flops, row.bytes) for row in st.profile(step, x).rows]
        return before.tolist(), model(x).tolist(), rows

    cold = trained()
    compilations.clear()
    assert trained() == cold
    assert cold[0] != cold[1]
    assert not compilations


def test_graphs_that_differ_in_any_way_do_not_share_a_program(compilations):
    a, b = st.Variable(X + 1), st.Variable(X * 5)
    cases = [
        (lambda x, y: x - y, -X),
        (lambda x, y: y - x, X),
        (lambda x, y: x - x, 0 * X),
        (lambda x, y: x * 2, X * 2),
        (lambda x, y: x * 3, X * 3),
        (lambda x, y: x * X, X * X),
        (lambda x, y: x * (X + 1), X * (X + 1)),
        (lambda x, y: x.sum(0), X.sum(0)),
        (lambda x, y: x.sum(1), X.sum(1)),
        (lambda x, y: (x + 1, y + 1), (X + 1, 2 * X + 1)),
        (lambda x, y: (x + 1, y + 1)[::-1], (2 * X + 1, X + 1)),
        (lambda x, y: a - b, X + 1 - X * 5),
        (lambda x, y: b - a, X * 5 - X - 1),
        (lambda x, y: a - a, 0 * X),
    ]
    for _ in "cold", "warm":
        for function, expected in cases:
            np.testing.assert_array_equal(st.compile(function)(X, 2 * X), expected)
    assert len(compilations) == len(cases) - 1  # b - a is a - b on other variables


def test_an_update_goes_to_its_own_variable(compilations):
    a, b = st.Variable(X), st.Variable(np.ones_like(X))
    st.compile(lambda: a.assign(a + b))()
    st.compile(lambda: b.assign(a + b))()
    np.testing.assert_array_equal([a.numpy(), b.numpy()], [X + 1, X + 2])


@pytest.mark.parametrize("change", [{"threads": 77}, {"winograd": "never"}, {"guard": True}])
def test_each_setting_is_in_the_key(compilations, change):
    before = {name: getattr(cpu.settings.current(), name) for name in change}
    double = st.compile(lambda x: x * 2)
    double(X)
    try:
        cpu.configure(**change)
        double(X)
    finally:
        cpu.configure(**before)
    double(X)
    assert len(compilations) == 2


def test_no_weight_and_no_constant_array_is_written_to_the_cache(compilations, tmp_path):
    weights, constant = np.random.default_rng(0).random((2, 64), np.float32)
    variable = st.Variable(weights)
    st.compile(lambda x: x * variable + constant)(np.ones(64))
    (stored,) = [file.read_bytes() for file in (tmp_path / "programs").iterdir()]
    assert weights.tobytes() not in stored
    assert constant.tobytes() not in stored


def test_programs_share_routines_which_outlive_the_program_that_linked_them(monkeypatch):
    first = st.compile(lambda x: st.tanh(x) * 7)
    expected = first(X)
    with monkeypatch.context() as patch:
        patch.delattr(linking, "Library")
        second = st.compile(lambda x: st.tanh(x) * 7)
        second(X)
    del first
    linking._latest.clear()
    gc.collect()
    np.testing.assert_array_equal(second(X), expected)
