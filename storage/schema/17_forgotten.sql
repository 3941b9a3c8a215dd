-- A row for each use of `cutline forget`. It does not say which photos those were.
--   action: forget, or undo for photos that were let in again.
CREATE OR REPLACE VIEW forgotten AS
SELECT decided_at, author, action, photos FROM stored.forgotten WHERE action IS NOT NULL;

-- A row for each file or folder that an export, a report or a trial's sheet was written to.
--   destination: `-` for standard output.
CREATE OR REPLACE VIEW exports AS FROM stored.exports;
