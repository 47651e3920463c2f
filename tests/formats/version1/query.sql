SELECT person_id AS subject_id, death_date AS cohort_start_date, death_date AS cohort_end_date
FROM @cdm_database_schema.death
