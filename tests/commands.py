"""Running the command line in this process, and reading what it wrote."""

import csv
import json

from click.testing import CliRunner

from endosift.cli import main


def run(*arguments):
    return CliRunner().invoke(
        main, [str(argument) for argument in arguments], catch_exceptions=False
    )


def succeed(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def fail(*arguments, code=1):
    """The error message of a command that must fail."""
    result = run(*arguments)
    assert result.exit_code == code, result.output
    return result.stderr[result.stderr.index("Error: ") :]


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_json(path):
    return json.loads(path.read_bytes())


def absolute_rows(table):
    """A label table's rows, with paths that hold wherever a copy is saved."""
    return [row | {"path": str(table.parent / row["path"])} for row in read_rows(table)]


def contents(folder):
    """Every visible file below a folder, by relative path."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
