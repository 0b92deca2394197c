"""How `make docs` builds the manual as a site. The pages are plain Markdown, which reads well in a clone."""

import re
import shutil
from pathlib import Path

import striate

project = "Striate"
release = striate.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]

# The source folder is the whole repository, so that a relative link means the same on the site as in a clone.
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/api/*.rst", "benchmarks/results/*.md"]
myst_heading_anchors = 4

default_role = "code"  # the docstrings put code between single backticks
add_module_names = False
autodoc_default_options = {"members": True, "undoc-members": True}
napoleon_use_ivar = True
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # they name traced values, where users pass arrays

html_theme = "furo"
html_title = f"Striate {release}"
html_show_copyright = False
html_show_sourcelink = False

# A row of the README's table of pages, such as "| Tasks | [Tagging](docs/tagging.md), ... |".
SECTION = re.compile(r"^\| (\w[^|]*) \| (\[.*) \|$", re.MULTILINE)
LINK = re.compile(r"\[([^\]]+)\]\(([^)]+)\.md\)")
# These pages list a folder's other pages.
INDEXES = {"docs/api": "api/*", "benchmarks/results/README": "*"}


def contents(entries, caption=None):
    options = [":hidden:", ":glob:"]
    if caption:
        options.append(f":caption: {caption}")
    return "\n".join(["", "```{toctree}", *options, *entries, "```", ""])


def add_contents(app, page, source):
    """Make the sidebar from the README's table. A page that the table leaves out then fails the build."""
    if page == root_doc:
        for section, links in SECTION.findall(source[0].partition("## Documentation")[2]):
            source[0] += contents([f"{title} <{path}>" for title, path in LINK.findall(links)], section)
    elif page in INDEXES:
        source[0] += contents([INDEXES[page]])


def add_front_page(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
