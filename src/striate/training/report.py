"""The report: one HTML file that needs nothing else and runs no script."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path

import numpy as np

from striate.graph import Array
from striate.training import charts
from striate.training.corpus import Corpus, Part
from striate.training.metrics import Scores, percent
from striate.training.monitor import duration, printable
from striate.training.options import Record

_PICTURES = 16
_LISTED = 200
_LARGEST_MATRIX = 30  # classes; past that, a list of the commonest confusions says more
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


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
    scores, title = findings.scores, _text(findings.title)
    cautions = "".join(f"<li>{_text(caution)}</li>" for caution in findings.cautions)
    per_class = _table(["class", "precision", "recall", "F1", "samples"], scores.rows())
    rows = [
        _headline(scores, findings.split),
        _section("cautions", "Take care", "", f"<ul>{cautions}</ul>") if cautions else "",
        _curves(findings.history),
        _section(
            "classes",
            "Each class",
            "Precision: how often this answer is right. Recall: how much of the class is found.",
            per_class,
        )
        + _confusion(scores),
        _mistakes(findings),
        _samples(findings.corpus.parts["train"], scores.classes),
        _data_faults(findings.corpus),
    ]
    seconds = sum(record["seconds"] for record in findings.history)
    facts = findings.facts | {"recipe": f"{findings.facts['recipe']}; {duration(seconds)} of training"}
    lines = "<br>".join(f"{name.capitalize()}: {_text(fact)}" for name, fact in facts.items())
    body = "\n".join(f'<div class="row">{row}</div>' for row in rows if row)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{title}: Striate report</title>
<style>{files("striate.training").joinpath("report.css").read_text()}</style>
</head>
<body>
<h1>{title}</h1>
<p>{lines}</p>
{body}
</body>
</html>
"""


def _text(value: object) -> str:
    return escape(printable(value))


def _file_name(name: str) -> str:
    """A path from the top of the user's disk is cut to its last two parts."""
    path = Path(name)
    return "/".join(path.parts[1:][-2:]) if path.is_absolute() else name


def _section(identifier: str, heading: str, lead: str, body: str) -> str:
    return f'<section id="{identifier}"><h2>{heading}</h2>{lead and f"<p>{lead}</p>"}{body}</section>'


def _table(headings: Sequence[str], rows: Sequence[Iterable[object]], *, words: bool = False) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows[:_LISTED])
    rest = f"<p>and {len(rows) - _LISTED:,} more</p>" if len(rows) > _LISTED else ""
    return f'<table class="{"words" if words else "numbers"}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{rest}'


def _headline(scores: Scores, split: str) -> str:
    low, high = map(percent, scores.interval)
    cards = [
        ("accuracy", f"Accuracy on {scores.samples:,} {split} samples", scores.accuracy, f"95% confidence interval: {low} to {high}"),
        ("baseline", "Baseline", scores.baseline, "Always naming the commonest class"),
        ("balanced", "Balanced accuracy", scores.balanced_accuracy, "Every class counts the same"),
    ]  # fmt: skip
    return "".join(
        _section(name, heading, "", f'<div class="figure">{percent(share)}</div><p>{remark}</p>')
        for name, heading, share, remark in cards
    )


def _curves(history: list[Record]) -> str:
    """A refit has no validation to compare with, so it is left out."""
    records = [record for record in history if not record["stage"].endswith("refit")]
    legend = '<b class="training">training</b>'
    if "validation_loss" in records[0]:
        legend += ' and <b class="validation">validation</b>'
    sections = []
    for measure, remark in ("accuracy", ""), ("loss", "; the training loss includes smoothing and weights"):
        series = {
            "training": [record[measure] for record in records],
            "validation": [record.get(f"validation_{measure}") for record in records],
        }
        chart = charts.curves(series, share=measure == "accuracy")
        sections.append(_section(f"{measure}-curves", measure.capitalize(), legend + remark, chart))
    return "".join(sections)


