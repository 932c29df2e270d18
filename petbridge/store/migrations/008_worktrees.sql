-- Every worktree that petbridge has made, for an agent or a task. See core/worktrees.py.
CREATE TABLE worktrees (id TEXT PRIMARY KEY, record BLOB NOT NULL);

-- Version 7 kept an agent's worktree under the agent's name, and a task's in the task. One that it
-- had merged but not yet removed may be half deleted, so its folder must not be read as work: it
-- becomes a removal to finish, and work/upgrade.py puts its missing files back first.
INSERT INTO worktrees
SELECT id, CAST(json_object(
    'id', id, 'owner', owner, 'is_task', json(is_task), 'workspace', workspace, 'path', path,
    'cwd', cwd, 'branch', branch, 'start', coalesce(start, ''),
    'port', 19990 + 10 * row_number() OVER (),
    'phase', CASE WHEN merged THEN 'removing' ELSE 'ready' END
) AS BLOB)
FROM (
    SELECT *, substr(branch, length('petbridge/') + 1) AS id FROM (
        SELECT name AS owner, 'false' AS is_task,
            json_extract(made, '$.workspace') AS workspace,
            json_extract(made, '$.worktree.path') AS path,
            json_extract(made, '$.cwd') AS cwd,
            json_extract(made, '$.worktree.branch') AS branch,
            json_extract(made, '$.start') AS start,
            json_extract(made, '$.merged') AS merged
        FROM (SELECT name, CAST(body AS TEXT) AS made FROM agent_worktrees)
        UNION ALL
        SELECT id, 'true',
            json_extract(task, '$.workspace'),
            json_extract(task, '$.worktree.path'),
            json_extract(task, '$.folder'),
            json_extract(task, '$.worktree.branch'),
            json_extract(CAST(baseline AS TEXT), '$.commit'),
            EXISTS (
                SELECT 1 FROM task_attempts WHERE task_attempts.task = made.id
                AND json_extract(CAST(task_attempts.record AS TEXT), '$.merged_at') IS NOT NULL
            )
        FROM (SELECT id, baseline, CAST(record AS TEXT) AS task FROM tasks) AS made
    )
    WHERE path IS NOT NULL
);
DROP TABLE agent_worktrees;
