"""Runs the ```python and ```bash blocks of each page in order, in a process and folder of their own."""

import ast
import re
from pathlib import Path

import pytest

from scripts.run_pages import BLOCK, program_of, run_page

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    if "import torch" in program_of(page.read_text("utf-8")):
        pytest.importorskip("torch")
    result = run_page(page, tmp_path, capture_output=True, encoding="utf-8", errors="replace", timeout=600)
    assert result.returncode == 0, result.stderr


def test_a_command_that_fails_fails_its_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```bash\nstriate --version  # a comment\nstriate --nonsense\n```\n", "utf-8")
    result = run_page(page, tmp_path, capture_output=True, text=True)
    assert result.returncode != 0 and result.stdout.startswith("striate ")
    assert 'page_md.py", line 3' in result.stderr


def test_troubleshooting_quotes_real_messages():
    sources = (ast.parse(path.read_text("utf-8")) for path in ROOT.glob("src/**/*.py"))
    texts = "\n".join(str(x.value) for tree in sources for x in ast.walk(tree) if isinstance(x, ast.Constant))
    quotes = re.findall(r"^\| `([^`]+)`", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    pieces = [piece.strip() for quote in quotes for piece in quote.split("...")]
    assert pieces and [piece for piece in pieces if piece not in texts] == []
