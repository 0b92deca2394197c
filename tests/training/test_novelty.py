import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from command_line import striate
from safetensors.numpy import load_file
from toy_data import NAMES, SHAPE, bars, small_net, write_splits

import striate as st
from striate import nn
from striate.embeddings import embedder
from striate.tasks.metrics.thresholds import threshold_of
from striate.tasks.novelty import Embedded, Novelty, directions_of


def crosses(count=60):
    """Both bars at once, which no class has."""
    upright, level = (bars(seed=seed, labels=np.full(count, label))[0] for seed, label in ((5, 0), (6, 1)))
    return np.maximum(upright, level)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("novelty")
    st.Classifier(small_net(), epochs=20, out=root / "run").fit(write_splits(root / "data"))
    return root / "run"


@pytest.mark.parametrize("validation", [None, 0.25], ids=["no hold-out", "hold-out"])
def test_most_new_samples_pass_and_another_kind_does_not(validation):
    model = st.Classifier(small_net(), epochs=20, validation=validation, refit=False).fit(*bars(288))
    assert 0.9 <= model.familiar(bars(900, seed=2)[0]).mean() <= 0.99
    assert model.familiar(crosses()).mean() < 0.2


def test_new_samples_pass_although_training_has_pulled_its_own_together():
    random, classes = np.random.default_rng(0), np.arange(600) % 4
    centres = 4 * np.eye(4, 64) + 1
    learned, new = (random.normal(0, 0.2, (600, 64)) for _ in range(2))
    learned[:, :4] *= 0.1
    new[:, :4] *= 2
    learned, new = (directions_of((x + centres[classes]).astype(np.float32)) for x in (learned, new))
    record = Novelty.around(Embedded(learned[:400], classes[:400], are_learned=True))
    assert (record.with_threshold(record(learned[400:]), are_learned=True)(new) <= 1).mean() > 0.9


def test_the_cut_keeps_its_promise_with_few_samples():
    scores = np.random.default_rng(0).random((4000, 30))
    assert np.mean([threshold_of(row) for row in scores]) == pytest.approx(0.95, abs=0.003)


def test_the_command_agrees(run):
    folder, model = run.parent / "data" / "test", st.load(run)
    rows = list(csv.DictReader(striate("predict", run, folder).out.splitlines()))
    records = list(map(json.loads, striate("predict", run, folder, "--json").out.splitlines()))
    for table in rows, records:
        assert [float(row["novelty"]) for row in table] == pytest.approx(model.novelty(folder), abs=1e-5)
    assert [row["familiar"] for row in records] == model.familiar(folder).tolist()
    assert [row["familiar"] == "true" for row in rows] == model.familiar(folder).tolist()


def test_embed_gives_a_row_for_each_input(run):
    folder, expected = run.parent / "data" / "test", st.load(run).embed(run.parent / "data" / "test")
    heading, *rows = csv.reader(striate("embed", run, folder).out.splitlines())
    assert heading == ["input", *(f"embedding_{position}" for position in range(8))]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), expected, rtol=1e-6)
    result = striate("embed", run, rows[0][0], "missing.png", "--json")
    first, missing = map(json.loads, result.out.splitlines())
    assert first["embedding"] == pytest.approx(expected[0], rel=1e-4)
    assert (result.status, missing["embedding"]) == (1, None)


def test_a_model_of_format_1_says_that_it_cannot_tell(run):
    old = Path(__file__).parents[1] / "trust" / "format-1" / "model.safetensors"
    picture = next((run.parent / "data").rglob("*.png"))
    record = striate("predict", old, picture, "--json").json
    assert (record["novelty"], record["familiar"]) == (None, None)
    assert striate("predict", old, picture).out.startswith("input,label,probability\n")


