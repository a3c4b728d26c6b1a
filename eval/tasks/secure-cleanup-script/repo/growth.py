def percent_change(before, after):
    return 100 * (before - after) / before
