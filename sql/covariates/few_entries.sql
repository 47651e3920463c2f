-- The same entries. PostgreSQL's planner takes them for few, and so hashes them instead of the table they are joined to.
SELECT
    unnest(array_agg(f.entry_row)) AS entry_row,
    unnest(array_agg(f.subject_id)) AS subject_id,
    unnest(array_agg(f.index_date)) AS index_date
FROM @entries f
