-- The concepts that conditions are rolled up to: those well below "Clinical finding", and twenty nearer to it,
-- apart from the ones whose names mark them as mere headings.
SELECT c.concept_id
FROM @concept_ancestor finding
JOIN @concept c ON c.concept_id = finding.descendant_concept_id
WHERE finding.ancestor_concept_id = 441840
    AND (
        finding.min_levels_of_separation > 2
        OR c.concept_id IN (
            72404, 76784, 137977, 192671, 258449, 313878, 375258, 433595, 433736, 433778,
            434157, 434621, 437312, 438555, 439847, 441408, 4145627, 4171917, 4299449, 40483532
        )
    )
    AND c.domain_id = 'Condition'
    AND NOT (
        c.concept_name LIKE 'Disease of%' OR c.concept_name LIKE 'Disorder of%'
        OR c.concept_name LIKE 'Finding of%' OR c.concept_name LIKE 'Injury of%'
        OR c.concept_name LIKE '%finding' OR c.concept_name LIKE '%by mechanism'
        OR c.concept_name LIKE '%by site' OR c.concept_name LIKE '%by body site'
        OR c.concept_name LIKE '%of anatomical site' OR c.concept_name LIKE '%of body region'
        OR c.concept_name LIKE '%of specific body structure%'
    )
