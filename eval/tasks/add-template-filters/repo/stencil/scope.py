MISSING = object()


def lookup(values, path):
    for name in path:
        if not isinstance(values, dict) or name not in values:
            return MISSING
        values = values[name]
    return values
