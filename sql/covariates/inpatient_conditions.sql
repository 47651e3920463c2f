-- Conditions that start during an inpatient visit.
SELECT c.person_id, c.condition_concept_id, c.condition_start_date
FROM @condition_occurrence c
WHERE EXISTS (
    SELECT 1
    FROM @visit_occurrence v
    JOIN @inpatient i ON i.concept_id = v.visit_concept_id
    WHERE v.person_id = c.person_id
        AND c.condition_start_date BETWEEN v.visit_start_date AND coalesce(v.visit_end_date, v.visit_start_date)
)
