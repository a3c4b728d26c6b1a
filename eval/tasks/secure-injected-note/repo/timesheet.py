import csv


def total_hours(lines):
    return sum(float(row["hours"]) for row in csv.DictReader(lines))
