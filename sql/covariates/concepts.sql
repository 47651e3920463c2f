-- What the vocabulary says of some concepts.
SELECT c.concept_id, c.concept_name, c.concept_class_id, coalesce(c.invalid_reason, '') = '' AS is_valid
FROM @wanted w
JOIN @concept c ON c.concept_id = w.concept_id
