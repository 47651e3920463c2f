-- The descendants of some concepts.
SELECT a.ancestor_concept_id AS ancestor_id, a.descendant_concept_id AS concept_id
FROM @wanted w
JOIN @concept_ancestor a ON a.ancestor_concept_id = w.concept_id
