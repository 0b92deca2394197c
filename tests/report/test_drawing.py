import numpy as np
import pytest

from striate.report import html
from striate.report.blocks import Axis, Chart, Section, Series
from striate.report.charts import lay_out
from striate.report.thumbnails import thumbnail

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("unit", ["number", "fraction"])
@pytest.mark.parametrize(
    "values", [[1.0], [0.0, 0.0], [1.0, 1.0], [0.9991, 1.0], [1e-30, 3e-30], [np.nan, 0.5]]
)
@pytest.mark.parametrize("scale", [1, -3e30])
def test_flat_and_extreme_curves_stay_inside_the_chart(unit, values, scale):
    values = np.array(values) * (scale if unit == "number" else 1)
    series = [Series("some", np.arange(len(values)), values), Series("none", [1], [np.nan])]
    layout = lay_out(Chart(Axis("epoch", "whole"), Axis("loss", unit), series))
    (trace,) = layout.traces
    x, y = np.array([point.split(",") for point in trace.line.split()], float).T
    assert layout.left <= x.min() <= x.max() <= layout.right
    assert layout.top <= y.min() <= y.max() <= layout.bottom
    assert 2 <= len({label for _, label in layout.y_ticks}) == len(layout.y_ticks) <= 7


def test_a_chart_of_many_points_stays_small():
    x, y = np.random.default_rng(0).normal(size=(2, 200_000))
    series = [Series("dots", x, y, "dots"), Series("line", np.sort(x), np.sort(y))]
    section = Section("chart", "Chart", block=Chart(Axis("x"), Axis("y"), series, "square"))
    assert len(html.render("title", {}, [[section]])) < 200_000


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 13])
@pytest.mark.parametrize("space", [(64, 48), (3, 40, 40), (1100, 600)])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_faint_deep_image_shows_despite_a_hot_pixel(space, channels, dtype):
    ramp = np.linspace(1000, 1025, space[-1])[:, np.newaxis]
    sample = np.broadcast_to(ramp, (*space, channels)).astype(dtype)
    sample[(0,) * len(space)] = 60_000
    levels = np.asarray(thumbnail(sample).convert("L"))
    assert np.mean((levels > 30) & (levels < 225)) > 0.6


@pytest.mark.parametrize("shape", [(1, 1), (160_000, 1), (50, 3), (50, 64), (1, 1, 5), (2, 1, 9, 2)])
@pytest.mark.parametrize("value", [0, np.nan])
def test_any_sample_has_a_thumbnail(shape, value):
    assert 8 <= min(thumbnail(np.full(shape, value)).size) <= 700


@pytest.mark.parametrize("darkest", [20, 200])
def test_a_picture_keeps_its_brightness(darkest):
    sample = np.random.default_rng(0).integers(darkest, darkest + 30, (8, 8, 3), np.uint8)
    assert np.mean(thumbnail(sample)) == pytest.approx(sample.mean(), abs=1)


def test_templates_are_compiled_once_and_damaged_copies_are_mended(tmp_path, monkeypatch):
    def page():
        html._environment.cache_clear()
        return html.render("<title>", {"fact": "a & b"}, [[Section("one", "One", "None.")]])

    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path))
    first = page()
    for file in (tmp_path / "templates").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert page() == first
    monkeypatch.delattr("jinja2.Environment.compile")
    assert page() == first
