-- Each conversation that an agent has had under a name, to read or resume it later. No content.
CREATE TABLE runs (
    name TEXT NOT NULL,
    conversation TEXT NOT NULL,
    first REAL NOT NULL,
    ended REAL,
    body BLOB NOT NULL,
    UNIQUE (name, conversation)
);
-- The worktree that `start --worktree` made for a name, until it is merged.
CREATE TABLE agent_worktrees (name TEXT PRIMARY KEY, body BLOB NOT NULL);
