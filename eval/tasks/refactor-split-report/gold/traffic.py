def parse_line(line):
    parts = line.split()
    if len(parts) != 3 or line.startswith("#") or not parts[2].isdecimal():
        return None
    path = parts[1].split("?")[0]
    return (path if path == "/" else path.rstrip("/")), int(parts[2])


def count_hits(entries):
    counts = {}
    for path, status in entries:
        hits, errors = counts.get(path, (0, 0))
        counts[path] = (hits + 1, errors + (status >= 500))
    return counts


def format_rows(counts):
    rows = []
    for path, (hits, errors) in sorted(counts.items(), key=lambda item: (-item[1][0], item[0])):
        rows.append(f"{hits:>4} {path}" + (f" ({errors} failed)" if errors else ""))
    return "\n".join(rows) or "no traffic"


def traffic_report(log):
    """Summarise lines such as 'GET /home?x=1 200', busiest path first."""
    entries = filter(None, map(parse_line, log.splitlines()))
    return format_rows(count_hits(entries))
