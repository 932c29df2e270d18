-- An open request has a kind, where it had a flag for a question.
UPDATE witnesses
SET body = CAST(replace(CAST(body AS TEXT), '"question":true', '"kind":"question"') AS BLOB);
