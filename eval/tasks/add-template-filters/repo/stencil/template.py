from .parser import parse


class Template:
    def __init__(self, source):
        """Compile `source`."""
        self._nodes = parse(source)

    def render(self, **values):
        return "".join(node.render(values) for node in self._nodes)