def test_the_export_agrees(run, tmp_path):
    assert striate("export", run, "--out", tmp_path / "model.onnx").status == 0
    samples, model = np.concatenate([bars(30, seed=3)[0], crosses(10), crosses(1) * 0]), st.load(run)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    probabilities, novelty, familiar = session.run(
        ["probabilities", "novelty", "familiar"], {"samples": samples}
    )
    np.testing.assert_allclose(probabilities, model.predict_proba(samples), atol=1e-4)
    np.testing.assert_allclose(novelty, model.novelty(samples), rtol=1e-3)
    assert familiar.tolist() == model.familiar(samples).tolist()
    assert 0 < familiar.sum() < len(samples)


def test_the_report_shows_the_strangest(run):
    assert "of 30 test samples. These are the strangest" in (run / "report.html").read_text()


def test_no_sample_can_be_read_from_the_file(tmp_path):
    """Not even where a class is one sample, or copies of one."""
    images, labels = bars(48)
    lone, repeated = crosses(5), np.full((4, *SHAPE), 200, np.uint8)
    samples, labels = np.concatenate([images, lone, repeated]), np.r_[labels, 3:8, [8] * 4]
    model = st.Classifier(nn.Sequential(nn.Flatten(), nn.Dense(9)), epochs=1).fit(samples, labels)
    model.save(tmp_path / "model")
    stored = load_file(tmp_path / "model")
    axes, centres = stored["extra/task/axes"], stored["extra/task/centres"]
    own = directions_of(model.embed(samples))
    own -= own @ axes @ axes.T
    assert len(centres) == 3 + 2
    assert np.linalg.norm(own[:, None] - centres, axis=-1).min() > 0.05


def test_three_samples_leave_no_record():
    model = st.Classifier(nn.Sequential(nn.Flatten(), nn.Dense(3)), epochs=1).fit(bars(3)[0], NAMES)
    with pytest.raises(st.StriateError, match="no record of what is familiar"):
        model.novelty(crosses())


def test_the_record_grows_with_the_classes_alone():
    random = np.random.default_rng(0)
    classes = np.arange(6000) % 2000
    record = Novelty.around(Embedded(directions_of(random.random((6000, 3000), np.float32)), classes))
    assert (record.centres.shape, record.axes.shape) == ((2000, 1000), (1000, 64))


@pytest.mark.parametrize(
    "damage",
    [
        {"threshold": np.zeros((), "f")},
        {"centres": np.ones((3, 7), "f")},
        {"axes": np.full((8, 1), np.nan, "f")},
    ],
)
def test_a_damaged_record_is_refused(run, tmp_path, damage):
    model, metadata, extras = st.Model.load_with_extras(run / "model.safetensors")
    extras |= {f"task/{name}": array for name, array in damage.items()}
    model.save(tmp_path / "model", metadata=metadata, extras=extras)
    with pytest.raises(st.StriateError, match="what is familiar does not fit"):
        st.load(tmp_path / "model")


class ByHand(nn.Layer):
    def forward(self, x):
        return x.mean((1, 2)) @ self.parameter("weight", (x.shape[-1], 3))


@pytest.mark.parametrize(
    "head",
    [
        [nn.GlobalAvgPool(), nn.Dense(3)],
        [nn.Conv(3, 1), nn.GlobalAvgPool()],
        [nn.Dense(3), nn.GlobalAvgPool()],
        [ByHand()],
    ],
)
def test_an_embedding_is_what_the_last_linear_layer_takes(head):
    model = st.Model(nn.Sequential(nn.Conv(5, 3), nn.ReLU(), *head), SHAPE)
    x = bars(4)[0] / np.float32(255)
    np.testing.assert_allclose(embedder(model)(x), model.until("net[1]")(x).mean((1, 2)), atol=1e-5)


def test_where_the_output_is_a_map_it_is_the_deepest_map():
    down = nn.Conv(4, 3, padding=1), nn.MaxPool(2), nn.Conv(7, 3, padding=1), nn.ReLU()
    model = st.Model(nn.Sequential(*down, nn.Conv(4, 1), lambda x: st.upsample(x, 2), nn.Conv(2, 1)), SHAPE)
    assert embedder(model).output_shape == (7,)
