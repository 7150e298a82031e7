"""What tdcl raises and warns with."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A problem that the user can fix. The message names the cause, the place and the remedy."""


class CurriculumWarning(UserWarning):
    """The curriculum will run, but probably not as its user expects."""


def unknown(kind: str, name: str, valid: Iterable[str], place: str = "") -> UserError:
    """The error for a name that is not among `valid`."""
    names = list(valid)
    close = get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return UserError(f"{place}unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def excerpt(value: object, limit: int = 60) -> str:
    """A user's value, quoted and short enough for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listing(values: Iterable[object], limit: int = 12) -> str:
    items = list(values)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(excerpt(item) for item in items[:limit]) + more


def first_line(error: BaseException) -> str:
    """A library's reason, for use inside our own message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
