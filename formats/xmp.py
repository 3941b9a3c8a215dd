"""Reads and sets `dc:description` in an XMP sidecar, and leaves its other fields as they are."""

import re

from lxml import etree

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_DC = "http://purl.org/dc/elements/1.1/"
_DESCRIPTION = f"{{{_DC}}}description"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_DEFAULT = "x-default"
_BLANK = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class NotXmp(ValueError):
    """The bytes are no XMP, so nothing can be added to them safely."""


def read_description(data: bytes) -> str:
    """Return the description in the default language, else in any, else ""."""
    for subject in _subjects(_parse(data)):
        texts = [subject.get(_DESCRIPTION)]
        for field in subject.findall(_DESCRIPTION):
            items = sorted(field.iter(f"{_RDF}li"), key=lambda li: li.get(_LANGUAGE) != _DEFAULT)
            texts += [_text(item) for item in items or [field]]
        if found := [text for text in texts if text and text.strip()]:
            return found[0]
    return ""


def with_description(data: bytes, description: str) -> bytes:
    """Return a sidecar, new if `data` is empty, with this description. Translations stay."""
    root = _parse(data)
    subjects = _subjects(root)
    translations = []
    for subject in subjects:
        if _DESCRIPTION in subject.attrib:
            del subject.attrib[_DESCRIPTION]
        for field in subject.findall(_DESCRIPTION):
            items = field.iter(f"{_RDF}li")
            translations += [li for li in items if li.get(_LANGUAGE, _DEFAULT) != _DEFAULT]
            subject.remove(field)
    field = etree.SubElement(subjects[0], _DESCRIPTION, nsmap={"dc": _DC})
    languages = etree.SubElement(field, f"{_RDF}Alt")
    default = etree.SubElement(languages, f"{_RDF}li", {_LANGUAGE: _DEFAULT})
    default.text = _NOT_XML.sub("", description)
    languages.extend(translations)
    return etree.tostring(root.getroottree(), encoding="utf-8") + b"\n"


def _parse(data: bytes) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        root = etree.fromstring(data if data.strip() else _BLANK, parser)
    except etree.XMLSyntaxError as error:
        raise NotXmp(f"it is not valid XML ({error.msg})") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise NotXmp("it has a DOCTYPE, which XMP does not allow")
    return root


def _subjects(root: etree._Element) -> list[etree._Element]:
    """The elements that describe the photo itself, and not a structure within them."""
    graph = next(root.iter(f"{_RDF}RDF"), None)
    if graph is None:
        raise NotXmp("it is XML, but not XMP")
    return graph.findall(f"{_RDF}Description") or [
        etree.SubElement(graph, f"{_RDF}Description", {f"{_RDF}about": ""})
    ]


def _text(element: etree._Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)
