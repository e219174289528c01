"""matplotlib's SVG, rewritten to stand in a page: no inline styles, no clashing ids, and a fraction of the size."""

import copy
import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

NAMESPACE = "http://www.w3.org/2000/svg"
FONTS = "system-ui, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"
GEOMETRY = ("d", "x", "y", "width", "height", "transform")
LONG_NUMBER = re.compile(r"-?\d+\.\d{2,}")
REFERENCE = re.compile(r"(url\()?#(\w+)\)?")
MARGIN, TITLE_HEIGHT = 14, 28


class Svg:
    """`name` sets this drawing's ids apart from others on the page. `colours` are the stylesheet's, by variable."""

    def __init__(self, written: str, name: str, title: str, colours: Mapping[str, str]) -> None:
        drawn = fromstring(written)
        self._title, self._colours = title, colours
        self._root = Element("svg", {"viewBox": drawn.attrib["viewBox"], "role": "img", "aria-label": title})
        self._root.attrib |= {"font-family": FONTS, "stroke-linejoin": "round"}
        self._root.extend(drawn)
        for element in self._root.iter():
            _plain(element)
        for element in self._root.iter():
            element[:] = [child for child in element if child.tag not in ("metadata", "style")]
            _share_attributes(element)
        _rename_ids(self._root, name)

    def inline(self) -> str:
        root = copy.deepcopy(self._root)
        variables = {colour: f"var(--{name})" for name, colour in self._colours.items()}
        for element in root.iter():
            for paint in ("fill", "stroke"):
                if variable := variables.get(element.get(paint, "")):
                    element.set(paint, variable)
        return tostring(root, "unicode")

    def file(self) -> str:
        *_, width, height = map(float, self._root.attrib["viewBox"].split())
        size = {"width": f"{width + 2 * MARGIN:g}", "height": f"{height + 2 * MARGIN + TITLE_HEIGHT:g}"}
        root = Element("svg", self._root.attrib | size, xmlns=NAMESPACE, viewBox=f"0 0 {' '.join(size.values())}")
        SubElement(root, "rect", size, fill=self._colours["card"])
        heading = {"x": str(MARGIN), "y": str(2 * MARGIN), "font-size": "14", "font-weight": "600"}
        SubElement(root, "text", heading, fill=self._colours["ink"]).text = self._title
        SubElement(root, "g", transform=f"translate({MARGIN} {MARGIN + TITLE_HEIGHT})").extend(self._root)
        return tostring(root, "unicode")


def _plain(element: Element) -> None:
    """A strict Content-Security-Policy ignores `style`, but not the attributes that say the same."""
    element.tag = element.tag.rpartition("}")[2]
    given = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    styles = (style.split(": ", 1) for style in given.pop("style", "").split("; ") if style)
    element.attrib = given | {name: value for name, value in styles if name != "font-family"}
    # A marker is only a few points across, so its outline keeps its digits.
    for name in GEOMETRY if "id" not in given else ():
        if name in given:
            element.set(name, " ".join(LONG_NUMBER.sub(lambda found: f"{float(found[0]):.1f}", given[name]).split()))
    element.tail = None
    element.text = element.text if element.tag == "text" else None


def _share_attributes(group: Element) -> None:
    """Thousands of markers of one colour say so once. Opacity moves as fill-opacity, so that overlaps still add up."""
    if group.tag != "g" or len(group) < 2 or any(child.tag != "use" for child in group):
        return
    for name, value in list(group[0].attrib.items()):
        if name not in ("href", "x", "y") and all(child.get(name) == value for child in group):
            group.set("fill-opacity" if name == "opacity" else name, value)
            for child in group:
                del child.attrib[name]


def _rename_ids(root: Element, prefix: str) -> None:
    """Only the ids that something refers to are kept."""
    used: dict[str, str] = {}
    for element in root.iter():
        for name in ("href", "clip-path"):
            if found := REFERENCE.fullmatch(element.get(name, "")):
                element.set(name, found[0].replace(found[2], used.setdefault(found[2], f"{prefix}-{len(used)}")))
    for element in root.iter():
        if renamed := used.get(element.attrib.pop("id", "")):
            element.set("id", renamed)
