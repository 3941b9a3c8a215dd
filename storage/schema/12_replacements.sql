CREATE OR REPLACE VIEW raw.rules AS
FROM raw.replacements
QUALIFY row_number() OVER (PARTITION BY rule ORDER BY entry DESC) = 1 AND NOT undone;

-- The rules of `cutline replace` that stand. Each works on what the earlier ones left.
--   rule: Its number, for `cutline replace --undo --rule N`.
--   is_keyword: Whether it changes a keyword, and not words in captions.
--   folders: Where it holds. An empty name means everywhere.
CREATE OR REPLACE VIEW replacements AS
SELECT rule, old, new, is_keyword, folders, author, decided_at FROM raw.rules ORDER BY rule;

-- The rules of one kind as a single row, which is joined to every photo.
CREATE OR REPLACE MACRO raw.rule_list(source, of_keywords) AS TABLE
SELECT list(lower(old)) AS wrong_terms,
    list({'old': lower(old), 'new': new, 'folders': folders, 'forms': forms} ORDER BY rule) AS rules
FROM query_table(source) WHERE is_keyword = of_keywords;

CREATE OR REPLACE MACRO raw.lies_in(path, folders) AS
len([f FOR f IN folders IF f = '' OR starts_with(path, f || '/') OR starts_with(path, f || '!/')]) > 0;

-- With every word between marks, a plain `replace` finds whole words.
-- review/decisions/replacing.py writes the forms, marked in the same way.
CREATE OR REPLACE MACRO raw.replaced_words(caption, path, rules) AS
CASE WHEN rules IS NULL THEN caption ELSE list_reduce(rules, lambda text, rule: if(
    contains(lower(text), rule.old) AND raw.lies_in(path, rule.folders),
    replace(list_reduce(
        rule.forms, lambda marked, form: replace(marked, form[1], form[2]),
        '. ' || regexp_replace(text, '[\w\x{c0}-\x{1fff}]+(-[\w\x{c0}-\x{1fff}]+)*', E'\x01\\0\x01', 'g')
    ), E'\x01', '')[3:],
    text
), caption) END;

-- Empty for a keyword that is dropped.
CREATE OR REPLACE MACRO raw.replaced_term(term, path, wrong_terms, rules) AS
CASE WHEN list_contains(wrong_terms, lower(term)) THEN list_reduce(rules, lambda own, rule: if(
    lower(own) = rule.old AND raw.lies_in(path, rule.folders), rule.new, own
), term) ELSE term END;
