"""Run the examples of pages of the manual, and put the pictures that they draw into docs/images.

python scripts/run_pages.py docs/classification.md [PAGE...]

A page's ```python and ```bash blocks run in order, in a folder of their own. Blocks marked ```py or ```sh
do not run. A ```bash block holds only `striate` commands, one a line. No shell reads them, so that they
run on any system.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"^```(?P<language>python|bash)\n(?P<code>.*?)^```", re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r"\]\(images/([^)]+)\)")
# Pictures that show a report, by the page that trains it: the file, the run, and the first and last headings.
SCREENSHOTS = {
    "quickstart.md": ("report.png", "sample-1", "fashion-sample", "Worst mistakes"),
    "logs.md": ("logs.png", "people-1", "Along the time line", "Along the time line"),
}
WIDTH, MARGIN = 1120, 12  # pixels


def program_of(text):
    """The blocks, each on the lines that it has in the page, so that a traceback points into the page."""
    lines = []
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start("code")) - len(lines))
        code = block["code"].splitlines()
        lines += code if block["language"] == "python" else map(as_python, code)
    return "\n".join(lines)


def as_python(command):
    name, *arguments = shlex.split(command, comments=True)
    if name != "striate":
        raise ValueError(f"a bash block holds only striate commands, so mark this one sh: {command}")
    words = [sys.executable, "-m", "striate.cli", *arguments]
    return f"import subprocess; subprocess.run({words!r}, check=True)"


def run_page(page, folder, **options):
    """`options` are those of `subprocess.run`."""
    program = folder / f"{page.stem}_md.py"
    program.write_text(program_of(page.read_text("utf-8")), "utf-8")
    return subprocess.run([sys.executable, "-u", program], cwd=folder, **options)


def redraw(page):
    with tempfile.TemporaryDirectory() as folder:
        run_page(page, Path(folder), check=True)
        for name in PICTURE.findall(page.read_text("utf-8")):
            if Path(folder, name).exists():
                shutil.copy(Path(folder, name), page.parent / "images")
        if page.name in SCREENSHOTS:
            name, run, *headings = SCREENSHOTS[page.name]
            screenshot(Path(folder, "runs", run, "report.html"), headings, page.parent / "images" / name)


def screenshot(report, headings, picture):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": 800})
        tab.goto(report.as_uri())
        first, last = (
            tab.locator(f':has(> :is(h1, h2):text-is("{text}"))').first.bounding_box() for text in headings
        )
        top, bottom = max(first["y"] - MARGIN, 0), last["y"] + last["height"] + MARGIN
        clip = {"x": 0, "y": top, "width": WIDTH, "height": bottom - top}
        tab.screenshot(path=picture, full_page=True, clip=clip)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        redraw(Path(name))
