-- Which of the images that are `wanted` have no vector, or no caption of this recipe.
WITH images AS NOT MATERIALIZED (FROM wanted WHERE state = 'image')
SELECT position FROM images ANTI JOIN embedded USING (sha256) WHERE $embeds
UNION
SELECT position FROM images ANTI JOIN (FROM raw.results WHERE recipe = $recipe) USING (sha256)
WHERE $recipe <> ''
