import os
import shutil
import tempfile
from contextlib import suppress
from importlib import import_module

import pytest
from back_ends import TARGETS, on_cpu
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-browser", action="store_true", help="fail, and do not skip, with no browser")


def pytest_configure(config):
    """One cache for the whole run, its workers and its child processes, away from the user's own."""
    if "STRIATE_CACHE" not in os.environ:
        os.environ["STRIATE_CACHE"] = folder = tempfile.mkdtemp(prefix="striate-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture(params=TARGETS)
def lanes(request):
    """Runs the test at 16, 8 and 4 lanes, with canaries around the buffers."""
    with on_cpu(request.param):
        yield request.param


@pytest.fixture(scope="session")
def symbolic_links(tmp_path_factory):
    """Windows lets only some users make them, and Wine only pretends to."""
    link = tmp_path_factory.mktemp("links") / "link"
    with suppress(OSError):
        link.symlink_to(link.parent)
    if not link.is_symlink():
        pytest.skip("this user cannot make symbolic links")


@pytest.fixture(scope="module")
def browser(request):
    """Chromium from the PATH, or else Playwright's own."""
    required = request.config.getoption("--require-browser")
    api = import_module("playwright.sync_api") if required else pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        installed = shutil.which("chromium") or shutil.which("google-chrome")
        try:
            launched = playwright.chromium.launch(executable_path=installed)
        except api.Error:
            if required:
                raise
            pytest.skip("no browser starts here; install Chromium to test the pages in one")
        yield launched
