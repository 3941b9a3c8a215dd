-- A failure shows while its recipe is the one that counts for the path, or the last one tried.
CREATE OR REPLACE VIEW stage_failures AS
WITH failed AS (
    FROM raw.stage_failures
    QUALIFY row_number() OVER (PARTITION BY recipe, sha256 ORDER BY entry DESC) = 1
        AND reason IS NOT NULL
),
tried AS (
    FROM raw.path_recipes SEMI JOIN failed USING (sha256, stage)
    WINDOW own AS (PARTITION BY path, stage)
    QUALIFY precedence = max(precedence) OVER own OR started_at = max(started_at) OVER own
)
SELECT t.path, t.stage, t.recipe, f.reason, f.run_id, t.sha256
FROM tried t JOIN failed f USING (recipe, sha256)
QUALIFY row_number() OVER (PARTITION BY t.path, t.stage ORDER BY t.started_at DESC) = 1;

-- The machine's caption of each path that has one.
CREATE OR REPLACE VIEW raw.machine_captions AS
SELECT s.path, s.sha256, c.caption, c.confidence, r.captioner, r.memory, r.model, s.recipe, s.run_id
FROM raw.path_recipes s
JOIN raw.results c ON c.recipe = s.recipe AND raw.is_image(c.sha_prefix, c.sha256, s.sha256)
JOIN main.runs r ON r.run_id = s.run_id
WHERE s.stage = 'caption'
QUALIFY row_number() OVER (PARTITION BY s.path ORDER BY s.precedence DESC, c.shard) = 1;

-- Each photo as it would be without review: a person's text, else the machine's.
CREATE OR REPLACE VIEW raw.undecided AS
SELECT w.path, w.sha256, coalesce(w.catalogue, w.sidecar, w.embedded, m.caption) AS caption,
    CASE WHEN w.catalogue IS NOT NULL THEN 'catalogue' WHEN w.sidecar IS NOT NULL THEN 'sidecar'
        WHEN w.embedded IS NOT NULL THEN 'embedded' WHEN m.caption IS NOT NULL THEN 'machine'
    END AS source,
    m.caption AS machine_caption, m.captioner, m.model, m.confidence,
    w.keywords AS people_keywords, d.keywords AS machine_keywords, d.text, d.width, d.height,
    d.taken_at, w.archive, m.memory, m.recipe, m.run_id
FROM raw.written w LEFT JOIN raw.machine_captions m USING (path)
LEFT JOIN raw.described d USING (path);

-- The one answer to "what is this photo's caption".
CREATE OR REPLACE VIEW photos AS
SELECT path, sha256,
    CASE WHEN d.action IS NULL THEN u.caption WHEN d.action <> 'reject' THEN d.caption END AS caption,
    CASE WHEN d.action IS NULL THEN source ELSE 'review' END AS source,
    CASE d.action WHEN 'approve' THEN 'approved' WHEN 'edit' THEN 'edited'
        WHEN 'reject' THEN 'rejected' ELSE 'unreviewed'
    END AS status,
    machine_caption, captioner, model, confidence,
    CASE WHEN len(people_keywords) = 0 AND added IS NULL AND removed IS NULL THEN machine_keywords
        ELSE raw.distinct_terms(list_concat(people_keywords, added, machine_keywords), removed)
    END AS keywords,
    text, width, height, taken_at, archive, memory, recipe, run_id, d.entry AS decision
FROM raw.undecided u LEFT JOIN raw.decided d USING (sha256);
