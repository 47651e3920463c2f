-- The sampled entries' records that reach into a window, with days counted from the index date.
SELECT
    e.entry_row,
    coalesce(r.@concept_column, 0) AS concept_id,
    CAST(r.@start_column - e.index_date AS INTEGER) AS first_day@more_columns
FROM @entries e
JOIN @records r ON r.person_id = e.subject_id
WHERE r.@start_column - e.index_date <= @end_day
    AND (@reaches_a_window)
