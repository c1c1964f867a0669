"""The only place that makes elements. Every string becomes text, so nothing is ever markup."""

from xml.etree.ElementTree import Element, tostring

from korg.text import printable

Child = Element | str | None


def tag(selector: str, *children: Child, **attributes: str) -> Element:
    """`tag("p.note", "text", child, id="x")`."""
    name, *classes = selector.split(".")
    element = Element(name, attributes | ({"class": " ".join(classes)} if classes else {}))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def as_html(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")
