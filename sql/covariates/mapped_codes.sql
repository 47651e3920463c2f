-- The SNOMED concepts that the codes of one vocabulary map to.
SELECT code.concept_code, snomed.concept_id
FROM @concept code
JOIN @concept_relationship m ON m.concept_id_1 = code.concept_id
JOIN @concept snomed ON snomed.concept_id = m.concept_id_2
WHERE code.vocabulary_id = @vocabulary_id AND m.relationship_id = 'Maps to' AND snomed.vocabulary_id = 'SNOMED'
