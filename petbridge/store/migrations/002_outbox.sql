CREATE TABLE sinks (
    name TEXT PRIMARY KEY,
    -- Its letters that are not set aside. The triggers below keep it true.
    depth INTEGER NOT NULL DEFAULT 0,
    delivered INTEGER NOT NULL DEFAULT 0,
    refused INTEGER NOT NULL DEFAULT 0,
    dropped INTEGER NOT NULL DEFAULT 0,
    last_success TEXT,
    -- When a hub first started without it in the config.
    missing_since REAL
) WITHOUT ROWID;

-- Letters go in the order of the key. `due` is 0 for at once, and infinite for one set aside.
CREATE TABLE outbox (
    sink TEXT NOT NULL,
    due REAL NOT NULL,
    seq INTEGER NOT NULL,
    key TEXT NOT NULL,
    subject TEXT NOT NULL,
    worth INTEGER NOT NULL,
    -- The notification whose clearing cancels it.
    notification TEXT,
    body BLOB NOT NULL,
    PRIMARY KEY (sink, due, seq)
) WITHOUT ROWID;
CREATE INDEX outbox_notification ON outbox (notification, sink) WHERE notification IS NOT NULL;

CREATE TRIGGER outbox_added AFTER INSERT ON outbox BEGIN
    UPDATE sinks SET depth = depth + 1 WHERE name = NEW.sink;
END;
CREATE TRIGGER outbox_removed AFTER DELETE ON outbox WHEN OLD.due < 9e999 BEGIN
    UPDATE sinks SET depth = depth - 1 WHERE name = OLD.sink;
END;
CREATE TRIGGER outbox_moved AFTER UPDATE OF due ON outbox BEGIN
    UPDATE sinks SET depth = depth + (NEW.due < 9e999) - (OLD.due < 9e999) WHERE name = NEW.sink;
END;

-- Unread notifications that a sink is showing, and what it needs to take each back.
CREATE TABLE shown (
    sink TEXT NOT NULL,
    notification TEXT NOT NULL,
    handle TEXT NOT NULL,
    PRIMARY KEY (sink, notification)
) WITHOUT ROWID;
CREATE INDEX shown_handle ON shown (sink, handle);

-- The latest conversations, by their vendor's id: the source under which `sync` or Codex's notify
-- program first reported each, or NULL once it has had a hook.
CREATE TABLE conversations (session_id TEXT NOT NULL UNIQUE, source TEXT);
