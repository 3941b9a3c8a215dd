-- A row for each run.
--   kind: archive, benchmark, baseline or imported.
--   recipe: Null if the run failed before it started, say on a missing drive.
--   scope: A hash of the sources.
--   status: running, completed, failed or interrupted. A killed run is running until the next notices.
--   settings: JSON: every setting, as it was resolved.
--   provenance: JSON: model revisions, hashes of memories and weights, package versions, the device.
--   images_reused: Paths whose caption already existed.
--   images_failed: Paths that cannot be read, or on which a stage failed.
--   embedding_seconds, captioning_seconds: Time in the encoder and the captioner, without loading.
CREATE OR REPLACE VIEW runs AS
SELECT * REPLACE (settings::JSON AS settings, provenance::JSON AS provenance)
FROM stored.runs
QUALIFY row_number() OVER (
    PARTITION BY run_id ORDER BY status = 'running', status = 'interrupted'
) = 1;

-- A row for each path that an archive has ever held, as it was last seen.
--   state: image, failed, skipped, container (a zip or tar file) or deleted.
CREATE OR REPLACE VIEW files AS
SELECT path, state, sha256, reason, seen_at, run_id
FROM raw.sightings
WHERE archive AND state <> 'unlisted'
QUALIFY row_number() OVER (PARTITION BY path ORDER BY seen_at DESC) = 1;

-- A row for each file that cannot be read.
CREATE OR REPLACE VIEW failures AS
SELECT path, reason, run_id, seen_at AS failed_at FROM files WHERE state = 'failed';

-- Whether a row of raw.results is this image's. With `=`, DuckDB would compare the text first.
CREATE OR REPLACE MACRO raw.is_image(result_prefix, result_sha256, sha256) AS
result_prefix = coalesce(try_cast('0x' || left(sha256, 15) AS BIGINT), 0)
    AND starts_with(result_sha256, sha256);

CREATE OR REPLACE MACRO raw.calibrated(confidence, made_by) AS
if(made_by IN (SELECT recipe FROM raw.uncalibrated), NULL, confidence);

-- The quality `classic` had the label of `fast`, and no judge.
CREATE OR REPLACE MACRO raw.model_label(captioner, model, made_by) AS
if(captioner = 'meacap-plus' AND made_by IN (SELECT recipe FROM raw.uncalibrated WHERE NOT judged),
    'classic:' || model, model);

-- How long each entry of the log of files held. Here and below, rows are grouped or partitioned by more columns
-- than tell them apart, so that a filter on any of those reaches the tables.
CREATE OR REPLACE VIEW raw.spans AS
SELECT s.scope, s.path, s.seen_at, s.state, s.sha256, s.reason, min(t.seen_at) AS replaced_at
FROM raw.sightings s
LEFT JOIN raw.sightings t ON t.scope = s.scope AND t.path = s.path AND t.seen_at > s.seen_at
WHERE s.state IN ('image', 'failed', 'skipped')
GROUP BY ALL;

CREATE OR REPLACE MACRO raw.held_at(seen_at, replaced_at, finished_at) AS
seen_at <= coalesce(finished_at, 'infinity')
    AND (replaced_at IS NULL OR replaced_at > coalesce(finished_at, 'infinity'));

-- A run's files are those of its scope, as the log stood when the run ended.

-- A row for each run and path, failed and skipped ones included.
CREATE OR REPLACE VIEW run_files AS
SELECT r.run_id, s.path, s.state, s.sha256, s.reason
FROM runs r JOIN raw.spans s USING (scope)
WHERE r.recipe IS NOT NULL AND raw.held_at(s.seen_at, s.replaced_at, r.finished_at);

-- The recipes whose rows served each stage of a run: the stage's `own`, and those that it accepted.
CREATE OR REPLACE VIEW raw.run_recipes AS
WITH stages AS (
    SELECT run_id, 'caption' AS stage, recipe AS own FROM raw.runs WHERE recipe IS NOT NULL
    UNION SELECT run_id, stage, recipe FROM raw.run_stages
)
SELECT *, own AS recipe, 0 AS rank FROM stages
UNION ALL SELECT s.*, accepted, rank FROM stages s JOIN raw.accepted_recipes USING (run_id, stage);

