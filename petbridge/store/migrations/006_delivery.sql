-- Every prompt, and a notice while it is being sent. A prompt's text is never in here.
CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    at REAL NOT NULL,
    is_open INTEGER NOT NULL,
    body BLOB NOT NULL
);
-- The name that each conversation has had. Of those with one name, the last row holds it.
CREATE TABLE names (conversation TEXT NOT NULL UNIQUE, name TEXT NOT NULL, at REAL NOT NULL);
CREATE INDEX names_by_name ON names (name);
