"""Options in messages, as the command's flags or as Python's keywords."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from .arguments import Options

_SWITCHES = {
    "header": "header=True",
    "no_header": "header=False",
    "no_quotes": "quotes=False",
    "day_first": "day_first=True",
    "month_first": "day_first=False",
    "relearn": "relearn=True",
    "scheduler": "executor",
}
_VALUES = "binary|multiclass|regression|skip|cp1252|(?<=resume ).+"
# Quoted text is the user's own, and is matched only to be left alone.
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_FLAG = re.compile(rf"{_QUOTED}|(?<![\w/.-])--([a-z][a-z-]*)(?: ({_VALUES}))?")
_KEYWORD = re.compile(rf"{_QUOTED}|\b(\w+)=(True|False|\.\.\.)")


def for_python(message: str) -> str:
    """`message` with each flag as a keyword: ``--on-error skip`` is ``on_error="skip"``."""

    def keyword(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("-", "_")
        if name in _SWITCHES:
            return _SWITCHES[name]
        if name not in Options.__annotations__:
            return found[0]
        return f'{name}="{found[2]}"' if found[2] else f"{name}=..."

    return _FLAG.sub(keyword, message)


def for_command(message: str) -> str:
    """The other way, for what the core says of an encoder's parameters."""
    flags = {keyword: name for name, keyword in _SWITCHES.items()}

    def flag(found: re.Match[str]) -> str:
        name = found[1] if found[2] == "..." else flags.get(found[0])
        return f"--{name.replace('_', '-')}" if name else found[0]

    return _KEYWORD.sub(flag, message)


@contextmanager
def python_errors() -> Iterator[None]:
    """Respell the flags in a refusal, and in what is said of a run that was stopped."""
    try:
        yield
    except BaseException as error:
        if type(error) is ValueError and len(error.args) == 1:
            error.args = (for_python(str(error)),)
        if notes := getattr(error, "__notes__", None):
            error.__notes__ = list(map(for_python, notes))
        raise
