"""A scene as SVG, which needs no other file."""

from html import escape

from casino_env.game.picture.scene import HEIGHT, WIDTH, Box, Group, Item, Outline, Shape, Text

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
