-- Condition eras by the CDM's standard rules, for a database that has none.
-- A record with no end lasts until the next day. Records of one concept at most 30 days apart are one era.
WITH span AS (
    SELECT
        o.person_id,
        o.condition_concept_id,
        o.condition_start_date AS start_date,
        greatest(o.condition_start_date, coalesce(o.condition_end_date, o.condition_start_date + 1)) AS end_date
    FROM @condition_occurrence o
    WHERE o.condition_concept_id <> 0 AND o.condition_start_date IS NOT NULL
),
spaced AS (
    SELECT
        person_id, condition_concept_id, start_date, end_date,
        start_date - max(end_date) OVER (
            PARTITION BY person_id, condition_concept_id ORDER BY start_date, end_date
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS gap
    FROM span
),
numbered AS (
    SELECT
        person_id, condition_concept_id, start_date, end_date, gap,
        sum(CASE WHEN gap <= 30 THEN 0 ELSE 1 END) OVER (
            PARTITION BY person_id, condition_concept_id ORDER BY start_date, end_date
        ) AS era
    FROM spaced
)
SELECT
    row_number() OVER (ORDER BY person_id, condition_concept_id, era) AS condition_era_id,
    person_id,
    condition_concept_id,
    min(start_date) AS condition_era_start_date,
    max(end_date) AS condition_era_end_date,
    count(*) AS condition_occurrence_count
FROM numbered
GROUP BY person_id, condition_concept_id, era
