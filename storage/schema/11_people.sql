CREATE OR REPLACE VIEW decisions AS
SELECT sha256, path, action, caption, author, decided_at, keyword, replaced, undoes, entry
FROM stored.decisions;

-- Files that differ only in their metadata share a picture.
CREATE OR REPLACE VIEW raw.pictures AS SELECT sha256, picture FROM raw.embedded;

-- Each entry of the log, once for every file that has held its picture.
CREATE OR REPLACE VIEW raw.applied AS
WITH pictured AS (
    SELECT entry, picture FROM raw.decisions WHERE picture IS NOT NULL
    UNION SELECT entry, p.picture FROM raw.decisions JOIN raw.pictures p USING (sha256)
),
reached AS (
    SELECT entry, sha256 FROM raw.decisions
    UNION SELECT entry, sha256 FROM pictured JOIN raw.pictures USING (picture)
)
SELECT r.sha256, d.* EXCLUDE (sha256),
    entry IN (SELECT undoes FROM raw.decisions WHERE undoes IS NOT NULL) AS undone
FROM reached r JOIN raw.decisions d USING (entry);

-- What the log comes to for each image.
CREATE OR REPLACE VIEW raw.decided AS
WITH verdicts AS (
    SELECT sha256, max(entry) AS entry, arg_max(action, entry) AS action,
        arg_max_null(caption, entry) AS caption
    FROM raw.applied WHERE action IN ('approve', 'edit', 'reject') AND NOT undone GROUP BY sha256
),
terms AS (
    SELECT sha256, arg_max(keyword, entry) AS term, arg_max(action, entry) = 'add_keyword' AS added
    FROM raw.applied WHERE keyword IS NOT NULL AND action <> 'undo' AND NOT undone
    GROUP BY sha256, lower(keyword)
),
lists AS (
    SELECT sha256, list_sort(list(term) FILTER (added)) AS added,
        list(lower(term)) FILTER (NOT added) AS removed
    FROM terms GROUP BY sha256
)
FROM verdicts FULL JOIN lists USING (sha256);

-- Each term once, whatever its letter case, and none of those in `removed`.
CREATE OR REPLACE MACRO raw.distinct_terms(terms, removed) AS
list_filter(terms, lambda term, place: NOT coalesce(list_contains(removed, lower(term)), false)
    AND list_position(list_transform(terms, lambda other: lower(other)), lower(term)) = place);

-- Names are compared as a drive that is shared with Windows and macOS compares them.
CREATE OR REPLACE MACRO raw.folded(path) AS lower(nfc_normalize(path));
CREATE OR REPLACE MACRO raw.stem(path) AS regexp_replace(raw.folded(path), '\.[^./]*$', '');

-- What exports wrote that has come back in a sidecar or a photo, under each hash of its picture.
CREATE OR REPLACE VIEW raw.returned AS
WITH own AS (
    SELECT path, sha256, caption FROM raw.sidecars
    WHERE kind = 'xmp' AND caption IN (
        SELECT unnest(descriptions) FROM raw.sidecar_readings
        UNION ALL SELECT unnest(descriptions) FROM raw.embedded
    )
)
SELECT raw.stem(path) AS stem, sha256, caption FROM own
UNION
SELECT NULL, twin.sha256, caption
FROM own JOIN raw.pictures USING (sha256) JOIN raw.pictures twin USING (picture);

-- A row follows its picture. Of several catalogues, the latest that fills a field gives it.
CREATE OR REPLACE VIEW catalogue AS
WITH standing AS (
    FROM raw.catalogue_rows
    QUALIFY entry > coalesce(max(entry) FILTER (path IS NULL) OVER (PARTITION BY catalogue), '')
),
pictured AS (
    SELECT entry, picture FROM standing WHERE picture IS NOT NULL
    UNION SELECT entry, p.picture FROM standing JOIN raw.pictures p USING (sha256)
),
reached AS (
    SELECT entry, sha256 FROM standing
    UNION SELECT entry, sha256 FROM pictured JOIN raw.pictures USING (picture)
),
joined AS (
    SELECT i.path, i.sha256, s.* EXCLUDE (path, sha256)
    FROM raw.images i JOIN reached USING (sha256) JOIN standing s USING (entry)
    QUALIFY row_number() OVER (
        PARTITION BY i.path, s.catalogue ORDER BY s.path = i.path DESC, entry DESC
    ) = 1
)
SELECT path, sha256, arg_max(description, entry) AS description, arg_max(title, entry) AS title,
    arg_max(place, entry) AS place, arg_max(date, entry) AS date,
    coalesce(arg_max(keywords, entry) FILTER (len(keywords) > 0), []) AS keywords,
    arg_max(catalogue, entry) AS catalogue
FROM joined GROUP BY path, sha256;

-- What people wrote about each photo outside review, by where they wrote it.
CREATE OR REPLACE VIEW raw.written AS
WITH readings AS (
    FROM raw.sidecar_readings
    SEMI JOIN (FROM raw.sidecar_readings WHERE len(descriptions) + len(keywords) > 0) USING (sidecar)
    QUALIFY row_number() OVER (PARTITION BY sidecar ORDER BY entry DESC) = 1
),
beside AS (
    SELECT raw.stem(sidecar) AS name, flatten(list(descriptions ORDER BY sidecar)) AS descriptions,
        flatten(list(keywords ORDER BY sidecar)) AS keywords
    FROM readings GROUP BY name
),
inside AS (
    SELECT sha256, arg_max(descriptions, shard) AS descriptions, arg_max(keywords, shard) AS keywords
    FROM raw.embedded WHERE len(descriptions) + len(keywords) > 0 GROUP BY sha256
),
own_by_name AS (SELECT stem, list(caption) AS texts FROM raw.returned GROUP BY stem),
own_by_image AS (SELECT sha256, list(caption) AS texts FROM raw.returned GROUP BY sha256),
gathered AS (
    SELECT i.path, i.sha256, i.archive, c.description,
        list_concat(whole.descriptions, stem.descriptions) AS beside, inside.descriptions AS inside,
        list_concat(n.texts, m.texts, []) AS own,
        list_concat(c.keywords, whole.keywords, stem.keywords, inside.keywords, []) AS keywords
    FROM raw.images i
    LEFT JOIN catalogue c ON c.path = i.path
    LEFT JOIN beside whole ON whole.name = raw.folded(i.path)
    LEFT JOIN beside stem ON stem.name = raw.stem(i.path)
    LEFT JOIN inside ON inside.sha256 = i.sha256
    LEFT JOIN own_by_name n ON n.stem = raw.stem(i.path)
    LEFT JOIN own_by_image m ON m.sha256 = i.sha256
)
SELECT path, sha256, archive, description AS catalogue,
    list_filter(beside, lambda text: NOT list_contains(own, text))[1] AS sidecar,
    list_filter(inside, lambda text: NOT list_contains(own, text))[1] AS embedded, keywords
FROM gathered;

CREATE OR REPLACE VIEW raw.people_keywords AS
SELECT path, sha256, unnest(raw.distinct_terms(list_concat(keywords, added), removed)) AS term
FROM raw.written LEFT JOIN raw.decided USING (sha256);
