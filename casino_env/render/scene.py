"""The few shapes that every picture is made of, and their conversion to SVG.

A scene is a tree of shapes. x grows to the right and y downwards, and colours are as in SVG.
"""

from html import escape
from typing import Literal, NamedTuple, TypeAlias

WIDTH, HEIGHT = 640, 608
_FONTS = "DejaVu Sans,Verdana,sans-serif"

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]


class Box(NamedTuple):
    """A rectangle with rounded corners, whose top left corner is at (x, y)."""

    x: float
    y: float
    width: float
    height: float
    radius: float
    fill: str = "none"
    edge: str = "none"
    edge_width: float = 1


class Outline(NamedTuple):
    """A filled polygon, or a closed run of Bézier curves."""

    points: tuple[Point, ...]
    """A polygon's corners or, if `curved`, a start and then three for each Bézier curve."""
    fill: str
    curved: bool = False


class Text(NamedTuple):
    """One line of words, whose baseline is at y and whose `anchor` is at x."""

    x: float
    y: float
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
    """Return `shape` with its origin at (x, y). A negative scale turns it upside down."""
    return Group((shape,), x, y, scale, scale)


def to_svg(scene: Shape) -> str:
    """Return a scene as one SVG element, which needs no other file."""
    return SvgWriter().picture(scene, standalone=True)


class SvgWriter:
    """A writer of any number of pictures for one page, which share the cards' definitions.

    Ids must be unique within a page. So the name of every group has a hyphen, which the ids of the
    page's controls lack, and a second writer for the same page needs a `prefix`.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._named: dict[str, str] = {}

    def picture(self, scene: Shape, height: int = HEIGHT, *, standalone: bool = False) -> str:
        """Return a scene as an SVG element. Unless `standalone`, it needs `definitions` too."""
        body = self._element(scene)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="{_FONTS}">'
            f"{self.definitions() if standalone else ''}{body}</svg>"
        )

    def definitions(self) -> str:
        """Return the `<defs>` of only the groups used so far, which gives away no hidden card."""
        groups = (
            f'<g id="{self._prefix}{name}">{inside}</g>' for name, inside in self._named.items()
        )
        return f"<defs>{''.join(groups)}</defs>"

    def _element(self, shape: Shape) -> str:
        match shape:
            case Box(x, y, width, height, radius, fill, edge, edge_width):
                stroke = "" if edge == "none" else f' stroke="{edge}" stroke-width="{edge_width:g}"'
                return (
                    f'<rect x="{x:.4g}" y="{y:.4g}" width="{width:.4g}" height="{height:.4g}" '
                    f'rx="{radius:g}" fill="{fill}"{stroke}/>'
                )
            case Outline(points, fill, curved):
                start, *rest = (f"{x:g},{y:g}" for x, y in points)
                command = "C" if curved else "L"
                return f'<path d="M{start}{command}{" ".join(rest)}Z" fill="{fill}"/>'
            case Text(x, y, words, size, fill, anchor, bold):
                style = "" if anchor == "start" else f' text-anchor="{anchor}"'
                if bold:
                    style += ' font-weight="bold"'
                return (
                    f'<text x="{x:.4g}" y="{y:.4g}" font-size="{size:.3g}" fill="{fill}"{style}>'
                    f"{escape(words)}</text>"
                )
            case Item(inner, place, cards, label):
                attributes = f'data-{place}="{cards}" aria-label="{escape(label)}"'
                return f"<g {attributes}>{self._element(inner)}</g>"
            case Group():
                return self._group(shape)

    def _group(self, group: Group) -> str:
        inside = "" if group.name in self._named else "".join(map(self._element, group.shapes))
        if group.name:
            self._named.setdefault(group.name, inside)
            inside = f'<use href="#{self._prefix}{group.name}"/>'
        numbers = group.x_scale, 0, 0, group.y_scale, group.x, group.y
        if numbers == (1, 0, 0, 1, 0, 0):
            return inside
        return f'<g transform="matrix({" ".join(f"{n:.4g}" for n in numbers)})">{inside}</g>'
