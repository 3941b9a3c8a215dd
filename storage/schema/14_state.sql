-- The review app runs this file too.

-- Where a photo's caption stands in review: todo, approved, edited, rejected, or people, if someone
-- wrote it elsewhere.
CREATE OR REPLACE MACRO raw.review_state(flag, status, source) AS
CASE WHEN flag IS NOT NULL THEN 'todo' WHEN status <> 'unreviewed' THEN status
    WHEN source <> 'machine' THEN 'people' ELSE 'todo'
END;
