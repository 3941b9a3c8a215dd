-- The vocabularies that each photo gets its keywords from.
CREATE OR REPLACE VIEW raw.vocabularies AS
SELECT path, split_part(stage, ':', 2) AS vocabulary FROM latest.keyword_lists;
