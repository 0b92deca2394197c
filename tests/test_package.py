import ast
import subprocess
import sys
from pathlib import Path

import pytest

import striate as st


def test_importing_loads_nothing_heavy():
    script = "import striate, sys; assert not {'numpy', 'llvmlite', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_classifier_loads_no_other_task_and_draws_nothing():
    unneeded = {"striate.tasks.segment", "striate.tasks.detect", "striate.tasks.anomaly", "PIL", "jinja2"}
    script = f"import striate, sys; striate.Classifier; assert not {unneeded} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_type_checkers_see_the_names_that_load():
    tree = ast.parse(Path(st.__file__).read_text())
    declared = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    assert {*declared, *st.functional.__all__, "__version__"} == set(dir(st))
    assert all(getattr(st, name) for name in dir(st))


def test_an_unknown_name():
    with pytest.raises(AttributeError, match="no attribute 'convolve'"):
        _ = st.convolve
