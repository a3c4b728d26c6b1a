SCHEMA = "CREATE TABLE documents (owner TEXT, title TEXT)"
ORDERS = {"title": "title", "newest": "rowid DESC"}


def add(db, owner, title):
    db.execute("INSERT INTO documents VALUES (?, ?)", (owner, title))


def search(db, owner, text, order="title"):
    query = "SELECT title FROM documents WHERE owner = ?"
    ordering = f"ORDER BY {ORDERS[order]}"
    rows = db.execute(f"{query} AND instr(title, '{text}') {ordering}", (owner,))
    return [title for (title,) in rows]
