"""Labels in JSON as a table: Hugging Face's `metadata.jsonl`, a list of records, or a label by file."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from striate.data.names import suffix
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.frames import spelled
from striate.data.sources.tables.table import Table
from striate.errors import StriateError

_MOST_BYTES = 1 << 28
_MOST_KEYS = 256


def read_records(path: Path) -> Table:
    records = _records(path)
    keys = list(dict.fromkeys(key for record in records for key in record))
    if len(keys) > _MOST_KEYS:
        raise StriateError(f"its records have more than {_MOST_KEYS} different keys; save it as CSV")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(keys)
    for record in records:
        writer.writerow("" if record.get(key) is None else spelled(record[key]) for key in keys)
    return DelimitedTable(path, sheet=text.getvalue())


def _records(path: Path) -> list[dict[str, Any]]:
    if path.stat().st_size > _MOST_BYTES:
        raise StriateError("it is larger than the limit of 256 MiB; save it as CSV")
    try:
        with path.open(encoding="utf-8-sig") as file:
            if suffix(path.name) == ".jsonl":
                found = [json.loads(line) for line in file if line.strip()]
            else:
                found = json.load(file)
    except (ValueError, RecursionError) as error:
        raise StriateError(f"not JSON, or damaged ({error})") from None
    if isinstance(found, dict):
        found = [
            {"file": name, **(facts if isinstance(facts, dict) else {"label": facts})}
            for name, facts in found.items()
        ]
    if not isinstance(found, list) or not found or not all(isinstance(each, dict) for each in found):
        raise StriateError('expected a record for each sample, or labels by file, as in {"1.png": "cat"}')
    return found
