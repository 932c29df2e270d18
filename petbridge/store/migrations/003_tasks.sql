-- Each `record` is a struct of tasks/records.py as JSON. Old tasks are pruned as new ones come.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    folder TEXT NOT NULL,
    worker TEXT NOT NULL,
    record BLOB NOT NULL,
    -- What git said of the folder before the worker touched it.
    baseline BLOB
);

-- Queued attempts start in the order of their rowids.
CREATE TABLE task_attempts (
    task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE,
    number INTEGER NOT NULL,
    status TEXT NOT NULL,
    finished TEXT,
    operation TEXT,
    -- The task whose worker asked for this attempt, if one did.
    parent TEXT,
    record BLOB NOT NULL,
    UNIQUE (task, number),
    UNIQUE (task, operation)
);
CREATE INDEX task_attempts_by_status ON task_attempts (status);

CREATE TABLE task_events (
    task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    at TEXT NOT NULL,
    type TEXT NOT NULL,
    summary TEXT NOT NULL,
    details BLOB,
    PRIMARY KEY (task, seq)
);

-- The folders in use. `held` says why one is kept although its attempt has ended.
CREATE TABLE task_claims (
    task TEXT PRIMARY KEY REFERENCES tasks,
    folder TEXT NOT NULL,
    held TEXT
);

-- Messages for delegators, committed with what they tell of and deleted once written.
CREATE TABLE task_mail (
    filename TEXT PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks ON DELETE CASCADE,
    root TEXT NOT NULL,
    inbox TEXT NOT NULL,
    subject TEXT NOT NULL,
    body TEXT NOT NULL
);
