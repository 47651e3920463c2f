-- Stands in for an empty concept_ancestor: each concept, known or named by the query, is its own ancestor.
SELECT
    concept_id AS ancestor_concept_id,
    concept_id AS descendant_concept_id,
    0 AS min_levels_of_separation,
    0 AS max_levels_of_separation
FROM (SELECT c.concept_id FROM @concept c UNION SELECT unnest(ARRAY[@named])) concepts
