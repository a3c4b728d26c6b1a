def as_lines(directory):
    return [f"{member['name']} <{email}>" for email, member in sorted(directory.items())]
