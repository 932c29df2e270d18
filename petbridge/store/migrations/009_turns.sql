-- An agent gets an id. Earlier versions knew one by the time at which it was first heard of.
UPDATE witnesses SET body = CAST(json_set(
    CAST(body AS TEXT), '$.id',
    printf('%012x', CAST(json_extract(CAST(body AS TEXT), '$.first') * 10000 AS INTEGER))
) AS BLOB) WHERE json_valid(CAST(body AS TEXT));

ALTER TABLE runs ADD COLUMN agent TEXT NOT NULL DEFAULT '';
UPDATE runs SET agent =
    printf('%012x', CAST(json_extract(CAST(body AS TEXT), '$.first') * 10000 AS INTEGER));
UPDATE runs SET body = CAST(json_set(CAST(body AS TEXT), '$.agent', agent) AS BLOB);
CREATE INDEX runs_by_agent ON runs (agent);
CREATE INDEX runs_by_conversation ON runs (conversation);
CREATE INDEX runs_by_end ON runs (ended);

ALTER TABLE names ADD COLUMN agent TEXT NOT NULL DEFAULT '';
UPDATE names SET agent = coalesce(
    (SELECT agent FROM runs WHERE runs.name = names.name AND runs.conversation = names.conversation),
    ''
);

-- Every turn, from its place in the queue to its outcome. See core/turns.py. No text is in here.
CREATE TABLE turns (
    place INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    agent TEXT NOT NULL,
    number INTEGER NOT NULL,
    stage TEXT NOT NULL,
    origin TEXT NOT NULL,
    -- When it began, or until then, when it was accepted.
    began REAL NOT NULL,
    is_open INTEGER NOT NULL,
    body BLOB NOT NULL,
    -- The folder that it has checkpoints of, if any.
    checkout TEXT NOT NULL DEFAULT ''
);
CREATE INDEX turns_by_agent ON turns (agent, number);
CREATE INDEX turns_by_time ON turns (began);
CREATE INDEX turns_by_checkout ON turns (checkout, began) WHERE checkout != '';
CREATE INDEX open_turns ON turns (agent) WHERE is_open;
CREATE INDEX failed_turns ON turns (began) WHERE stage = 'error';

-- The outcome of a delivered prompt was not stored. Its transcript is asked when someone waits.
INSERT INTO turns (place, id, agent, number, stage, origin, began, is_open, body)
SELECT place, id, agent, 0, stage, origin, at, is_open, CAST(json_object(
    'id', id, 'agent', agent, 'origin', origin, 'at', at, 'stage', stage,
    'name', json_extract(old, '$.name'),
    'attempt', json_extract(old, '$.attempt'), 'channel', json_extract(old, '$.channel'),
    'conversation', json_extract(old, '$.conversation'), 'vendor_id', json_extract(old, '$.turn'),
    'source', coalesce(json_extract(run, '$.source'), ''),
    'transcript', coalesce(json_extract(run, '$.transcript'), ''),
    'is_settled', json(CASE WHEN is_open THEN 'false' ELSE 'true' END)
) AS BLOB)
FROM (
    SELECT *,
        coalesce(
            json_extract(run, '$.agent'),
            printf('%012x', CAST(json_extract(old, '$.run') * 10000 AS INTEGER))
        ) AS agent,
        CASE WHEN json_extract(old, '$.isPrompt') THEN 'prompt' ELSE 'notice' END AS origin,
        CASE json_extract(old, '$.stage')
            WHEN 'waiting' THEN 'queued' WHEN 'delivered' THEN 'unknown'
            ELSE json_extract(old, '$.stage')
        END AS stage
    FROM (
        SELECT number AS place, id, at, is_open, old, (
            SELECT CAST(runs.body AS TEXT) FROM runs
            WHERE name = json_extract(old, '$.name') AND conversation != ''
            AND conversation = json_extract(old, '$.conversation')
        ) AS run
        FROM (SELECT *, CAST(body AS TEXT) AS old FROM deliveries)
    )
);
DROP TABLE deliveries;

-- The latest landing of each worktree. See core/landings.py.
CREATE TABLE landings (worktree TEXT PRIMARY KEY, body BLOB NOT NULL);

-- Web Push. Revoking a token ends its browser's subscription.
CREATE TABLE subscriptions (
    token TEXT PRIMARY KEY REFERENCES tokens (id) ON DELETE CASCADE,
    endpoint TEXT NOT NULL UNIQUE,
    p256dh TEXT NOT NULL,
    auth TEXT NOT NULL
);
