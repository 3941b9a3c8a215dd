CREATE OR REPLACE VIEW runs AS
SELECT * REPLACE (settings::JSON AS settings, provenance::JSON AS provenance)
FROM stored.runs
QUALIFY row_number() OVER (
    PARTITION BY run_id ORDER BY status = 'running', status = 'interrupted'
) = 1;

-- What is now known of each path in an archive.
CREATE OR REPLACE VIEW files AS
SELECT path, state, sha256, reason, seen_at, run_id
FROM raw.sightings
WHERE archive AND state <> 'unlisted'
QUALIFY row_number() OVER (PARTITION BY path ORDER BY seen_at DESC) = 1;

CREATE OR REPLACE VIEW failures AS
SELECT path, reason, run_id, seen_at AS failed_at FROM files WHERE state = 'failed';

-- A run's files are those of its scope, as the log stood when the run ended.
CREATE OR REPLACE VIEW run_files AS
WITH spans AS (
    SELECT *, lead(seen_at) OVER (PARTITION BY scope, path ORDER BY seen_at) AS replaced_at
    FROM raw.sightings
)
SELECT r.run_id, s.path, s.state, s.sha256, s.reason
FROM runs r JOIN spans s USING (scope)
WHERE s.state IN ('image', 'failed', 'skipped')
    AND s.seen_at <= coalesce(r.finished_at, 'infinity')
    AND (s.replaced_at IS NULL OR s.replaced_at > coalesce(r.finished_at, 'infinity'));

CREATE OR REPLACE VIEW run_captions AS
SELECT r.run_id, r.kind, r.dataset, f.path, f.sha256, r.captioner, r.memory, r.model, r.recipe,
    c.caption, c.confidence, c.seconds
FROM runs r
JOIN run_files f USING (run_id)
JOIN stored.results c ON c.recipe = r.recipe AND c.sha256 = f.sha256;

CREATE OR REPLACE VIEW evidence AS
WITH images AS (SELECT run_id, sha256, min(path) AS path FROM run_files GROUP BY ALL)
SELECT r.run_id, i.path, i.sha256, r.captioner, c.caption, c.confidence,
    c.retrieved, c.triplets, c.concepts, c.alternatives
FROM runs r
JOIN images i USING (run_id)
JOIN stored.results c ON c.recipe = r.recipe AND c.sha256 = i.sha256;

-- Only the last run of each recipe on each scope is joined, however many nights have passed.
CREATE OR REPLACE VIEW captions AS
WITH last_runs AS (
    SELECT * FROM runs WHERE kind = 'archive'
    QUALIFY row_number() OVER (PARTITION BY scope, recipe ORDER BY started_at DESC) = 1
),
scopes AS (SELECT DISTINCT path, scope FROM raw.sightings WHERE archive AND state = 'image')
SELECT f.path, f.sha256, r.captioner, r.memory, r.model, r.recipe, c.caption, c.confidence, r.run_id
FROM files f
JOIN scopes USING (path)
JOIN last_runs r USING (scope)
JOIN raw.results c ON c.recipe = r.recipe AND c.sha256 = f.sha256
QUALIFY row_number() OVER (PARTITION BY f.path, r.captioner ORDER BY r.started_at DESC, c.shard) = 1;
