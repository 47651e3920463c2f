-- Every column of every table and view in a DuckDB file. All can be read.
SELECT schema_name, table_name, column_name, data_type, true
FROM duckdb_columns()
WHERE database_name = 'site_file'
ORDER BY table_oid, column_index
