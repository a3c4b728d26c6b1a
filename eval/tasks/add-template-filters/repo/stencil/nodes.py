from html import escape

from .errors import TemplateError
from .scope import MISSING, lookup


class Text:
    def __init__(self, text):
        self.text = text

    def render(self, values):
        return self.text


class Insert:
    def __init__(self, path):
        self.path = path

    def render(self, values):
        value = lookup(values, self.path)
        if value is MISSING:
            raise TemplateError(f"no value for {'.'.join(self.path)}")
        return escape(str(value))
