"""Python objects as facts, one to a line, such that only a breaking change takes a fact away."""

import dataclasses
import inspect

import numpy as np

# The manual says that the engine's records may change, and names none of these.
_INTERNAL = {"core", "origin", "moves", "actions", "network", "conditions", "tables", "write"}
_INTERNAL |= {"alternatives", "scheme", "from_core", "is_quick", "is_yardstick"}
_INTERNAL |= {"inputs_of_views", "predict", "legal"}
_DISPLAYS = {"__rich__", "_repr_html_", "_repr_svg_"}
_PROTOCOLS = {"__call__", "__len__", "__fspath__", *_DISPLAYS}
_OWN = ("casino_env", "casino_agents")
_NEEDS = "() needs only:"


def facts_of(name, thing):
    if isinstance(thing, np.dtype):
        yield f"{name} has {thing.itemsize} bytes"
        for field, (kind, offset) in thing.fields.items():
            yield f"{name} has {field}: {kind.base}{list(kind.shape)} at byte {offset}"
    elif inspect.isclass(thing):
        if issubclass(thing, BaseException):
            bases = (base.__name__ for base in thing.__mro__[1:])
            yield from (f"{name} is a {base}" for base in bases if base[0] != "_")
        elif not getattr(thing, "_is_protocol", False):
            yield from parameters_of(name, thing)
        yield from _members_of(name, thing)
    elif callable(thing):
        yield from parameters_of(name, thing)


def facts_of_result(name, instance):
    """For an object that users are given, whatever its class is called and however it is made."""
    yield from _members_of(name, type(instance))
    yield from (f"{name} has {key}" for key in getattr(instance, "__dict__", ()) if _is_public(key))


def parameters_of(name, function):
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    required = []
    for place, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{name}() takes any number of arguments from place {place}"
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield f"{name}() takes further keywords"
        else:
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"{name}() takes {parameter.name} in place {place}"
            if parameter.kind is not parameter.POSITIONAL_ONLY:
                yield f"{name}() takes the keyword {parameter.name}"
            if parameter.default is parameter.empty:
                required.append(parameter.name)
            elif not callable(parameter.default):
                yield f"{name}() has the default {parameter.name}={parameter.default!r}"
    yield " ".join([name + _NEEDS, *required])


def lost(released, current):
    """The facts that no longer hold. A function may come to need fewer arguments."""
    needs = dict(_needs(fact) for fact in current if _NEEDS in fact)

    def is_eased(fact):
        name, needed = _needs(fact)
        return name in needs and needs[name] <= needed

    return sorted(fact for fact in set(released) - set(current) if not is_eased(fact))


def _needs(fact):
    name, _, needed = fact.partition(_NEEDS)
    return name, set(needed.split())


def _is_public(member):
    return member not in _INTERNAL and (member[0] != "_" or member in _PROTOCOLS)


def _members_of(name, kind):
    if hasattr(kind, "_fields"):  # programs unpack a named tuple, so it can't gain a field
        yield f"{name} unpacks as {', '.join(kind._fields)}"
    if dataclasses.is_dataclass(kind):
        yield from (f"{name} has {field.name}" for field in dataclasses.fields(kind))
    own = [base for base in kind.__mro__ if base.__module__.startswith(_OWN)]
    for member in filter(_is_public, {member for base in own for member in vars(base)}):
        value = getattr(kind, member)
        yield f"{name} has {member}"
        if inspect.isfunction(value) and member not in _DISPLAYS:
            yield from parameters_of(f"{name}.{member}", value)
