-- Which of a study's cohort ids have rows in the site's cohort table.
SELECT DISTINCT c.cohort_definition_id FROM @cohort c WHERE c.cohort_definition_id IN (@ids)
