"""A page as a parser sees it."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """`elements` has a (tag, attributes) for each element, and `text` is what a reader sees, on one line."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._pieces = [], []
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())
        self.tags = {tag for tag, _ in self.elements}
        self.ids = [attributes["id"] for _, attributes in self.elements if "id" in attributes]
        self.plots = [name.removeprefix("plot-") for name in self.ids if name.startswith("plot-")]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self._pieces.append(" ")

    def handle_data(self, data):
        if self.lasttag != "style":
            self._pieces.append(data)
