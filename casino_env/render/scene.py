"""The shapes that every picture is made of, and their conversion to SVG."""

from html import escape
from typing import Literal, NamedTuple, TypeAlias

# The few shapes that every picture is made of. x grows to the right, and y downwards.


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


# A scene as SVG, which needs no other file.


_FONTS = "DejaVu Sans,Verdana,sans-serif"


class SvgWriter:
    """Writes any number of pictures for one page, which share the cards' definitions.

    An id must be the page's only one of that name. So each has a hyphen, as no control's has, and
    a second writer for the same page needs a `prefix`.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._named = prefix, dict[str, str]()

    def picture(self, scene: Shape, height: int = HEIGHT, *, standalone: bool = False) -> str:
        body = self._element(scene)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="{_FONTS}">'
            f"{self.definitions() if standalone else ''}{body}</svg>"
        )

    def definitions(self) -> str:
        """Whatever the pictures so far have used, and so never a hidden card."""
        groups = (
            f'<g id="{self._prefix}{name}">{inside}</g>' for name, inside in self._named.items()
        )
        return f"<defs>{''.join(groups)}</defs>"

    def _element(self, shape: Shape) -> str:
        match shape:
            case Box(x, y, width, height, radius, fill, edge, edge_width):
                stroke = f' stroke="{edge}" stroke-width="{edge_width:g}"' * (edge != "none")
                return (
                    f'<rect x="{x:.4g}" y="{y:.4g}" width="{width:.4g}" height="{height:.4g}" '
                    f'rx="{radius:g}" fill="{fill}"{stroke}/>'
                )
            case Outline(points, fill, curved):
                start, *rest = (f"{x:g},{y:g}" for x, y in points)
                return (
                    f'<path d="M{start}{"C" if curved else "L"}{" ".join(rest)}Z" fill="{fill}"/>'
                )
            case Text(x, y, words, size, fill, anchor, bold):
                style = f' text-anchor="{anchor}"' * (anchor != "start")
                style += ' font-weight="bold"' * bold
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


def to_svg(scene: Shape) -> str:
    return SvgWriter().picture(scene, standalone=True)
