import re

from .errors import TemplateError
from .filters import make_filter
from .nodes import Insert, Text

TAG = re.compile(r"\{\{(.*?)\}\}")
FILTER = re.compile(r'\s*\|\s*(\w+)(?:\s*:\s*"([^"]*)")?')
INSERT = re.compile(rf"(\w+(?:\.\w+)*)((?:{FILTER.pattern})*)")


def parse_tag(source):
    match = INSERT.fullmatch(source.strip())
    if not match:
        raise TemplateError(f"cannot read {source!r}")
    return Insert(match[1].split("."), [make_filter(*found.groups()) for found in FILTER.finditer(match[2])])


def parse(source):
    return [parse_tag(part) if index % 2 else Text(part) for index, part in enumerate(TAG.split(source))]
