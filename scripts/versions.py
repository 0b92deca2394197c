"""Runs the tests with every dependency at its lower bound, or at its newest version.

    python3.11 scripts/versions.py lowest [arguments of pytest]
    python3.14 scripts/versions.py newest [arguments of pytest]

Each makes a fresh virtual environment, `.venv-lowest` or `.venv-newest`, with the Python that runs this
script. Only wheels are installed, so a lower bound that would need a compiler fails. PyTorch is left out.
"""

import argparse
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXTRAS = ("dicom", "heic", "mpi", "onnx", "video")
NOT_FOR_TESTS = {"striate", "onnx", "import-linter", "mypy", "ruff"}  # `dev` pins an old onnx, for its data
NEEDS_OLD_ONNX = "tests/interop/test_onnx_backend.py"


def name_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def at_lower_bound(requirement: str) -> str:
    bound = re.search(r">=([\d.]+)", requirement)
    if bound is None:
        sys.exit(f"pyproject.toml gives {requirement} no lower bound")
    return f"{name_of(requirement)}=={bound[1]}"


def requirements(versions: str) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    optional = project["optional-dependencies"]
    ours = [*project["dependencies"], *(each for extra in EXTRAS for each in optional[extra])]
    if versions == "lowest":
        ours = list(map(at_lower_bound, ours))
    return [*ours, *(tool for tool in optional["dev"] if name_of(tool) not in NOT_FOR_TESTS)]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("versions", choices=["lowest", "newest"])
    parser.add_argument("--without", action="append", default=[], help="a package that has no wheel yet")
    options, for_pytest = parser.parse_known_args()

    folder = ROOT / f".venv-{options.versions}"
    venv.create(folder, clear=True, with_pip=True)
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    wanted = [each for each in requirements(options.versions) if name_of(each) not in options.without]
    install = [python, "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, "--only-binary", ":all:", *wanted], check=True)
    subprocess.run([*install, "--no-deps", "--editable", ROOT], check=True)
    if options.versions == "newest":
        for_pytest += ["--ignore", NEEDS_OLD_ONNX]
    sys.exit(subprocess.call([python, "-m", "pytest", *for_pytest], cwd=ROOT))


if __name__ == "__main__":
    main()
