"""Tables of numbers as people save them, and as gradfold writes them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from gradfold.pde.errors import unknown
from gradfold.surrogate.arrays import Array
from gradfold.surrogate.limits import MOST_SAMPLES, require_memory

MOST_BYTES = 2 * 2**30
SEPARATORS = ("\t", ";", "|", ",", " ")
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
# Fortran writes D for E, and drops the letter before a three-digit exponent.
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+))(?:[eEdD]([+-]?\d+)|(?<=\d{3})([+-]\d{3}))?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SUMMARY = re.compile(r"(grand |sub)?total|sum|mean|average", re.IGNORECASE)
# A row may also start with a spreadsheet's error, such as #DIV/0! or #N/A.
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|#*[,;\t])")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


@dataclass(frozen=True)
class Table:
    """Cells that are not numbers are NaN, and are errors only in a column that is asked for."""

    path: Path
    header: list[str] | None
    values: Array
    lines: Sequence[int]
    texts: dict[int, tuple[int, str]]  # for a column, its first cell of text: (row, text)

    @property
    def names(self) -> list[str]:
        return self.header or [str(i + 1) for i in range(self.values.shape[1])]

    def index(self, name: str) -> int:
        found = [i for i, known in enumerate(self.names) if known == name]
        found = found or [i for i, known in enumerate(self.names) if folded(known) == folded(name)]
        if len(found) > 1:
            raise ValueError(
                f"{self.path} has {len(found)} columns called {name!r}. Rename all but one."
            )
        if not found:
            raise ValueError(f"{self.path}: {unknown('column', name, self.names)}")
        return found[0]

    def numbers(self, columns: Sequence[int], may_miss: bool = False) -> Array:
        values = self.values[:, columns]
        faults = [(*self.texts[c], c) for c in columns if c in self.texts]
        for row, i in np.argwhere(np.isinf(values) if may_miss else ~np.isfinite(values))[:1]:
            faults.append((row, "infinity" if np.isinf(values[row, i]) else "", columns[i]))
        if faults:
            row, text, column = min(faults, key=lambda fault: (fault[0], fault[2], not fault[1]))
            raise ValueError(
                f"{self.path}, line {self.lines[row]} (data row {row + 1}), column "
                f"{self.names[column]!r}: got "
                f"{repr(text) if text else 'no value'}, expected a number. Correct it, or delete "
                "the row."
            )
        return values

    def matching(self, names: Sequence[str]) -> Array:
        """The columns with these names; without a header, all of them, in order."""
        if self.header:
            return self.numbers([self.index(name) for name in names])
        if len(self.names) != len(names):
            raise ValueError(
                f"{self.path} has {len(self.names)} columns and no header; expected {len(names)}, "
                f"or a header with: {', '.join(names)}."
            )
        return self.numbers(range(len(names)))


def read_table(path: Path, decimal: str | None = None) -> Table:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ValueError(
            f"{path} has {size / 2**30:.1f} GiB; the limit for a table is 2. Use .npz."
        )
    require_memory(size / 2, f"reading {path}", "Save it as .npz, or split it.")
    try:
        lines = path.read_text(encoding="utf-8-sig").replace("\N{MINUS SIGN}", "-").split("\n")
        return _parse(path, lines, decimal)
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(
            f"{path} is not a table of UTF-8 text ({error}). Save it as CSV UTF-8."
        ) from None


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _separator(sample: list[str]) -> str:
    """The one that most lines have; a comma may be decimal, so tabs and semicolons come first."""
    for separator in SEPARATORS[:3]:
        if 2 * sum(separator in line.strip() for line in sample) > len(sample):
            return separator
    by_comma, by_space = (sum(map(_count_numbers, _split(sample, s))) for s in ", ")
    spaced = sum(bool(re.search(r"\d +[-+.\d]", line)) and ", " not in line for line in sample)
    cells = sum(map(len, _split(sample, " ")))
    return (
        " " if by_space > by_comma or (2 * spaced > len(sample) and by_space > 0.5 * cells) else ","
    )


def _parse(path: Path, lines: list[str], decimal: str | None) -> Table:
    filled = [i for i, line in enumerate(lines) if line.strip(' \t,;|"\0\x1a\xa0')]
    body = [i for i in filled if not _COMMENT.match(lines[i])]
    if not body:
        raise ValueError(f"{path} is empty; expected a table of numbers.")
    if len(body) > MOST_SAMPLES + 100:
        raise ValueError(f"{path} has {len(body):,} rows; the limit is {MOST_SAMPLES:,}. Split it.")
    sample = [lines[i] for i in body[-200:]]
    numeric = [
        line
        for line in sample
        if re.search(r"\d", line) and not re.search(r"^\W*[a-z]{2,}", line, re.I)
    ]
    separator = _separator(numeric or sample)
    if separator == "," and decimal == ",":
        separator = ";"  # one column
    rows = [row for row in _split(sample, separator) if _count_numbers(row)]
    if not rows:
        raise ValueError(f"{path} has no rows of numbers.")
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    usual = max(1, int(np.median([_count_numbers(row) for row in rows])))

    top = {
        i: next(_split([lines[i].lstrip().removeprefix("#").lstrip(" ")], separator), [])
        for i in filled[:200]
    }
    counts = {i: _count_numbers(cells) for i, cells in top.items() if i in body[:200]}
    start = next(
        (
            i
            for i, count in counts.items()
            if 2 * count >= usual and (len(top[i]) == width or count == len(top[i]))
        ),
        body[0],
    )
    above = [
        i
        for i in top
        if i < start
        and (len(top[i]) == width or len(_trimmed(top[i])) == len(_trimmed(top[start])))
    ]
    # The line with the most names: a title has fewer, and a line of units repeats itself.
    header_line = max(
        above[:: 1 if separator != " " and width > 1 else -1],
        key=lambda i: (_is_named(top[i]), len({*_trimmed(top[i])} - {""})),
        default=None,
    )
    if header_line is not None:
        start = next(
            (i for i in counts if i > header_line and counts[i] and len(top[i]) > 1), start
        )
    elif before := [
        i
        for i in body
        if i < start and len(_trimmed(top[i])) >= max(2, width - 1) and separator != " "
    ]:
        raise ValueError(
            f"{path}, line {before[-1] + 1}: the header has {len(top[before[-1]])} names, and the "
            "rows "
            f"have {width} cells. Give each column one name."
        )
    header = (
        None if header_line is None else [_unguarded(cell.strip()) for cell in top[header_line]]
    )
    header = header and (header + [""] * width)[:width]
    data = [i for i in body if i >= start]
    cells = _Cells(path, decimal, separator)
    parts = [cells.convert(lines, data[k : k + 4096], width, k) for k in range(0, len(data), 4096)]
    cells.check_marks()
    return Table(path, header, np.vstack(parts), [i + 1 for i in data], cells.texts)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)]


def _is_named(cells: list[str]) -> bool:
    """Units are bracketed, and rules are dashes."""
    return any(re.match(r"\s*[^\W\d]", cell) for cell in cells)


class _Cells:
    """Converts rows, and remembers which decimal marks they used."""

    def __init__(self, path: Path, decimal: str | None, separator: str) -> None:
        self._path, self._decimal, self._separator = path, decimal, separator
        self.texts: dict[int, tuple[int, str]] = {}
        self._first: dict[str, tuple[int, str]] = {}  # by mark: a line and a cell that has it
        self._surely_decimal: set[str] = set()

    def convert(self, lines: list[str], numbers: list[int], width: int, offset: int) -> Array:
        rows = list(_split((lines[i] for i in numbers), self._separator))
        for line, row in zip(numbers, rows, strict=False):
            if len(row) != width and (len(row) < width or len(_trimmed(row)) > width):
                raise ValueError(
                    f"{self._path}, line {line + 1}: got {len(row)} cells, expected {width} as in "
                    "the "
                    f"other rows. Correct or delete that line: {lines[line][:60]!r}."
                )
            del row[width:]
        result = np.empty((len(rows), width))
        for column, cells in enumerate(zip(*rows, strict=True)):
            try:
                result[:, column] = np.array(cells, dtype=float)
                marked = next(
                    ((n, c) for n, c in zip(numbers, cells, strict=False) if "." in c), None
                )
                if marked:
                    self._first.setdefault(".", marked)
            except ValueError:
                for i, cell in enumerate(cells):
                    result[i, column] = self._number(cell.strip(), numbers[i], offset + i, column)
        return result

    def _number(self, cell: str, line: int, row: int, column: int) -> float:
        if match := _NUMBER.fullmatch(cell):
            for mark in ".,":
                if mark in cell:
                    self._first.setdefault(mark, (line, cell))
                    if not _THOUSANDS.fullmatch(cell):
                        self._surely_decimal.add(mark)
            return float(f"{match[1].replace(',', '.')}e{match[2] or match[3] or 0}")
        if _SUMMARY.fullmatch(cell.rstrip(":")):
            raise ValueError(
                f"{self._path}, line {line + 1}: {cell!r} marks a summary, not a sample. Delete "
                "that row."
            )
        if cell.casefold() not in MISSING:
            self.texts.setdefault(column, (row, cell))
        return np.nan

    def check_marks(self) -> None:
        """1,234 could be a decimal or a thousand. It is read only where the file settles which."""
        expected = self._decimal or (
            ","
            if "," in self._surely_decimal or (self._separator == ";" and "," in self._first)
            else "."
        )
        if stray := self._first.get("," if expected == "." else "."):
            raise ValueError(
                f"{self._path}, line {stray[0] + 1}: {stray[1]!r} could hold a decimal mark or a "
                "thousands "
                "separator. Save the numbers with one decimal mark and no grouping, or declare "
                "the "
                'mark with decimal = "," (--decimal).'
            )


def _unguarded(name: str) -> str:
    return name[1:] if name.startswith("'") and name[1:].startswith(_FORMULA) else name


def write_table(file: IO[bytes], header: Sequence[str], values: Array) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe, which we read past."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(
        "'" * name.startswith(_FORMULA) + name for name in header
    )
    file.write(text.getvalue().encode())
    for start in range(0, len(values), 4096):
        rows = values[start : start + 4096].tolist()
        file.write("".join(",".join(map(repr, row)) + "\n" for row in rows).encode())
