-- The review app runs this file too, so it may read nothing but `raw.undecided` and 13_decided.sql.

-- What was read in a picture, if it is as short as a sign. A line counts if it has a word and no
-- stray symbols. That leaves out a negative's number, and most of what OCR imagines.
CREATE OR REPLACE MACRO raw.lettering(text) AS
CASE WHEN length(text) <= 100 THEN rtrim(array_to_string([
    trim(line) FOR line IN string_split(replace(text, '"', ''), E'\n')
    IF NOT regexp_matches(line, '[*+<=>\[\\\]^_`{|}~]') AND regexp_matches(strip_accents(line),
        '(?i)\b([a-z]{2,}[aeiouy][a-z]*|[a-z][aeiouy][a-z]+|[aeiouy][a-z]{2,})\b'
        || '|[\x{370}-\x{1fff}\x{3040}-\x{d7af}]{3}')
], ' '), ' .,:;') END;

-- Longer lettering is prose, which OCR reads worse. The whole must fit IPTC's 250 characters.
CREATE OR REPLACE MACRO raw.with_lettering(caption, lettering) AS
CASE WHEN length(lettering) BETWEEN 1 AND 60 AND length(caption) + length(lettering) <= 235
    AND NOT (regexp_matches(caption, '["“]') OR contains(lower(caption), lower(lettering)))
THEN regexp_replace(caption, '([^.!?])$', '\1.') || ' It reads "' || lettering || '".'
ELSE caption END;

