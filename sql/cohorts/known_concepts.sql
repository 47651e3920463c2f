-- Which of the concepts that a study's concept sets list are in the site's vocabulary.
SELECT
    l.concept_id,
    EXISTS (SELECT 1 FROM @concept c WHERE c.concept_id = l.concept_id) AS in_concept,
    EXISTS (SELECT 1 FROM @concept_ancestor a WHERE a.ancestor_concept_id = l.concept_id) AS in_hierarchy
FROM @listed l
