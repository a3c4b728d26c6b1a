from .errors import TemplateError
from .scope import MISSING

ON_TEXT = {"upper": str.upper, "trim": str.strip}


def make_filter(name, argument):
    if name == "default" and argument is not None:
        return lambda value: argument if value is MISSING else value
    if name not in ON_TEXT or argument is not None:
        raise TemplateError(f"unknown filter, or wrong argument: {name}")

    def apply(value):
        if value is MISSING:
            raise TemplateError(f"no value for the filter {name}")
        return ON_TEXT[name](str(value))

    return apply
