-- How many of some entries' records in the windows have no concept, and so can be in no era.
SELECT count(*) AS records, count(*) FILTER (WHERE coalesce(r.@concept_column, 0) = 0) AS unmapped
FROM @entries e
JOIN @records r ON r.person_id = e.subject_id
WHERE r.@start_column - e.index_date BETWEEN @start_day AND @end_day
