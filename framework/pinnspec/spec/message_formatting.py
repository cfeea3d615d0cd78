"""Formatting of names and suggestions in error messages."""

import difflib
from collections.abc import Iterable

_MAX_QUOTE_LENGTH = 80
_MAX_LISTED_NAMES = 16


def quote_text(text: object) -> str:
    """Returns user text in backticks, on one line, truncated to `_MAX_QUOTE_LENGTH` characters."""
    line = "".join(character if character.isprintable() else "?" for character in " ".join(str(text).split()))
    return f"`{line}`" if len(line) <= _MAX_QUOTE_LENGTH else f"`{line[: _MAX_QUOTE_LENGTH - 3]}...`"


def format_list(names: Iterable[object], conjunction: str = "and") -> str:
    """Returns the quoted names separated by commas, with `conjunction` before the last."""
    quoted = [quote_text(name) for name in names]
    if len(quoted) > _MAX_LISTED_NAMES:
        quoted[_MAX_LISTED_NAMES - 1 :] = [f"{len(quoted) - _MAX_LISTED_NAMES + 1} more"]
    return f"{', '.join(quoted[:-1])} {conjunction} {quoted[-1]}" if len(quoted) > 1 else "".join(quoted)


def format_suggestion(name: object, valid_names: Iterable[str]) -> str:
    """Returns a sentence, with a leading space, that suggests the closest valid name; empty if none is close."""
    names_by_casefold = {valid_name.casefold(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(str(name)[:_MAX_QUOTE_LENGTH].casefold(), names_by_casefold, n=1)
    return f" Did you mean {quote_text(names_by_casefold[matches[0]])}?" if matches else ""


def format_choices(name: object, valid_names: Iterable[str]) -> str:
    """Returns a sentence, with a leading space, that suggests the closest valid name or else lists all of them."""
    options = list(valid_names)
    return format_suggestion(name, options) or (f" Use {format_list(options, 'or')}." if options else "")
