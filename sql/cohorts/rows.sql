-- The rows of a cohort, as they leave the database. An entry with no end date ends on the day that it starts.
SELECT
    CAST(@cohort_definition_id AS BIGINT) AS cohort_definition_id,
    CAST(@subject_id AS BIGINT) AS subject_id,
    CAST(@cohort_start_date AS DATE) AS cohort_start_date,
    coalesce(CAST(@cohort_end_date AS DATE), CAST(@cohort_start_date AS DATE)) AS cohort_end_date
FROM (
@rows
) cohort_rows
WHERE @is_wanted
