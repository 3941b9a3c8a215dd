-- A term that a rule has put in is from no vocabulary.
CREATE OR REPLACE VIEW raw.machine_keywords AS
WITH given AS (
    SELECT path, sha256, split_part(stage, ':', 2) AS vocabulary,
        unnest(terms) AS one, generate_subscripts(terms, 1) AS rank
    FROM latest.keyword_lists
),
replaced AS (
    SELECT given.*, raw.replaced_term(one.term, path, wrong_terms, rules) AS term
    FROM given, raw.rule_list('raw.rules', true)
)
SELECT path, sha256, if(term = one.term, vocabulary, NULL) AS vocabulary, term, one.score,
    rank::INTEGER AS rank, if(term = one.term, one.broader, []) AS broader
FROM replaced WHERE term <> '';

-- `keywords` are the machine's: each vocabulary's in order of rank, and each term once.
CREATE OR REPLACE VIEW raw.described AS
WITH joined AS (
    SELECT path, flatten(list_transform(
        list_sort(list({'stage': stage, 'terms': list_transform(terms, lambda one: one.term)})),
        lambda one: one.terms
    )) AS terms
    FROM latest.keyword_lists GROUP BY path
),
read AS (
    SELECT path, nullif(concat_ws(E'\n\n',
        nullif(max(text) FILTER (stage <> 'pages'), ''), nullif(max(text) FILTER (stage = 'pages'), '')
    ), '') AS text,
    -- Most readings that are less sure than this have a wrong letter. See docs/results.md.
    max(text) FILTER (certainty >= 0.97) AS sure_text
    FROM latest.texts GROUP BY path
)
SELECT i.path,
    raw.distinct_terms(k.terms, ['']) AS keywords, k.given AS terms_before_rules,
    k.terms AS terms_after_rules,
    t.text, t.sure_text, f.width, f.height, f.taken_at, f.pages
FROM raw.images i
LEFT JOIN (
    SELECT path, terms AS given,
        [raw.replaced_term(term, path, wrong_terms, rules) FOR term IN terms] AS terms
    FROM joined, raw.rule_list('raw.rules', true)
) k USING (path)
LEFT JOIN read t USING (path)
LEFT JOIN (
    SELECT path, width, height, taken_at, pages FROM latest.facts WHERE stage = 'facts'
) f USING (path);

CREATE OR REPLACE VIEW raw.twins AS
SELECT sha256, arg_max_null(twin, entry) AS twin FROM raw.near_copies GROUP BY sha256;

-- How many photos `cutline duplicates` has not compared.
CREATE OR REPLACE VIEW raw.uncompared AS
SELECT count(*) AS photos FROM raw.images ANTI JOIN raw.twins USING (sha256);

-- A row for each path that has a copy.
--   kind: exact, which is always current, or near, which is as `cutline duplicates` last found it.
CREATE OR REPLACE VIEW duplicates AS
SELECT left(coalesce(twin, sha256), 16) AS group_id, path,
    CASE WHEN count(*) OVER (PARTITION BY sha256) > 1 THEN 'exact' ELSE 'near' END AS kind, sha256
FROM raw.images LEFT JOIN raw.twins USING (sha256)
QUALIFY count(*) OVER (PARTITION BY coalesce(twin, sha256)) > 1;

-- The machine's caption of each path that has one, as the rules leave it.
CREATE OR REPLACE VIEW raw.machine_captions AS
WITH made AS (
    SELECT s.path, s.sha256, c.caption, raw.calibrated(c.confidence, c.recipe) AS confidence,
        r.captioner, r.memory, raw.model_label(r.captioner, r.model, c.recipe) AS model,
        s.recipe, s.run_id
    FROM raw.path_recipes s
    JOIN raw.results c ON c.recipe = s.recipe AND raw.is_image(c.sha_prefix, c.sha256, s.sha256)
    JOIN main.runs r ON r.run_id = s.run_id
    WHERE s.stage = 'caption'
    QUALIFY row_number() OVER (PARTITION BY s.path ORDER BY s.precedence DESC, c.shard) = 1
)
SELECT made.* REPLACE (raw.replaced_words(caption, path, rules) AS caption)
FROM made, raw.rule_list('raw.rules', false);

-- All that is said of each item, review apart.
CREATE OR REPLACE VIEW raw.undecided AS
SELECT w.* EXCLUDE (taken) RENAME (keywords AS people_keywords),
    m.caption AS machine_caption, m.captioner, m.model,
    m.confidence, m.memory, m.recipe, m.run_id, d.keywords AS machine_keywords, d.text, d.sure_text,
    d.width, d.height, coalesce(raw.moment(w.taken), d.taken_at) AS taken_at,
    coalesce(w.taken, d.taken_at::VARCHAR) AS taken, d.pages, d.terms_before_rules, d.terms_after_rules
FROM raw.written w LEFT JOIN raw.machine_captions m USING (path)
LEFT JOIN raw.described d USING (path);
