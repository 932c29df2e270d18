-- What the witnesses have said of each listed agent. A row goes with its agent.
CREATE TABLE witnesses (key TEXT PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID;
