-- Drug eras by the CDM's standard rules, for a database that has none.
-- An exposure counts for each of its ingredients. With no end it lasts for its days of supply, or else until the
-- next day. Exposures to one ingredient at most 30 days apart are one era.
-- An ingredient stands for itself, and so does every drug if concept_ancestor is empty.
WITH ingredient AS (
    SELECT c.concept_id
    FROM @concept c
    WHERE c.concept_class_id = 'Ingredient' AND c.vocabulary_id IN ('RxNorm', 'RxNorm Extension')
),
content AS (
    SELECT a.descendant_concept_id AS drug_id, a.ancestor_concept_id AS ingredient_id
    FROM @concept_ancestor a
    JOIN ingredient ON ingredient.concept_id = a.ancestor_concept_id
    UNION
    SELECT concept_id, concept_id FROM ingredient
),
span AS (
    SELECT
        e.person_id,
        coalesce(content.ingredient_id, e.drug_concept_id) AS drug_concept_id,
        e.drug_exposure_start_date AS start_date,
        greatest(
            e.drug_exposure_start_date,
            coalesce(
                e.drug_exposure_end_date,
                e.drug_exposure_start_date + greatest(CAST(e.days_supply AS INTEGER), 1)
            )
        ) AS end_date
    FROM @drug_exposure e
    LEFT JOIN content ON content.drug_id = e.drug_concept_id
    WHERE e.drug_concept_id <> 0 AND e.drug_exposure_start_date IS NOT NULL
        AND (content.drug_id IS NOT NULL OR NOT EXISTS (SELECT 1 FROM @concept_ancestor a))
),
spaced AS (
    SELECT
        person_id, drug_concept_id, start_date, end_date,
        start_date - max(end_date) OVER (
            PARTITION BY person_id, drug_concept_id ORDER BY start_date, end_date
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS gap
    FROM span
),
numbered AS (
    SELECT
        person_id, drug_concept_id, start_date, end_date, gap,
        sum(CASE WHEN gap <= 30 THEN 0 ELSE 1 END) OVER (
            PARTITION BY person_id, drug_concept_id ORDER BY start_date, end_date
        ) AS era
    FROM spaced
)
SELECT
    row_number() OVER (ORDER BY person_id, drug_concept_id, era) AS drug_era_id,
    person_id,
    drug_concept_id,
    min(start_date) AS drug_era_start_date,
    max(end_date) AS drug_era_end_date,
    count(*) AS drug_exposure_count,
    CAST(sum(CASE WHEN gap BETWEEN 1 AND 30 THEN gap ELSE 0 END) AS BIGINT) AS gap_days
FROM numbered
GROUP BY person_id, drug_concept_id, era
