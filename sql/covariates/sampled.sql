-- The records of the sampled people alone.
SELECT @columns
FROM @records t
WHERE t.person_id IN (SELECT e.subject_id FROM @entries e)
