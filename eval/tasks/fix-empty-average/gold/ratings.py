def average(ratings):
    return sum(ratings) / len(ratings)


def rating_label(ratings):
    """Return the text shown under a product, such as '4.5 out of 5'."""
    if not ratings:
        return "No ratings"
    return f"{average(ratings):.1f} out of 5"
