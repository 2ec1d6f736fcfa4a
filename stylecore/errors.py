"""The failures that stylecore explains in one line instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class StylecoreError(Exception):
    """A failure whose message names the cause and the remedy. Trying again will not help."""


class PassingError(StylecoreError):
    """A fault that may be gone at the next try, such as a download that broke off."""


class BadFileError(StylecoreError):
    """One file cannot be used. The message is the reason; whoever catches it names the file."""


class NothingToDoError(BadFileError):
    """A picture is fine, but lacks what was to be changed in it."""


def unknown(kind: str, name: str, known: Iterable[str]) -> StylecoreError:
    """The error for a name that is not among `known`, with the nearest one and the full list."""
    choices = sorted(known)
    if not choices:
        return StylecoreError(f"Unknown {kind} {name!r}: there are none yet.")
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return StylecoreError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
