"""Runs the tests on an emulated Arm Linux, or on Windows' Python under Wine.

    python3.11 scripts/emulate.py arm [arguments of pytest]
    python3.11 scripts/emulate.py windows [arguments of pytest]

It shows whether Striate is right there, and nothing of how fast it is. The first run builds the other Python
in `.venv-arm` or `.venv-windows`. PyTorch, MPI and the browser are left out, so their tests are skipped.

It is for Debian 12 on x86-64. Arm needs the packages qemu-user and mmdebstrap. Windows needs wine, wine64 and
binutils-mingw-w64-x86-64, and also micromamba.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from versions import ROOT, name_of, requirements

PYTHON = "3.11"  # Debian 12's
LEFT_OUT = {"mpi4py", "mpich", "playwright"}
ARM_CORE = "neoverse-n1"  # it lacks pointer authentication, which QEMU takes very long to emulate
# That core, as Linux describes it in /proc/cpuinfo.
ARM_CORE_INFO = """\
Features : fp asimd
CPU implementer : 0x41
CPU architecture : 8
CPU variant : 0x4
CPU part : 0xd0c
CPU revision : 1
"""
# Wine's copies of these runtimes lack functions that NumPy calls, and crash JAX.
MICROSOFTS_OWN = "ucrtbase,msvcp140,vcruntime140,vcruntime140_1"


def run(*command: object, **options: object) -> None:
    subprocess.run(list(map(str, command)), check=True, **options)


def install_wheels(folder: Path, platforms: list[str], *more: str) -> None:
    """Into the other Python's site-packages, from which it also finds this checkout."""
    wanted = [each for each in requirements("newest") if name_of(each) not in LEFT_OUT]
    options = ["--quiet", "--only-binary", ":all:", "--python-version", PYTHON, "--target", folder]
    options += [f"--platform={platform}" for platform in platforms]
    run(sys.executable, "-m", "pip", "install", *options, *wanted, "onnx==1.22.0", *more)
    (folder / "striate.pth").write_text(os.path.relpath(ROOT / "src", folder))


def build_arm(home: Path, launcher: Path) -> None:
    system = home / "debian"
    sources = [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("debian*")]
    contents = "--variant=extract", "--architectures=arm64", "--include=python3,libstdc++6"
    run("mmdebstrap", "--quiet", *contents, "bookworm", system, *sources)
    run(sys.executable, "-m", "compileall", "-q", system / f"usr/lib/python{PYTHON}")  # slow once emulated
    platforms = ["manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"]
    install_wheels(system / "usr/lib/python3/dist-packages", platforms)
    # Without this file QEMU shows the host's, on which ONNX Runtime crashes as it is imported.
    (system / "proc").mkdir(exist_ok=True)
    cores = [f"processor : {core}\n{ARM_CORE_INFO}\n" for core in range(os.cpu_count())]
    (system / "proc/cpuinfo").write_text("".join(cores))
    # Python takes the launcher for its own program, so the processes that tests start are emulated as well.
    launcher.write_text(
        f"""#!/bin/sh
export PYTHONHOME='{system}/usr'
exec qemu-aarch64 -cpu {ARM_CORE} -L '{system}' -0 "$0" '{system}/usr/bin/python{PYTHON}' "$@"
"""
    )


def build_windows(home: Path, launcher: Path) -> None:
    system = home / "conda"
    where = "--prefix", system, "--platform", "win-64", "--channel", "conda-forge"
    run("micromamba", "create", "--quiet", "--yes", *where, f"python={PYTHON}")
    # pip reads the packages' markers as if for Linux, and so would leave out these two.
    install_wheels(system / "Lib/site-packages", ["win_amd64"], "colorama", "tzdata")
    add_random_library(system)
    wine = {
        "WINEPREFIX": str(home / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=",  # or Wine offers to download .NET and a browser
    }
    run("wine", "winecfg", "-v", "win10", env=os.environ | wine)
    wine["WINEDLLOVERRIDES"] += f";{MICROSOFTS_OWN}=n,b"
    wine["WINEPATH"] = f"Z:{system}/Library/bin"
    wine["HF_HUB_DISABLE_SYMLINKS"] = "1"  # Wine says that it has made a link, and makes none
    exports = "".join(f"export {name}='{value}'\n" for name, value in wine.items())
    launcher.write_text(f"#!/bin/sh\n{exports}exec wine '{system}/python.exe' \"$@\"\n")


def add_random_library(folder: Path) -> None:
    """Extensions written in Rust call ProcessPrng, which Wine 8 lacks. This forwards it to RtlGenRandom."""
    exports = folder / "forward.def"
    exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    run("x86_64-w64-mingw32-as", os.devnull, "-o", nothing := folder / "nothing.o")
    library = folder / "bcryptprimitives.dll"
    run("x86_64-w64-mingw32-ld", "--shared", "--entry", 0, "-o", library, nothing, exports)


def main() -> None:
    builders = {"arm": build_arm, "windows": build_windows}
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("system", choices=builders)
    options, for_pytest = parser.parse_known_args()

    home = ROOT / f".venv-{options.system}"
    launcher = home / "python"
    if not launcher.exists():
        home.mkdir(exist_ok=True)
        builders[options.system](home, launcher)
        launcher.chmod(0o755)
    # Under Wine, Python starts only if its streams are pipes.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([launcher, "-m", "pytest", *for_pytest], cwd=ROOT, **pipes) as tests:
        while printed := tests.stdout.read1():
            sys.stdout.buffer.write(printed)
            sys.stdout.flush()
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
