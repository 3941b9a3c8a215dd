-- The review app runs this file too, so it may read nothing but `raw.assigned`.

CREATE OR REPLACE VIEW raw.applied AS
SELECT d.*, u.item IS NOT NULL AS undone
FROM raw.assigned d
LEFT JOIN (SELECT DISTINCT item, undoes FROM raw.assigned WHERE action = 'undo') u
    ON u.item = d.item AND u.undoes = d.entry
WHERE d.action <> 'undo';

-- What the log comes to for each item.
CREATE OR REPLACE VIEW raw.decided AS
WITH logged AS MATERIALIZED (FROM raw.applied),
verdicts AS (
    SELECT item, entry AS decision, action, caption AS decided_caption, sha256 AS decided_sha256,
        keywords AS decided_keywords, texts AS decided_texts, is_note AS decided_note,
        regexp_extract(replace(alt_text, coalesce(replaced, caption), ''), 'It reads "([^"]+)"\.$', 1)
            AS seen_lettering
    FROM logged WHERE action IN ('approve', 'edit', 'reject') AND NOT undone
    QUALIFY row_number() OVER (PARTITION BY item ORDER BY entry DESC) = 1
),
alt_verdicts AS (
    SELECT item, entry AS alt_decision, split_part(action, '_', 1) AS alt_action,
        alt_text AS decided_alt_text,
        list(coalesce(replaced, alt_text)) OVER (PARTITION BY item) AS seen_alt_texts
    FROM logged WHERE ends_with(action, '_alt_text') AND NOT undone
    QUALIFY row_number() OVER (PARTITION BY item ORDER BY entry DESC) = 1
),
past AS (
    SELECT item, list(caption) FILTER (action = 'reject' AND NOT undone) AS rejected,
        list(replaced) FILTER (action = 'edit' AND NOT undone) AS corrected,
        bool_or(action = 'edit' AND NOT undone AND source IN ('catalogue', 'sidecar', 'embedded'))
            AS rewrote_note,
        arg_max({'text': replaced, 'source': source}, entry)
            FILTER (undone AND action = 'edit' AND source IN ('sidecar', 'embedded')) AS restored,
        list_sort(list(keyword) FILTER (undone AND source = 'file')) AS restored_keywords
    FROM logged WHERE action IN ('edit', 'reject', 'remove_keyword') GROUP BY item
),
terms AS (
    SELECT item, arg_max(keyword, entry) AS term, arg_max(action, entry) = 'add_keyword' AS is_added
    FROM logged WHERE keyword IS NOT NULL AND NOT undone GROUP BY item, lower(keyword)
),
lists AS (
    SELECT item, list_sort(list(term) FILTER (is_added)) AS added,
        list_sort(list(lower(term)) FILTER (NOT is_added)) AS removed
    FROM terms GROUP BY item
)
FROM verdicts FULL JOIN alt_verdicts USING (item) FULL JOIN past USING (item)
FULL JOIN lists USING (item);

-- Each term once, whatever its letter case, and none of those in `removed`.
CREATE OR REPLACE MACRO raw.distinct_terms(terms, removed) AS
list_transform([[lower(term) FOR term IN terms]], lambda lowered: list_filter(terms,
    lambda term, place: list_position(lowered, lower(term)) = place
        AND NOT coalesce(list_contains(removed, lower(term)), false)
))[1];

CREATE OR REPLACE MACRO raw.without(texts, others) AS
list_filter(texts, lambda one: NOT list_contains(others, one));
