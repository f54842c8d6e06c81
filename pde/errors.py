"""How a solve fails."""

from collections.abc import Iterable
from difflib import get_close_matches


class SolveError(RuntimeError):
    """The equations could not be solved at these inputs."""


def unknown(what: str, name: str, known: Iterable[str]) -> ValueError:
    """The error for a misspelt name: the near match, then all the real ones."""
    names = list(known)
    near = get_close_matches(name.lower(), [*map(str.lower, names)], n=1)
    hint = next((f" Did you mean {n!r}?" for n in names if [n.lower()] == near), "")
    return ValueError(
        f"there is no {what} {name!r}.{hint} There are: {', '.join(names) or 'none'}."
    )
