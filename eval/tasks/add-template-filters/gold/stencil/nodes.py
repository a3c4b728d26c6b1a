from html import escape

from .errors import TemplateError
from .scope import MISSING, lookup


class Text:
    def __init__(self, text):
        self.text = text

    def render(self, values):
        return self.text


class Insert:
    def __init__(self, path, filters):
        self.path = path
        self.filters = filters

    def render(self, values):
        value = lookup(values, self.path)
        for apply in self.filters:
            value = apply(value)
        if value is MISSING:
            raise TemplateError(f"no value for {'.'.join(self.path)}")
        return escape(str(value))