def _confusion(scores: Scores) -> str:
    names, counts = scores.classes, scores.confusion
    if len(names) > _LARGEST_MATRIX:
        pairs = sorted(
            (pair for pair in map(tuple, np.argwhere(counts)) if pair[0] != pair[1]),
            key=lambda pair: -counts[pair],
        )
        rows = [(names[true], names[predicted], counts[true, predicted]) for true, predicted in pairs]
        return _section(
            "confusion", "Commonest confusions", "", _table(["class", "taken for", "samples"], rows)
        )
    headings = [f'<th><span title="{_text(name)}">{_text(name)}</span></th>' for name in names]
    lines = []
    for true, row in enumerate(counts.tolist()):
        cells = [
            f'<td class="{"right" if predicted == true else "wrong"}" '
            f'style="--share:{60 * (count / (sum(row) or 1)) ** 0.5:.0f}%">{count or ""}</td>'
            for predicted, count in enumerate(row)
        ]
        lines.append(f"<tr>{headings[true]}{''.join(cells)}</tr>")
    table = f'<table class="matrix"><thead><tr><th></th>{"".join(headings)}</tr></thead><tbody>{"".join(lines)}</tbody></table>'
    return _section(
        "confusion", "Confusion matrix", "Rows are the true class, and columns the prediction.", table
    )


def _figure(part: Part, row: int, caption: str) -> str:
    name = _text(_file_name(part.loaded.name(row)))
    return f"<figure>{charts.thumbnail(part.samples[row])}<figcaption>{caption}<small>{name}</small></figcaption></figure>"


def _gallery(part: Part, figures: list[str]) -> str:
    return f'<div class="gallery rank-{part.samples.ndim - 2}">{"".join(figures)}</div>'


def _mistakes(findings: Findings) -> str:
    part, logs, names = (
        findings.corpus.parts[findings.split],
        findings.log_probabilities,
        findings.scores.classes,
    )
    truth, predicted = part.truth, logs.argmax(-1)
    wrong = np.flatnonzero(predicted != truth)
    figures = [
        _figure(
            part,
            part.rows[at],
            f'<b>{_text(names[truth[at]])}</b>, taken for <span class="validation">{_text(names[predicted[at]])}</span>'
            f" ({np.exp(logs[at].max()):.0%})",
        )
        for at in wrong[np.argsort(logs[wrong, truth[wrong]], kind="stable")[:_PICTURES]]
    ]
    lead = (
        "The true class seemed least likely for these. Some may be mislabelled."
        if figures
        else "There were none."
    )
    return _section("mistakes", "Worst mistakes", lead, _gallery(part, figures))


def _samples(part: Part, names: Sequence[object]) -> str:
    truth = part.truth
    by_class = [part.rows[truth == label][:_PICTURES] for label in np.unique(truth)[:_PICTURES]]
    in_turn = [rows[turn] for turn in range(_PICTURES) for rows in by_class if turn < len(rows)][:_PICTURES]
    figures = [_figure(part, row, f"<b>{_text(names[part.labels[row]])}</b>") for row in in_turn]
    lead = "Training samples after resizing. If you cannot tell the classes apart here, try a larger size."
    return _section("samples", "What the network sees", lead, _gallery(part, figures))


def _data_faults(corpus: Corpus) -> str:
    skipped = [(_file_name(sample.name), sample.reason) for sample in corpus.skipped]
    twins = [
        (_file_name(name), split, _file_name(other), there) for split, name, there, other in corpus.duplicates
    ]
    listings = [
        ("skipped", "Skipped samples", ["sample", "why"], skipped),
        ("duplicates", "Duplicates across splits", ["sample", "split", "same as", "split"], twins),
    ]
    return "".join(
        _section(name, heading, "" if rows else "None.", _table(columns, rows, words=True) if rows else "")  # type: ignore[arg-type]
        for name, heading, columns, rows in listings
    )
