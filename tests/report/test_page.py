"""The report, as a real browser shows it."""

import shutil

import pytest
from command_line import striate
from toy_data import write_splits
from toy_tables import write_task

import striate as st

CLASSES = ["<img src=x onerror=alert(1)>", "=1+1", 'a "b" & c']


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    folder = write_splits(root / "<i>pets", CLASSES)
    (folder / "train" / CLASSES[1] / "<b>empty.png").touch()
    shutil.copy(folder / "train" / CLASSES[0] / "000.png", folder / "test" / CLASSES[1] / "twin.png")
    with pytest.warns(UserWarning, match="skipped|dropped"):
        return st.Classifier("mlp", epochs=6, out=root / "run").fit(folder)


@pytest.fixture(scope="module")
def page(browser, trained):
    page = browser.new_page()
    page.goto((trained.out / "report.html").as_uri())
    return page


def test_the_figures_are_those_of_the_run(page, trained):
    scores = trained.scores_
    assert page.inner_text("#accuracy .figure") == f"{scores.accuracy:.1%}"
    assert "{:.1%} to {:.1%}".format(*scores.interval) in page.inner_text("#accuracy")
    assert page.inner_text("#baseline .figure") == f"{11 / 31:.1%}"
    cells = page.locator("#confusion td").all_inner_texts()
    assert [int(cell or 0) for cell in cells] == scores.confusion.ravel().tolist()
    assert page.locator("#mistakes figure").count() == scores.samples - scores.confusion.trace()
    assert len(page.get_attribute("#loss-curves [data-name=validation] polyline", "points").split()) == 6


def test_each_class_has_its_curves(page, trained):
    for chart, areas in (
        ("roc", trained.scores_.roc_auc),
        ("precision-recall", trained.scores_.average_precision),
    ):
        expected = [f"{name} ({area:.3f})" for name, area in zip(CLASSES, areas, strict=True)]
        assert page.locator(f"#{chart} .legend li").all_inner_texts() == expected
    assert f"{trained.scores_.calibration_error:.1%}" in page.inner_text("#calibration p")


def test_faults_in_the_data_are_listed(page):
    assert "<b>empty.png" in page.inner_text("#skipped")
    assert "twin.png" in page.inner_text("#duplicates") and "twin.png" in page.inner_text("#mistakes")


def test_names_stay_text(page):
    assert page.inner_text("h1") == "<i>pets"
    assert page.locator("#classes tbody td:first-child").all_inner_texts() == CLASSES
    assert page.locator("script, i, [onerror]").count() == 0


def test_it_is_whole_in_itself_and_holds_no_path(page, trained):
    assert page.evaluate("[...document.images].every(x => x.naturalWidth > 0 && x.src.startsWith('data:'))")
    assert page.locator("#samples img").count() == 16 and page.locator("[href]").count() == 0
    for name in "report.html", "model.safetensors", "settings.json":
        assert str(trained.out.parent).encode() not in (trained.out / name).read_bytes()


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.parametrize(
    ("task", "table", "names", "chart"),
    [
        ("tag", "tags", ["<u>spot", "healthy", "mould", "rust"], "roc"),
        ("regress", "columns", ["fat", "mass"], "predicted-1"),
    ],
)
def test_each_task_has_its_own_sections(browser, tmp_path, task, table, names, chart):
    labels = write_task(tmp_path / "data.csv", task, patient=[f"<i>{row % 15}" for row in range(150)])
    striate(
        "train", tmp_path / "data.csv", *labels, "--model", "mlp", "--epochs", 2, "--out", tmp_path / "run"
    )
    page = browser.new_page()
    page.goto((tmp_path / "run/report.html").as_uri())
    assert page.locator(f"#{table} tbody td:first-child").all_inner_texts() == names
    assert page.locator(f"#{chart} svg").is_visible() and page.locator("#samples img").count() == 16
    assert page.inner_text("#groups td").startswith("<i>") and page.locator("#confusion, u, i").count() == 0


def test_the_explanation_shows_its_pictures(browser, trained, tmp_path):
    picture = next(trained.out.parent.rglob("twin.png"))
    striate("explain", trained.out, picture, "--target", CLASSES[0], "--out", tmp_path)
    page = browser.new_page()
    page.goto((tmp_path / "index.html").as_uri())
    assert CLASSES[0] in page.inner_text("h1")
    assert page.evaluate("document.images.length > 2 && [...document.images].every(x => x.naturalWidth > 0)")
