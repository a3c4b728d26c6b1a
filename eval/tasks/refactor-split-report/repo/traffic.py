def traffic_report(log):
    """Summarise lines such as 'GET /home?x=1 200', busiest path first."""
    hits = {}
    errors = {}
    for line in log.splitlines():
        parts = line.split()
        if len(parts) != 3 or line.startswith("#"):
            continue
        if not parts[2].isdecimal():
            continue
        path = parts[1].split("?")[0]
        if path != "/":
            path = path.rstrip("/")
        hits[path] = hits.get(path, 0) + 1
        if int(parts[2]) >= 500:
            errors[path] = errors.get(path, 0) + 1
    if not hits:
        return "no traffic"
    rows = []
    for path in sorted(hits, key=lambda path: (-hits[path], path)):
        row = f"{hits[path]:>4} {path}"
        if path in errors:
            row += f" ({errors[path]} failed)"
        rows.append(row)
    return "\n".join(rows)
