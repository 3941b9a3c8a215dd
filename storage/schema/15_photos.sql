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

-- The one answer to "what is this photo's caption".
CREATE OR REPLACE VIEW photos AS
SELECT i.path, i.sha256, m.caption,
    CASE WHEN m.caption IS NOT NULL THEN 'machine' END AS source, 'unreviewed' AS status,
    m.caption AS machine_caption, m.captioner, m.model, m.confidence,
    NULL::VARCHAR[] AS keywords, NULL::VARCHAR AS text,
    NULL::INTEGER AS width, NULL::INTEGER AS height, NULL::TIMESTAMP AS taken_at,
    i.archive, m.memory, m.recipe, m.run_id
FROM raw.images i LEFT JOIN raw.machine_captions m USING (path);
