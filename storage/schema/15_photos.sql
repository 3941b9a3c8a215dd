-- A row for each path and stage that failed on it. What other stages made of the photo stands.
-- It shows while its recipe is the one that counts for the path, or the last one tried.
CREATE OR REPLACE VIEW stage_failures AS
WITH failed AS (
    FROM raw.stage_failures
    QUALIFY row_number() OVER (PARTITION BY recipe, sha256 ORDER BY entry DESC) = 1
        AND reason IS NOT NULL
),
tried AS (
    FROM raw.path_recipes SEMI JOIN failed USING (sha256, stage) WHERE rank = 0
    WINDOW own AS (PARTITION BY path, stage)
    QUALIFY precedence = max(precedence) OVER own OR started_at = max(started_at) OVER own
)
SELECT t.path, t.stage, t.recipe, f.reason, f.run_id, t.sha256
FROM tried t JOIN failed f USING (recipe, sha256)
QUALIFY row_number() OVER (PARTITION BY t.path, t.stage ORDER BY t.started_at DESC) = 1;

-- A row for each path that now holds a photo, with the caption that counts. Start here.
--   source: Where `caption` is from: review, catalogue, sidecar, embedded or machine.
--   status: unreviewed, approved, edited or rejected. After a rejection `caption` is null.
--   alt_text: A person's, from review or the photo's files, else the machine's or the reviewer's caption with any short lettering. Never a catalogue's or a file's description.
--   alt_status: As `status`, for `alt_text`.
--   machine_caption: The saved archive's captioner's, else the latest run's, whatever people wrote. The rules of `cutline replace` apply.
--   text: The print that was read in the picture. A blank line parts the pages.
--   taken: The date, as exact as its source: 1952, 1968-07 or 1974-08-17 12:00:00.
--   taken_at: The moment at which that begins.
--   decision: The `entry` of `decisions` that counts.
--   flag: Why it needs a look: replaced, new caption or shared sidecar.
--   object: The same for files that share a catalogue's row or parent, such as a front and its back.
CREATE OR REPLACE VIEW photos AS
SELECT path, sha256, caption, source, status, machine_caption, captioner, model, confidence,
    keywords, text, width, height, taken_at, archive, memory, recipe, run_id, decision, item, flag,
    coalesce(object, item) AS object, taken, pages, alt_text, alt_status
FROM raw.reviewed LEFT JOIN raw.objects USING (item);

-- The machine's keywords, and those of earlier runs that an approval has fixed.
CREATE OR REPLACE VIEW raw.given_keywords AS
WITH earlier AS (
    SELECT p.path, p.sha256, split_part(s.stage, ':', 2) AS vocabulary, unnest(terms) AS one,
        generate_subscripts(terms, 1) AS rank, decided_keywords, k.shard
    FROM raw.placed p JOIN raw.decided d USING (item)
    JOIN raw.keyword_lists k ON k.sha256 = d.decided_sha256
    JOIN (SELECT DISTINCT stage, recipe FROM raw.run_recipes) s ON s.recipe = k.recipe
    WHERE action <> 'reject'
)
(
    -- Rules may have made several terms into one.
    FROM raw.machine_keywords QUALIFY vocabulary IS NOT NULL
        OR row_number() OVER (PARTITION BY path, lower(term) ORDER BY vocabulary, rank) = 1
)
UNION ALL (
    SELECT path, sha256, vocabulary, one.term, one.score, rank::INTEGER, one.broader FROM earlier e
    ANTI JOIN raw.machine_keywords m ON m.path = e.path AND lower(m.term) = lower(e.one.term)
    WHERE list_contains(decided_keywords, one.term)
    QUALIFY row_number() OVER (PARTITION BY path, vocabulary, one.term ORDER BY shard DESC) = 1
);

-- `photos.keywords`, with a row for each term and each vocabulary that gave it.
--   vocabulary: Null for a term that no vocabulary gave.
--   broader: The terms above it.
--   source: machine, review, or people (a catalogue or the file's own metadata).
CREATE OR REPLACE VIEW keywords AS
WITH held AS (
    SELECT path, sha256, added, own_keywords, unnest(keywords) AS term FROM raw.reviewed
)
SELECT h.path, h.sha256, g.vocabulary, coalesce(g.term, h.term) AS term, g.score, g.rank,
    coalesce(g.broader, []) AS broader,
    CASE WHEN list_contains(added, h.term) THEN 'review'
        WHEN list_contains(own_keywords, h.term) THEN 'people'
        WHEN g.term IS NULL THEN 'review' ELSE 'machine'
    END AS source
FROM held h LEFT JOIN raw.given_keywords g ON g.path = h.path AND lower(g.term) = lower(h.term);
