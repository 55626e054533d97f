"""What `ipu inspect` shows of stage records."""

from typing import Any

from ipu import console
from ipu_target.files import PathLike
from ipu_target.records import differences, read_record, to_json

LISTED_DIFFERENCES = 200


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(_text(item) for item in value.values() if item)
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, str) and "\n" in value:
        return f"{len(value.splitlines())} lines; --json shows them"
    return "-" if value is None else str(value)


def show_record(path: PathLike, as_json: bool) -> None:
    facts = to_json(read_record(path))
    if as_json:
        return console.print_json(facts)
    tables = {
        name: rows for name, rows in facts.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    fields = []
    for name, value in facts.items():
        if isinstance(value, dict):
            fields += value.items()
        elif name not in tables and "_of_" not in name:  # The tables say all that their look-up maps do.
            fields.append((name, value))
    console.print_fields([(name.replace("_", " "), _text(value)) for name, value in fields])
    for name, rows in tables.items():
        print()
        header = [name, *(key.replace("_", " ") for key in rows[0])]
        console.print_table(header, ([index, *map(_text, row.values())] for index, row in enumerate(rows)))


def compare_records(first: PathLike, second: PathLike, as_json: bool) -> bool:
    """Prints how two records differ, and says whether they are equal."""
    found = differences(read_record(first), read_record(second))
    if as_json:
        console.print_json({"equal": not found, "differences": [difference._asdict() for difference in found]})
        return not found
    for field, before, after in found[:LISTED_DIFFERENCES]:
        print(console.printable(f"{field}: {_text(before)} -> {_text(after)}"))
    more = "; --json lists them all" * (len(found) > LISTED_DIFFERENCES)
    print(f"{len(found):,} fields differ{more}" if found else "the records are equal")
    return not found