-- What counts for each item, and all that a decision on it needs to know.
CREATE OR REPLACE VIEW raw.reviewed AS
WITH weighed AS (
    SELECT *,
        CASE WHEN action IS NULL THEN CASE WHEN catalogue IS NOT NULL THEN 'catalogue'
                WHEN sidecar IS NOT NULL THEN 'sidecar'
                -- An export may have put an edit in its place, before that edit was undone.
                WHEN restored.text IS NOT NULL AND NOT list_contains(erased, restored.text)
                    AND (embedded IS NULL OR restored.source = 'sidecar') THEN 'restored'
                WHEN embedded IS NOT NULL THEN 'embedded'
                WHEN machine_caption IS NOT NULL THEN 'machine' END
            -- A person who changes the description in the files after review has the last word.
            WHEN sidecar <> coalesce(decided_caption, '') AND (
                sidecar_changed_at > decision
                OR NOT (list_contains(decided_texts, sidecar) OR list_contains(overlooked, sidecar))
            ) THEN 'sidecar'
            WHEN embedded <> coalesce(decided_caption, '') AND sha256 <> decided_sha256
                AND NOT list_contains(decided_texts, embedded)
                AND NOT list_contains(overlooked, embedded) THEN 'embedded'
            ELSE 'review'
        END AS winner,
        -- Alt text that a person put in the files counts as an edit, until review overrules it.
        file_alt_text IS NOT NULL AND NOT coalesce(list_contains(seen_alt_texts, file_alt_text), false)
            AS is_files_alt_text
    FROM raw.undecided LEFT JOIN raw.decided USING (item)
),
settled AS (
    SELECT * REPLACE (
            if(is_files_alt_text, 'edit', alt_action) AS alt_action,
            if(is_files_alt_text, file_alt_text, decided_alt_text) AS decided_alt_text
        ),
        CASE winner WHEN 'catalogue' THEN catalogue WHEN 'sidecar' THEN sidecar
            WHEN 'embedded' THEN embedded WHEN 'restored' THEN restored.text
            WHEN 'machine' THEN machine_caption ELSE if(action <> 'reject', decided_caption, NULL)
        END AS caption,
        if(winner = 'restored', restored.source, winner) AS source,
        CASE WHEN action IS NULL THEN 'unreviewed'
            WHEN action = 'edit' OR winner <> 'review' THEN 'edited'
            WHEN action = 'approve' THEN 'approved' ELSE 'rejected'
        END AS status,
        -- Approval fixes the keywords, but for those that a person then deletes from the sidecar.
        CASE WHEN action IN ('approve', 'edit') THEN raw.without(
            decided_keywords, [one.term FOR one IN deleted_keywords IF one.at > decision]
        ) WHEN removed IS NULL THEN machine_keywords
        -- A keyword that a person removed stays out, whatever a rule has made of it.
        ELSE raw.distinct_terms([
            term FOR term, place IN terms_after_rules
            IF NOT list_contains(removed, lower(terms_before_rules[place]))
        ], ['']) END AS other_keywords,
        list_concat(
            -- A catalogue changes a reviewed photo's keywords no more than its caption.
            CASE WHEN action IN ('approve', 'edit') THEN [
                term FOR term IN people_keywords
                IF list_contains(list_concat(decided_keywords, file_keywords), term)
            ] ELSE people_keywords END,
            restored_keywords, added
        ) AS own_keywords,
        if(action = 'reject' AND winner = 'review', list_filter(
            [catalogue, machine_caption],
            lambda one: one IS NOT NULL
                AND NOT (list_contains(decided_texts, one) OR list_contains(rejected, one))
        )[1], NULL) AS newer
    FROM weighed
),
shown AS (
    SELECT * EXCLUDE (doubt),
        if(len(own_keywords) = 0 AND removed IS NULL, other_keywords,
            raw.distinct_terms(list_concat(own_keywords, other_keywords), removed)) AS keywords,
        coalesce(caption, newer, decided_caption) AS shown,
        CASE WHEN newer IS NOT NULL THEN 'new caption' WHEN action IS NULL THEN doubt END AS flag,
        -- Changes whenever people's work on the item does.
        left(md5(concat_ws('|', item, decision, alt_decision, file_alt_text, added, removed,
            if(winner = 'machine', NULL, caption))), 12) AS revision,
        -- A note is a description from a catalogue or a file. It seldom says what can be seen.
        CASE WHEN source IS DISTINCT FROM 'review' THEN coalesce(source <> 'machine', false)
            WHEN newer IS NOT NULL THEN newer IS NOT DISTINCT FROM catalogue
            ELSE coalesce(decided_note, decided_caption IN (sidecar, embedded), false)
        END AS is_note
    FROM settled
),
sourced AS (
    -- What is written in a note's place may be a note too, so it waits before it is alt text.
    SELECT *, alt_action IS NULL AND NOT is_note
            AND NOT coalesce(action = 'edit' AND rewrote_note, false) AS alt_follows,
        action IN ('approve', 'edit') AND NOT coalesce(decided_note, is_note) AS is_reviewers,
        CASE WHEN is_reviewers THEN decided_caption WHEN NOT is_note THEN shown
            WHEN NOT coalesce(list_contains(rejected, machine_caption), false) THEN machine_caption
        END AS alt_caption,
        -- A verdict fixes the lettering that the person saw, and lets in none that they did not.
        if(is_reviewers, seen_lettering, raw.lettering(sure_text)) AS lettering
    FROM shown
),
derived AS (
    SELECT *, if(alt_action IN ('approve', 'edit'), decided_alt_text,
        raw.with_lettering(alt_caption, lettering)) AS shown_alt_text
    FROM sourced
)
SELECT *,
    if(alt_action = 'reject' OR alt_follows AND status = 'rejected', NULL, shown_alt_text) AS alt_text,
    CASE WHEN alt_follows THEN status
        WHEN alt_action = 'approve' THEN 'approved' WHEN alt_action = 'edit' THEN 'edited'
        WHEN alt_action = 'reject' AND shown_alt_text IS NOT DISTINCT FROM decided_alt_text
        THEN 'rejected' ELSE 'unreviewed'
    END AS alt_status,
    left(md5(concat_ws('|', revision, shown, keywords, shown_alt_text)), 16) AS version
FROM derived;