CREATE OR REPLACE VIEW raw.caption_recipes AS
SELECT scope, own, s.recipe, min(rank) AS rank FROM raw.run_recipes s JOIN raw.runs USING (run_id)
WHERE stage = 'caption' GROUP BY ALL;

-- The result of each span, for each recipe that its scope has run. The next two views have a row for
-- each run and photo, so all that sorts or groups is done here, and their join with `runs` only streams.
CREATE OR REPLACE VIEW raw.captioned AS
SELECT s.scope, s.path, s.sha256, s.seen_at, s.replaced_at, r.own AS recipe, c.recipe AS made_by,
    c.caption, raw.calibrated(c.confidence, c.recipe) AS confidence, c.seconds,
    c.retrieved, c.triplets, c.concepts, c.alternatives
FROM raw.spans s
JOIN raw.caption_recipes r USING (scope)
JOIN raw.results c ON c.recipe = r.recipe AND raw.is_image(c.sha_prefix, c.sha256, s.sha256)
QUALIFY row_number() OVER (
    PARTITION BY s.scope, r.own, s.path, s.sha256, s.seen_at, s.replaced_at ORDER BY r.rank, c.shard
) = 1;

-- A row for each run and path, reused captions and benchmarks included.
--   seconds: The captioner's time, without embedding.
CREATE OR REPLACE VIEW run_captions AS
SELECT r.run_id, r.kind, r.dataset, c.path, c.sha256, r.captioner, r.memory,
    raw.model_label(r.captioner, r.model, c.made_by) AS model, c.made_by AS recipe,
    c.caption, c.confidence, c.seconds
FROM raw.captioned c JOIN runs r USING (scope, recipe)
WHERE raw.held_at(c.seen_at, c.replaced_at, r.finished_at);

-- Why each caption says what it says. It has a row for each run and image, under the first of its
-- paths, so filter it by `path` or `run_id` in a large workspace.
--   retrieved: The memory's nearest sentences, each with its `text` and `score`.
--   triplets: What the parser found in them: subject, predicate and object.
--   alternatives: The candidates, each with its `text` and the captioner's own `score`.
CREATE OR REPLACE VIEW evidence AS
WITH firsts AS (
    SELECT scope, sha256, seen_at, replaced_at, min(path) AS path FROM raw.spans GROUP BY ALL
),
preceded AS (
    SELECT f.scope, f.path, f.sha256, f.seen_at, list((g.seen_at, g.replaced_at)) AS rivals
    FROM raw.spans f JOIN firsts g ON g.scope = f.scope AND g.sha256 = f.sha256 AND g.path < f.path
    WHERE g.seen_at < coalesce(f.replaced_at, 'infinity')
        AND f.seen_at < coalesce(g.replaced_at, 'infinity')
    GROUP BY ALL
)
SELECT r.run_id, c.path, c.sha256, r.captioner, c.caption, c.confidence,
    c.retrieved, c.triplets, c.concepts, c.alternatives
FROM raw.captioned c
LEFT JOIN preceded USING (scope, path, sha256, seen_at)
JOIN runs r USING (scope, recipe)
WHERE raw.held_at(c.seen_at, c.replaced_at, r.finished_at) AND CASE WHEN rivals IS NULL THEN true
    ELSE len(list_filter(rivals, lambda g: raw.held_at(g[1], g[2], r.finished_at))) = 0 END;

-- Only the last run of each recipe on each scope is joined, however many nights have passed.

