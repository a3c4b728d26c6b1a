def page_count(total, per_page):
    """Return how many pages are needed to show `total` items."""
    return (total + per_page - 1) // per_page


def page_items(items, page, per_page):
    """Return the items on `page`, counting pages from 1."""
    start = (page - 1) * per_page
    return items[start:start + per_page]
