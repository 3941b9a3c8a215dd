-- The last reading of each sidecar that has ever said anything, by each name that it is for.
CREATE OR REPLACE VIEW raw.readings AS
SELECT unnest(if(photos IS NULL, [raw.stem(sidecar)], [raw.folded(one) FOR one IN photos])) AS name,
    * EXCLUDE (shard, photos), photos IS NOT NULL AS is_takeout
FROM (
    FROM raw.sidecar_readings SEMI JOIN (
        FROM raw.sidecar_readings
        WHERE len(descriptions) + len(keywords) > 0 OR coalesce(taken, digitized, alt_text) IS NOT NULL
    ) USING (sidecar)
    QUALIFY row_number() OVER (PARTITION BY sidecar ORDER BY entry DESC) = 1
);

-- When a date such as 1952 or 1968-07 begins.
CREATE OR REPLACE MACRO raw.moment(taken) AS
try_cast(taken || '0000-01-01 00:00:00'[length(taken) + 1:] AS TIMESTAMP);

-- What people wrote about each item outside review, by where they wrote it.
CREATE OR REPLACE VIEW raw.written AS
WITH placed AS MATERIALIZED (FROM raw.placed),
readings AS MATERIALIZED (FROM raw.readings),
named_now AS (
    SELECT item, r.*, 0 AS place FROM placed p JOIN readings r ON r.name = raw.folded(p.path)
    UNION ALL SELECT item, r.*, 1 FROM placed p JOIN readings r ON r.name = raw.stem(p.path)
),
-- A photo that moved without its sidecar keeps what that says, until it has another.
left_behind AS (
    SELECT DISTINCT h.item, r.*, 2 AS place FROM (
        SELECT item, path, unnest([raw.folded(path), raw.stem(path)]) AS name FROM raw.holders
        WHERE NOT is_there AND len(coalesce(withheld, [])) = 0
    ) h JOIN readings r USING (name)
    ANTI JOIN named_now n ON n.sidecar = r.sidecar
    WHERE h.item NOT IN (SELECT item FROM named_now)
),
named AS (FROM named_now UNION ALL FROM left_behind),
-- What an export copied into a sidecar counts where it came from, and changes when that does.
lent AS (
    SELECT item, list(DISTINCT caption) AS texts
    FROM (FROM raw.sidecars WHERE kind = 'keyword') n
    JOIN raw.item_places p ON raw.stem(p.path) = raw.stem(n.path) GROUP BY item
),
owned AS (
    SELECT n.*, coalesce(list_contains(owners, item), true) AS is_own,
        (is_takeout, place, sidecar) AS rank, coalesce(copied, []) AS marked,
        list_intersect(marked, coalesce(l.texts, [])) AS borrowed
    FROM named n LEFT JOIN lent l USING (item)
),
beside AS (
    SELECT item, flatten(list(descriptions)) AS every_text,
        flatten(list(raw.without(descriptions, marked) ORDER BY rank) FILTER (is_own)) AS descriptions,
        flatten(list(list_intersect(descriptions[:1], marked)) FILTER (is_own)) AS quoted,
        flatten(list(descriptions) FILTER (is_takeout)) AS takeout,
        flatten(list(raw.without(keywords, borrowed) ORDER BY rank) FILTER (is_own)) AS keywords,
        flatten(list(raw.without(paths, borrowed) ORDER BY rank) FILTER (is_own)) AS paths,
        arg_min(taken, rank) FILTER (is_own) AS taken, min(digitized) FILTER (is_own) AS digitized,
        arg_min(alt_text, rank) FILTER (is_own) AS alt_text,
        bool_and(is_takeout) FILTER (is_own AND taken IS NOT NULL) AS is_utc,
        flatten(list([{'text': one, 'at': changed_at} FOR one IN descriptions])) AS changes,
        flatten(list(deleted_keywords) FILTER (is_own)) AS deleted_keywords,
        flatten(list(erased)) AS erased, max(changed_at) FILTER (len(erased) > 0) AS erased_at,
        bool_or(len(owners) = 0 AND len(descriptions) + len(keywords) > 0) AS is_shared
    FROM owned GROUP BY item
),
inside AS MATERIALIZED (
    FROM (
        FROM raw.embedded WHERE len(descriptions) + len(keywords) > 0
            OR coalesce(taken, digitized, alt_text) IS NOT NULL
    ) e ANTI JOIN (FROM raw.embedded WHERE paths IS NOT NULL) again
        ON again.sha256 = e.sha256 AND e.paths IS NULL
    QUALIFY row_number() OVER (PARTITION BY sha256 ORDER BY shard DESC) = 1
),
-- Texts that were in a file all along, but that format 2 did not read, or read garbled.
overlooked AS (
    SELECT item, flatten(list(raw.without(i.descriptions, e.descriptions))) AS texts
    FROM (FROM inside WHERE len(descriptions) > 0) i
    JOIN (FROM raw.embedded WHERE paths IS NULL) e USING (sha256)
    JOIN raw.item_places USING (sha256) GROUP BY item
),
returned AS MATERIALIZED (
    FROM raw.sidecars WHERE kind = 'xmp' AND caption IN (
        SELECT unnest(descriptions || [alt_text]) FROM readings
        UNION ALL SELECT unnest(descriptions || [alt_text]) FROM inside
    )
),
gathered AS (
    SELECT p.*, c.description AS catalogue, b.changes, b.erased_at, b.is_shared, b.deleted_keywords,
        coalesce(b.erased, []) AS erased, coalesce(o.texts, []) AS own,
        raw.without(b.descriptions, withheld) AS beside,
        raw.without(b.takeout, withheld) AS takeout,
        -- A copy of the photo's description stands in for it, if the photo has lost its own.
        list_concat(i.descriptions, raw.without(b.quoted, withheld)) AS inside,
        list_concat(b.every_text, i.descriptions) AS file_texts,
        -- All that a catalogue or a file says of it, or said of the picture that it displaced.
        list_concat([c.description, d.description], raw.without(file_texts, own)) AS notes,
        [one FOR one IN [if(displaced IS NULL, b.alt_text, NULL), i.alt_text]
            IF one IS NOT NULL AND NOT list_contains(own, one)][1] AS file_alt_text,
        list_concat(b.takeout, u.texts, []) AS overlooked,
        list_concat(raw.without(b.keywords, withheld), i.keywords, []) AS file_keywords,
        list_concat(c.keywords, file_keywords) AS keywords,
        list_concat(b.paths, i.paths, []) AS keyword_paths,
        coalesce(i.taken, i.digitized) AS files_date,
        -- A sidecar's date wins, unless it is the day of scanning, or the file's own in UTC.
        CASE WHEN displaced IS NOT NULL THEN files_date
            WHEN b.taken[:10] = i.digitized[:10] AND i.taken < i.digitized[:10] THEN i.taken
            WHEN is_utc AND abs(epoch(raw.moment(b.taken) - raw.moment(files_date))) <= 14 * 3600
                THEN files_date
            WHEN b.taken IS NOT NULL THEN b.taken
            WHEN raw.moment(b.digitized) + INTERVAL 1 DAY < raw.moment(files_date) THEN b.digitized
            ELSE coalesce(files_date, b.digitized)
        END AS taken
    FROM placed p
    LEFT JOIN raw.records c USING (item)
    LEFT JOIN beside b USING (item)
    LEFT JOIN inside i USING (sha256)
    LEFT JOIN overlooked u USING (item)
    LEFT JOIN raw.exported('returned') o USING (item)
    LEFT JOIN raw.records d ON d.item = p.displaced
),
chosen AS (
    SELECT *, raw.without(beside, own)[1] AS sidecar, raw.without(inside, own)[1] AS embedded
    FROM gathered
)
SELECT item, path, sha256, archive, is_placed, displaced, withheld, catalogue, sidecar, embedded,
    keywords, file_keywords, keyword_paths, file_texts, takeout, overlooked, erased, erased_at, taken,
    notes, file_alt_text, coalesce(deleted_keywords, []) AS deleted_keywords,
    list_filter(changes, lambda one: one.text = sidecar)[1].at AS sidecar_changed_at,
    CASE WHEN displaced IS NOT NULL THEN 'replaced' WHEN is_shared THEN 'shared sidecar' END AS doubt
FROM chosen;

CREATE OR REPLACE VIEW raw.people_keywords AS
SELECT path, sha256,
    unnest(raw.distinct_terms(list_concat(keywords, restored_keywords, added), removed)) AS term
FROM raw.written LEFT JOIN raw.decided USING (item);
