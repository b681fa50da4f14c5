"""What can be read off a function without calling it: its instructions, and the names it uses."""

import ast
import dis
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType

_MUTATORS = ("append", "appendleft", "add", "extend", "update", "setdefault", "pop", "clear")
# Where these stand depends on how the source is laid out in lines.
_PADDING = ("NOP", "EXTENDED_ARG")


def source_of(function: FunctionType) -> bytes:
    """Return a function's source, which is empty if it was typed at a prompt."""
    try:
        return textwrap.dedent(inspect.getsource(function)).encode()
    except (OSError, SyntaxError):
        return b""


def instructions_of(code: CodeType) -> list[object]:
    """Return what compiled code does, without its line numbers and its docstring."""
    instructions: list[object] = []
    for one in dis.get_instructions(code):
        if isinstance(argument := one.argval, CodeType):
            argument = instructions_of(argument)
        elif isinstance(argument, frozenset):  # whose order differs from process to process
            argument = sorted(map(repr, argument))
        if one.opname not in _PADDING:
            instructions.append((one.opname, None if one.opcode in dis.hasjrel else argument))
    return instructions


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


def globals_used_by(function: FunctionType) -> dict[str, object]:
    """Return the global variables that a function reads, by name."""
    steps = (one for code in _with_inner_code(function.__code__) for one in dis.Bytecode(code))
    names = (one.argval for one in steps if one.opname == "LOAD_GLOBAL")
    known = function.__globals__
    return {name: known[name] for name in names if name in known and not name.startswith("__")}


def names_used_by(function: FunctionType) -> list[str]:
    """Return every global name and attribute name that occurs in a function."""
    return [name for code in _with_inner_code(function.__code__) for name in code.co_names]


def names_changed_by(function: FunctionType) -> set[str]:
    """Return the variables and attributes that a function counts in or adds to, as to a cache."""
    try:
        tree = ast.parse(source_of(function))
    except SyntaxError:  # the line of a lambda need not be a whole statement
        return set()
    targets: list[ast.expr] = []
    for node in ast.walk(tree):
        match node:
            case ast.AugAssign(target=target) | ast.Subscript(value=target, ctx=ast.Store()):
                targets.append(target)
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
                targets.append(target)
    return {ast.unparse(target).rpartition(".")[2] for target in targets}
