import re

from .errors import TemplateError
from .nodes import Insert, Text

TAG = re.compile(r"\{\{(.*?)\}\}")
PATH = re.compile(r"\w+(\.\w+)*")


def parse_tag(source):
    name = source.strip()
    if not PATH.fullmatch(name):
        raise TemplateError(f"cannot read {source!r}")
    return Insert(name.split("."))


def parse(source):
    return [parse_tag(part) if index % 2 else Text(part) for index, part in enumerate(TAG.split(source))]
