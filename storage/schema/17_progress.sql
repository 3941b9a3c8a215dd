-- The vocabularies that each photo gets its keywords from.
CREATE OR REPLACE VIEW raw.vocabularies AS
SELECT path, split_part(stage, ':', 2) AS vocabulary FROM latest.keyword_lists;

-- How far review has come: in all, in each folder, and by each person. `cutline status` prints it.
--   per: total, folder or person. A person's row counts their decisions that stand.
--   name: The folder, without those within it, or the person.
--   to_review: Photos whose caption or alt text waits, as in the review app's queue.
--   approved: Captions, as are `edited` and `rejected`.
--   by_people: Captions from a catalogue or a file, which need no review.
--   alt_text_ready: Photos whose alt text has been approved or edited.
CREATE OR REPLACE VIEW review_progress AS
WITH judged AS MATERIALIZED (
    SELECT item, regexp_replace(path, '/[^/]*$', '') AS folder, decision, alt_status,
        raw.review_state(flag, status, source) AS state,
        if(alt_follows, decision, alt_decision) AS alt_decision,
        source = 'review' AS is_decided
    FROM raw.reviewed
),
authors AS MATERIALIZED (SELECT entry, min(author) AS author FROM raw.decisions GROUP BY entry),
texts AS (
    SELECT item, folder, if(is_decided AND state <> 'todo', author, NULL) AS author, state,
        NULL AS alt_status
    FROM judged LEFT JOIN authors ON entry = decision
    UNION ALL
    SELECT item, folder, if(alt_status <> 'unreviewed', author, NULL), NULL, alt_status
    FROM judged LEFT JOIN authors ON entry = alt_decision
)
SELECT ['folder', 'person', 'total'][grouping(folder, author)] AS per,
    coalesce(folder, author) AS name, count(DISTINCT item) AS photos,
    count(DISTINCT item) FILTER (state = 'todo' OR alt_status = 'unreviewed') AS to_review,
    count(*) FILTER (state = 'approved') AS approved, count(*) FILTER (state = 'edited') AS edited,
    count(*) FILTER (state = 'rejected') AS rejected, count(*) FILTER (state = 'people') AS by_people,
    count(*) FILTER (alt_status IN ('approved', 'edited')) AS alt_text_ready,
    count(*) FILTER (alt_status = 'unreviewed') AS alt_text_to_review
FROM texts GROUP BY GROUPING SETS ((), folder, author)
HAVING grouping(author) = 1 OR author IS NOT NULL ORDER BY per DESC, name;
