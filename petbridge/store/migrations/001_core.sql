-- `seq` is one sequence across events, notifications and their clearing: the stream's ids.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    received REAL NOT NULL,
    body BLOB NOT NULL
);

CREATE TABLE notifications (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    body BLOB NOT NULL,
    cleared_seq INTEGER,
    cleared_reason TEXT
);
CREATE INDEX notifications_cleared ON notifications (cleared_seq) WHERE cleared_seq IS NOT NULL;

CREATE TABLE agents (key TEXT PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID;

-- A notification that waits to see whether its agent's wait ends by itself.
CREATE TABLE deferred (agent TEXT PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE timeline (at REAL NOT NULL, agent TEXT NOT NULL, state TEXT NOT NULL);

CREATE TABLE decisions (
    id TEXT PRIMARY KEY,
    time TEXT NOT NULL,
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    tool TEXT NOT NULL,
    verdict TEXT NOT NULL,
    surface TEXT NOT NULL
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    scopes TEXT NOT NULL,
    created TEXT NOT NULL,
    digest BLOB NOT NULL
) WITHOUT ROWID;

-- Counters and other single values, as JSON.
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
