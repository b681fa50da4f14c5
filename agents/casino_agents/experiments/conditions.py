"""An experiment's conditions: each variant at each point of the grid."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from casino_agents.common.settings import Layer, resolve_settings, types_of
from casino_agents.training.declarations import declared_by
from casino_agents.training.request import QUALIFIER, unused_under
from casino_agents.training.settings import DEFAULT_ALGORITHM, TrainSettings
from casino_agents.training.unused_settings import CONDITIONAL
from casino_env import CasinoError


def conditions_of(
    base: dict[str, Any],
    variants: Mapping[str, dict[str, Any]],
    grid: Mapping[str, list[Any]],
    is_old_folder: bool = False,
) -> Iterator[tuple[str, list[Layer]]]:
    """Yield each condition's name and layers, without the keys and axes that only others use.

    An earlier release made conditions also of the settings that had no effect. In its folders those
    conditions keep their names and their runs, and such settings are passed over.
    """
    points = list(_points(base, variants, grid))
    if is_old_folder:
        for variant, _, layers in points:
            unused = CONDITIONAL - _conditional_in_use(layers)
            kept = [Layer(_without(unused, layer.values)) for layer in layers]
            yield _name(variant, layers[-1].values), kept
        return
    used: dict[str, set[str]] = {variant: set() for variant in variants}
    for variant, _, layers in points:
        used[variant] |= _conditional_in_use(layers)
    used_by_any = set().union(*used.values())
    for variant, place, layers in points:
        left_out = used_by_any - _conditional_in_use(layers)
        if any(place.get(key) for key in left_out):
            continue  # it would repeat the condition with that axis's first value
        shared, own, point = (
            _without(without, layer.values)
            for layer, without in zip(
                layers, (left_out, left_out & used[variant], left_out), strict=True
            )
        )
        yield _name(variant, point), list(map(Layer, (shared, own, point)))


def _name(variant: str, point: Mapping[str, Any]) -> str:
    parts = [variant, *(f"{_bare(key)}={_spelt(value)}" for key, value in point.items())]
    return " ".join(parts).strip() or "base"


def _without(keys: Container[str], values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _conditional_in_use(layers: list[Layer]) -> frozenset[str]:
    """Return those settings that not every run uses, and a run with these layers does."""
    with suppress(CasinoError):  # the plan reports it, with the condition's name
        return CONDITIONAL.difference(unused_under(layers))
    return CONDITIONAL


def _points(
    base: dict[str, Any], variants: Mapping[str, dict[str, Any]], grid: Mapping[str, list[Any]]
) -> Iterator[tuple[str, dict[str, int], list[Layer]]]:
    """Yield each variant, place in the grid and layers, without other algorithms' keys."""
    algorithms = {name: _algorithms(base | own, grid) for name, own in variants.items()}
    every = {algorithm for own in algorithms.values() for algorithm in own}
    for variant, own in variants.items():
        if both := set(map(_bare, own)) & set(map(_bare, grid)):
            raise CasinoError(f"variants.{variant} and grid both set {min(both)}; keep one of them")
        for places in product(*(range(len(values)) for values in grid.values())):
            place = dict(zip(grid, places, strict=True))
            algorithm = algorithms[variant][place.get("algorithm", 0)]
            axes = _used_by(algorithm, grid, every)
            if any(place[key] for key in grid.keys() - axes.keys()):
                continue  # it would repeat the condition with that axis's first value
            point = {key: values[place[key]] for key, values in axes.items()}
            shared = _used_by(algorithm, base, every)
            layers = [shared, _used_by(algorithm, own, algorithms[variant]), point]
            yield variant, place, list(map(Layer, layers))


def _algorithms(changes: Mapping[str, Any], grid: Mapping[str, list[Any]]) -> list[str]:
    given = grid.get("algorithm", [changes.get("algorithm", DEFAULT_ALGORITHM)])
    return [
        resolve_settings(TrainSettings(), [Layer({"algorithm": one})]).algorithm for one in given
    ]


def _used_by(algorithm: str, changes: Mapping[str, Any], others: Iterable[str]) -> dict[str, Any]:
    """`changes`, less the settings that it lacks and one of the `others` has."""
    unused = {name for one in others for name in declared_by(one)} - declared_by(algorithm).keys()
    own = types_of(TrainSettings)
    return {
        key: changes[key]
        for key in changes
        if key in own or key.removeprefix(QUALIFIER) not in unused
    }


def _bare(key: str) -> str:
    """Without the qualifier, unless that tells it from a setting of the run's own."""
    name = key.removeprefix(QUALIFIER)
    return key if name in types_of(TrainSettings) else name


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_spelt, value))
    if value == {}:
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
