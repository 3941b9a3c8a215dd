-- An entry of format 2 may have reached several items. It shows the one that has had its path.

-- The log of review, to which entries are only ever added. An item's latest counts.
--   action: approve, edit or reject (the caption), approve_alt_text, edit_alt_text, reject_alt_text, add_keyword, remove_keyword or undo.
--   alt_text: As the person saw it or wrote it.
--   replaced: The text that an edit took the place of.
--   undoes: The `entry` that an undo takes back.
CREATE OR REPLACE VIEW decisions AS
WITH reached AS (
    SELECT e.entry, coalesce(min(p.item), min(e.item)) AS item
    FROM raw.entry_items e JOIN raw.decisions d USING (entry)
    LEFT JOIN raw.item_places p ON p.item = e.item AND p.path = d.path GROUP BY e.entry
)
SELECT sha256, path, action, caption, author, decided_at, keyword, replaced, undoes, entry,
    coalesce(d.item, r.item) AS item, alt_text
FROM stored.decisions d LEFT JOIN reached r USING (entry);

-- Each entry of the log, once for every item that it is about.
CREATE OR REPLACE VIEW raw.assigned AS
FROM stored.decisions WHERE item IS NOT NULL
UNION ALL SELECT d.* REPLACE (
    e.item AS item, e.sha256 AS sha256, e.keywords AS keywords, e.texts AS texts,
    coalesce(d.is_note, nullif(
        coalesce(d.replaced, d.caption) IN (SELECT description FROM raw.catalogue_rows), false
    )) AS is_note
)
FROM stored.decisions d JOIN stored.entry_items e USING (entry);
