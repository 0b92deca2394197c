"""The report: one HTML file that needs nothing else and runs no script."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from striate.graph import Array
from striate.report import old_charts as charts
from striate.report.markup import Markup, tag
from striate.text import duration, percent
from striate.training.metrics import Scores
from striate.training.options import Record
from striate.training.splits import Corpus, Part

_PICTURES = 16
_LISTED = 200
_LARGEST_MATRIX = 30  # classes; past that, a list of the commonest confusions says more
_HEAD = Markup("""<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">""")


@dataclass(frozen=True, eq=False)
class Findings:
    title: str
    facts: dict[str, str]
    cautions: list[str]
    history: list[Record]
    corpus: Corpus
    split: str
    scores: Scores
    log_probabilities: Array  # of the samples in that split


def render(findings: Findings) -> str:
    scores, cautions = findings.scores, [tag("li", caution) for caution in findings.cautions]
    rows = [
        _headline(scores, findings.split),
        _section("cautions", "Take care", None, tag("ul", cautions)) if cautions else None,
        _curves(findings.history),
        [_each_class(scores), _confusion(scores)],
        _mistakes(findings),
        _samples(findings.corpus.parts["train"], scores.classes),
        _data_faults(findings.corpus),
    ]
    seconds = sum(record["seconds"] for record in findings.history)
    facts = findings.facts | {"time in epochs": duration(seconds)}
    style = Markup(files("striate.report").joinpath("templates/page.css").read_text())
    head = tag("head", _HEAD, tag("title", f"{findings.title}: Striate report"), tag("style", style))
    body = tag(
        "body",
        tag("h1", findings.title),
        tag("dl", (tag("div", tag("dt", name), tag("dd", fact)) for name, fact in facts.items())),
        (tag("div", row, class_="row") for row in rows if row),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _file_name(name: str) -> str:
    """A path from the top of the user's disk is cut to its last two parts."""
    path = Path(name)
    return "/".join(path.parts[1:][-2:]) if path.is_absolute() else name


def _section(identifier: str, heading: str, lead: object, *body: object) -> Markup:
    return tag("section", tag("h2", heading), tag("p", lead) if lead else "", body, id=identifier)


def _table(headings: Sequence[str], rows: Sequence[Iterable[object]], kind: str = "numbers") -> list[Markup]:
    head = tag("thead", tag("tr", (tag("th", heading) for heading in headings)))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows[:_LISTED]))
    rest = [tag("p", f"and {len(rows) - _LISTED:,} more")] if len(rows) > _LISTED else []
    return [tag("table", head, body, class_=kind), *rest]


def _headline(scores: Scores, split: str) -> Iterator[Markup]:
    def card(identifier: str, heading: str, share: float, remark: str) -> Markup:
        return _section(
            identifier, heading, None, tag("div", percent(share), class_="figure"), tag("p", remark)
        )

    interval = "{} to {}, with 95% confidence".format(*map(percent, scores.interval))
    yield card("accuracy", f"Accuracy on {scores.samples:,} {split} samples", scores.accuracy, interval)
    yield card("baseline", "Baseline", scores.baseline, "Always naming the commonest class")
    yield card("balanced", "Balanced accuracy", scores.balanced_accuracy, "Every class counts the same")


def _curves(history: list[Record]) -> Iterator[Markup]:
    """A refit has no validation to compare with, so it is left out."""
    records = [record for record in history if not record["stage"].endswith("refit")]
    legend = [tag("b", "training", class_="training")]
    if "validation_loss" in records[0]:
        legend += [Markup(" and "), tag("b", "validation", class_="validation")]
    for measure, remark in ("accuracy", ""), ("loss", "; label smoothing raises the training loss"):
        series = {
            "training": [record[measure] for record in records],
            "validation": [record.get(f"validation_{measure}") for record in records],
        }
        chart = charts.curves(series, share=measure == "accuracy")
        yield _section(f"{measure}-curves", measure.capitalize(), [legend, remark], chart)


