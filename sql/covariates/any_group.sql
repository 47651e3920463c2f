-- One row if the hierarchy has any group at all.
SELECT 1 AS found
FROM @concept_ancestor a
WHERE a.ancestor_concept_id IN (
@groups
)
LIMIT 1
