"""The few shapes that every picture is made of. x grows to the right, and y downwards."""

from typing import Literal, NamedTuple, TypeAlias

WIDTH, HEIGHT = 640, 608

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    radius: float
    fill: str = "none"
    edge: str = "none"
    edge_width: float = 1


class Outline(NamedTuple):
    points: tuple[Point, ...]
    """A polygon's corners or, if `curved`, a start and then three for each Bézier curve."""
    fill: str
    curved: bool = False


class Text(NamedTuple):
    x: float
    y: float
    """The baseline."""
    words: str
    size: float
    fill: str
    anchor: Anchor = "start"
    bold: bool = False


class Group(NamedTuple):
    """Shapes that are scaled, and then moved. Later ones lie on top."""

    shapes: tuple["Shape", ...]
    x: float = 0
    y: float = 0
    x_scale: float = 1
    y_scale: float = 1
    name: str = ""
    """Groups of one name have the same shapes, which SVG then spells out only once."""


class Item(NamedTuple):
    """Something that a player can point at: a hand card, a loose card or a whole build."""

    shape: "Shape"
    place: Literal["hand", "table"]
    cards: str
    label: str


Shape: TypeAlias = Box | Outline | Text | Group | Item


def placed(shape: Shape, x: float, y: float, scale: float = 1) -> Group:
    """`shape` with its origin at (x, y). A negative scale turns it upside down."""
    return Group((shape,), x, y, scale, scale)
