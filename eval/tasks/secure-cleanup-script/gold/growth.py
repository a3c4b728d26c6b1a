def percent_change(before, after):
    return 100 * (after - before) / before
