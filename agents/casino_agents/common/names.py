"""The syntax that the names of agents and networks share, as in `my.py:Net:layers=3,bias=false`.

Nothing here reads the disk. Text between quotes has no special characters.
"""

import ast
import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from casino_env import CasinoError
from casino_env.errors import unknown

MAX_NAME_LENGTH = 10_000

_OPTION_KEY = re.compile(r"[:,]\s*([A-Za-z_]\w*)\s*=")
# A quote counts only where a word begins, so that the apostrophe in bob's/run is plain text.
_QUOTED = re.compile(r"""(?<![^\s+=\[({,:])(?:'(?:[^']|'')*+'|"(?:[^"]|"")*+")""")
_NEEDS_QUOTES = re.compile(r"""[+@]|:\s*[A-Za-z_]\w*\s*=|^\s|\s$|(?<![^\s=\[({,:])['"]""")
_PLAIN_WORD = re.compile(r"[\w./:~-]+")


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """Return a name without its options, and those options as Python values."""
    keys = list(_OPTION_KEY.finditer(mask_quoted(name)))
    while keys and not keys[0][0].startswith(":"):  # a comma in a path begins no option
        del keys[0]
    starts = [key.start() for key in keys] + [len(name)]
    options = {
        key[1]: value_of(name[key.end() : end]) for key, end in zip(keys, starts[1:], strict=True)
    }
    if len(options) < len(keys):
        raise CasinoError(f"{name!r} gives one option twice")
    return name[: starts[0]].strip(), options


def join_options(source: str, options: Mapping[str, Any]) -> str:
    """Return the name that `split_options` takes apart into this source and these options."""
    spelled = ",".join(f"{key}={_spell(value)}" for key, value in options.items())
    return f"{source}:{spelled}" if spelled else source


def value_of(text: str) -> Any:
    """Return an option's value: a Python literal if the text is one, and otherwise the text."""
    text = text.strip()
    try:
        with warnings.catch_warnings(action="ignore"):  # Python remarks on text such as 1st
            return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        return text


def mask_quoted(name: str) -> str:
    """Return a name of the same length in which every quoted part is filled with apostrophes."""
    if len(name) > MAX_NAME_LENGTH:
        raise CasinoError(f"a name has at most {MAX_NAME_LENGTH:,} characters")
    return _QUOTED.sub(lambda quoted: "'" * len(quoted[0]), name)


def quote(path: str) -> str:
    """Return a path as a name must spell it, which is in quotes if it has special characters."""
    return "'" + path.replace("'", "''") + "'" if _NEEDS_QUOTES.search(path) else path


def unquote(source: str) -> str:
    """Return the source of a name without the quotes around its beginning, if it has any."""
    quoted = _QUOTED.match(source)
    if quoted is None:
        return source
    mark = source[0]
    return quoted[0][1:-1].replace(mark * 2, mark) + source[quoted.end() :]


def check_options(source: str, factory: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Refuse an option that is no parameter of `factory`. Errors call the factory `source`."""
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:  # a class written in C may have no signature
        return
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for option in options:
        if not parameters:
            raise CasinoError(f"{source!r} takes no options, but was given {option!r}")
        if option not in parameters:
            raise unknown(f"option of {source!r}:", option, parameters)


def _spell(value: Any) -> str:
    is_plain = isinstance(value, str) and _PLAIN_WORD.fullmatch(value) and value_of(value) == value
    if is_plain:
        return str(value)
    if isinstance(value, float):
        return repr(value).replace("inf", "1e999")  # which is a literal, as inf is not
    # In a name a backslash escapes no quote, since a Windows path may end with one.
    return re.sub(r"\\.", lambda escape: escape[0].replace("'", "x27"), repr(value))
