import csv


def total_hours(lines):
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return sum(float(row["hours"]) for row in rows)