def _each_class(scores: Scores) -> Markup:
    lead = "Precision is how often an answer is right; recall, how much of a class is found."
    table = _table(["class", "precision", "recall", "F1", "samples"], scores.rows())
    return _section("classes", "Each class", lead, table)


def _confusion(scores: Scores) -> Markup:
    names, counts = scores.classes, scores.confusion
    if len(names) > _LARGEST_MATRIX:
        pairs = [(names[i], names[j], counts[i, j]) for i, j in np.argwhere(counts).tolist() if i != j]
        table = _table(["class", "taken for", "samples"], sorted(pairs, key=lambda pair: -pair[2]))
        return _section("confusion", "Commonest confusions", None, table)

    def cell(true: int, predicted: int) -> Markup:
        count = counts[true, predicted]
        shade = 60 * (count / (counts[true].sum() or 1)) ** 0.5  # the root keeps rare confusions visible
        kind = "right" if predicted == true else "wrong"
        return tag("td", count or "", class_=kind, style=f"--share: {shade:.0f}%")

    headings, places = [tag("th", tag("span", name, title=name)) for name in names], range(len(names))
    lines = (tag("tr", headings[true], (cell(true, predicted) for predicted in places)) for true in places)
    matrix = tag("table", tag("thead", tag("tr", tag("th"), headings)), tag("tbody", lines), class_="matrix")
    return _section(
        "confusion", "Confusion matrix", "Rows are the true class; columns, the prediction.", matrix
    )


def _gallery(part: Part, captions: dict[int, object]) -> Markup:
    """The samples in these rows, each over its caption and its name."""
    figures = []
    for row, caption in captions.items():
        name = _file_name(part.loaded.name(row))
        pieces = [
            [piece, Markup("<wbr>")] for piece in re.split("(?<=/)", name)
        ]  # long paths break at a slash
        source = tag("small", f"sample {name}" if part.loaded.names is None else pieces)
        figures.append(tag("figure", charts.thumbnail(part.samples[row]), tag("figcaption", caption, source)))
    return tag("div", figures, class_=f"gallery rank-{part.samples.ndim - 2}")


def _mistakes(findings: Findings) -> Markup:
    part, names = findings.corpus.parts[findings.split], findings.scores.classes
    logs, truth = findings.log_probabilities, part.truth
    wrong = np.flatnonzero(logs.argmax(-1) != truth)
    captions: dict[int, object] = {}
    for place in wrong[np.argsort(logs[wrong, truth[wrong]], kind="stable")[:_PICTURES]]:
        answer = tag("span", names[logs[place].argmax()], class_="validation")
        confidence = f" ({np.exp(logs[place].max()):.0%})"
        captions[part.rows[place]] = [tag("b", names[truth[place]]), ", taken for ", answer, confidence]
    lead = "The true class seemed least likely for these. Some may be mislabelled."
    return _section("mistakes", "Worst mistakes", lead if captions else "None.", _gallery(part, captions))


def _samples(part: Part, names: Sequence[object]) -> Markup:
    truth = part.truth
    by_class = [part.rows[truth == label][:_PICTURES] for label in np.unique(truth)[:_PICTURES]]
    in_turn = [rows[turn] for turn in range(_PICTURES) for rows in by_class if turn < len(rows)]
    gallery = _gallery(part, {row: tag("b", names[part.labels[row]]) for row in in_turn[:_PICTURES]})
    lead = "Training samples after resizing. If you cannot tell the classes apart here, try a larger size."
    return _section("samples", "What the network sees", lead, gallery)


def _data_faults(corpus: Corpus) -> Iterator[Markup]:
    def listing(identifier: str, heading: str, columns: list[str], rows: Sequence[Iterable[str]]) -> Markup:
        body = _table(columns, rows, "words") if rows else tag("p", "None.")
        return _section(identifier, heading, None, body)

    skipped = [(_file_name(sample.name), sample.reason) for sample in corpus.skipped]
    twins = [(_file_name(a), here, _file_name(b), there) for here, a, there, b in corpus.duplicates]
    yield listing("skipped", "Skipped samples", ["sample", "why"], skipped)
    yield listing("duplicates", "Duplicates across splits", ["sample", "split", "same as", "split"], twins)
