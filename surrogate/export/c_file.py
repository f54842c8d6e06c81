"""Writes a surrogate as one C99 file."""

import re
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ..model import Surrogate
from ..storage import PathLike, write_text
from ..trust.ranges import Range
from .c_steps import CRecorder, Statements

LINES_A_PART, NUMBERS_A_LINE = 30, 8
MOST_ON_STACK = 8192  # doubles; a larger workspace is allocated at each call
# Keywords of C and C++, and names that the two headers or a linker give a meaning.
_TAKEN = re.compile(
    r"""_.*|auto|bool|break|case|char|const|continue|default|do|double|else|enum|extern|false|float|for|goto|if
    |inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|true|typedef|union
    |and|bitand|bitor|catch|class|compl|concept|delete|explicit|export|friend|mutable|namespace|new|not
    |operator|or|private|protected|public|requires|std|template|this|throw|try|typeid|typename|using|virtual|xor
    |unsigned|void|volatile|while|asm|linux|unix|main|[A-Z_]*(EACH|PRODUCT|FACTOR|SOLVE)|NAN|NULL|INFINITY|HUGE_VAL
    |(a?(cos|sin|tan)h?|atan2|cbrt|ceil|copysign|erfc?|exp(2|10|m1)?|fabs|fdim|floor|fma|fmax|fmin|fmod|frexp|[lt]?gamma
    |hypot|[jy][01n]|ldexp|log(2|10|1p|b)?|modf|nan|pow|remainder|l*rint|l*round|sqrt|trunc|finite|drem|scalbn?)[fl]?
    |is(finite|inf|nan|normal)|signbit|abort|l*abs|l*div|ato[fil]|bsearch|[cm]alloc|realloc|free|exit|getenv
    |qsort|s?rand(om)?|system|index|select|read|write|open|close|time|signal|printf""",
    re.VERBOSE,
)


class Variable(NamedTuple):
    """An input with its range and its median, or an output with its expected error."""

    name: str
    unit: str
    low: float = 0.0
    high: float = 0.0
    median: float = 0.0
    error: float = 0.0


def variables_of(model: Surrogate) -> dict[str, list[Variable]]:
    """The `inputs` and the `outputs`. An input's range is that in which `predict` answers."""
    ranges, unit = Range.answered(model.inputs, model.span).accepted.T, model.labels.unit
    medians = model.law.quantile(np.array([0.5]))
    inputs = zip(model.input_names, ranges.tolist(), medians.tolist(), strict=True)
    outputs = zip(model.output_names, model.expected_rmse.tolist(), strict=True)
    return {
        "inputs": [Variable(name, unit(name), low, high, mid) for name, (low, high), mid in inputs],
        "outputs": [Variable(name, unit(name), error=error) for name, error in outputs],
    }


def identifier_of(path: PathLike) -> str:
    """The file's name as one for a C function: other characters become underscores."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", Path(path).stem)
    if name[:1].isdigit() or _TAKEN.fullmatch(name):
        raise ValueError(
            f"the file's name also names its C function, and C does not allow {name!r}. Choose "
            f"another, such as model_{name.strip('_')}{Path(path).suffix}."
        )
    return name


def _c_string(text: str) -> str:
    """Octal escapes keep quotes, comments and trigraphs in a name from meaning anything."""
    letters = (
        chr(b) if re.fullmatch(rb"[\w .@()-]", bytes([b])) else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(letters)}"'


def _c_number(number: float) -> str:
    return repr(number).replace("inf", "HUGE_VAL").replace("nan", "NAN")


def _rows(arrays: list[Any]) -> Iterator[str]:
    numbers = (number for array in arrays for number in array.tolist())
    return (
        ", ".join(map(_c_number, row)) for row in batched(numbers, NUMBERS_A_LINE, strict=False)
    )


def rendered(template: str, **values: Any) -> str:
    """One of the templates beside this file. In XML, users' text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=".xml" in template,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"c_string": _c_string, "c_number": _c_number}
    return environment.get_template(template).render(**values)


def c_source(model: Surrogate, name: str) -> str:
    """The steps that give the values come first, so that a call with no Jacobian can stop there."""
    recorder = CRecorder()
    y, jac = recorder.record(model)
    for_values = recorder.needed_for(y)
    done = {value.number for value in for_values}
    for_slopes = [value for value in recorder.needed_for(jac) if value.number not in done]
    statements = Statements(for_values + for_slopes, [y, jac])

    def parts_for(values: list[Any], result: Any, array: str) -> list[tuple[str, ...]]:
        start = len(statements.lines)
        for value in values:
            statements.add(value)
        statements.hand_over(result, array)
        return [*batched(statements.lines[start:], LINES_A_PART, strict=False)]

    first, size_for_values = parts_for(for_values, y, "y"), statements.size
    parts = first + parts_for(for_slopes, jac, "jac")
    return rendered(
        "model.c.jinja",
        name=name,
        **variables_of(model),
        calls={call for line in statements.lines for call in re.findall(r"([A-Z]+)\(", line)},
        constants=_rows(statements.constants),
        integers=_rows(statements.integers),
        parts=parts,
        parts_for_values=len(first),
        size=max(statements.size, 1),
        size_for_values=max(size_for_values, 1),
        on_stack=statements.size <= MOST_ON_STACK,
    )


def to_c(model: Surrogate, path: PathLike) -> None:
    """NAME.c defines `void NAME(const double *x, double *y, double *jac)`, and needs only libm.

    `jac` is filled row by row, or may be NULL. Arrays such as `NAME_input_names`, `NAME_low` and
    `NAME_high` describe the inputs and the outputs.
    """
    write_text(path, c_source(model, identifier_of(path)))
