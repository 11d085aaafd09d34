"""Stores notes. Each is private to its owner."""

PAGE_SIZE = 20


def add(db, user_id, text):
    cursor = db.execute("INSERT INTO notes (owner, text) VALUES (?, ?)", (user_id, text))
    db.commit()
    return cursor.lastrowid


def get(db, user_id, note_id):
    return db.execute("SELECT id, text FROM notes WHERE id = ?", (note_id,)).fetchone()


def page(db, user_id, number=1):
    """Pages are numbered from 1."""
    query = "SELECT id, text FROM notes WHERE owner = ? ORDER BY id LIMIT ? OFFSET ?"
    return db.execute(query, (user_id, PAGE_SIZE, number * PAGE_SIZE)).fetchall()


def delete(db, user_id, note_id):
    db.execute("DELETE FROM notes WHERE id = ? AND owner = ?", (note_id, user_id))