-- A row for each path and captioner: the latest from `cutline caption`. People's are in `photos`.
CREATE OR REPLACE VIEW captions AS
WITH last_runs AS (
    SELECT * FROM runs WHERE kind = 'archive'
    QUALIFY row_number() OVER (PARTITION BY scope, recipe ORDER BY started_at DESC) = 1
),
scopes AS (SELECT DISTINCT path, scope FROM raw.sightings WHERE archive AND state = 'image')
SELECT f.path, f.sha256, r.captioner, r.memory,
    raw.model_label(r.captioner, r.model, c.recipe) AS model, c.recipe, c.caption,
    raw.calibrated(c.confidence, c.recipe) AS confidence, r.run_id
FROM files f
JOIN scopes USING (path)
JOIN last_runs r USING (scope)
JOIN raw.caption_recipes s ON s.scope = r.scope AND s.own = r.recipe
JOIN raw.results c ON c.recipe = s.recipe AND raw.is_image(c.sha_prefix, c.sha256, f.sha256)
QUALIFY row_number() OVER (
    PARTITION BY f.path, r.captioner ORDER BY r.started_at DESC, s.rank, c.shard
) = 1;

-- A row for each saved archive.
--   roots: Those of its paths that are folders, files or URLs, and not lists or patterns.
CREATE OR REPLACE VIEW archives AS
SELECT name, paths, settings::JSON AS settings, created_at, roots, scope, cron, timezone, exports
FROM (FROM raw.archives QUALIFY row_number() OVER (PARTITION BY name ORDER BY entry DESC) = 1)
WHERE NOT removed;

-- How each run of a saved archive ended, its exports included.
CREATE OR REPLACE VIEW archive_runs AS
SELECT archive, started_at, finished_at, run_id, error, warning FROM stored.archive_runs;

-- Each path that now holds a photo, and its saved archive. Format 1 stored a captioner's failure
-- as the file's state, but kept the hash. In a view of `raw`, a bare name means the table there.
CREATE OR REPLACE VIEW raw.images AS
WITH roots AS (SELECT name, unnest(roots) AS root FROM main.archives),
listed AS (
    SELECT path, min(name) AS name FROM raw.sightings JOIN main.archives USING (scope)
    WHERE len(roots) < len(paths) GROUP BY path
)
SELECT f.path, f.sha256, coalesce(roots.name, listed.name) AS archive
FROM files f
LEFT JOIN roots ON starts_with(f.path || '/', root || '/') OR starts_with(f.path, root || '!/')
LEFT JOIN listed USING (path)
WHERE f.sha256 IS NOT NULL;

-- Every recipe that has served a path. The highest `precedence` that has a row counts: the
-- archive's own, newest first, and then the latest run's; of those that one run accepted, the best.
CREATE OR REPLACE VIEW raw.path_recipes AS
WITH last_runs AS (
    SELECT scope, stage, own, s.recipe, max(started_at) AS started_at,
        arg_max(run_id, started_at) AS run_id, arg_max(rank, started_at) AS rank
    FROM raw.run_recipes s JOIN main.runs USING (run_id)
    WHERE kind = 'archive' GROUP BY ALL
),
chosen AS (
    SELECT name AS archive, stage, recipe, max(entry) AS entry
    FROM raw.archive_recipes SEMI JOIN main.archives USING (name, created_at) GROUP BY ALL
),
dropped AS (
    SELECT path, stage, dropped_at FROM raw.sightings JOIN (
        SELECT scope, stage, max(started_at) AS dropped_at
        FROM raw.dropped_stages JOIN main.runs USING (run_id) WHERE status = 'completed' GROUP BY ALL
    ) USING (scope)
),
scopes AS (SELECT DISTINCT path, scope FROM raw.sightings WHERE archive AND sha256 IS NOT NULL)
SELECT i.path, i.sha256, i.archive, r.stage, r.recipe, r.run_id, r.started_at, r.rank,
    (coalesce(c.entry, ''), r.started_at, -r.rank) AS precedence
FROM raw.images i
JOIN scopes USING (path)
JOIN last_runs r USING (scope)
ANTI JOIN dropped d ON d.path = i.path AND d.stage = r.stage AND d.dropped_at > r.started_at
LEFT JOIN chosen c ON c.archive = i.archive AND c.stage = r.stage AND c.recipe = r.own;
