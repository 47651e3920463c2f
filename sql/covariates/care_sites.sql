-- Each entry's care site: that of a visit detail on the index date, or of a visit on it, or the person's own.
SELECT entry_row, care_site_id
FROM (
    SELECT
        e.entry_row,
        coalesce(d.care_site_id, v.care_site_id, p.care_site_id) AS care_site_id,
        row_number() OVER (
            PARTITION BY e.entry_row
            ORDER BY d.visit_detail_end_date, v.visit_end_date, coalesce(d.care_site_id, v.care_site_id, p.care_site_id)
        ) AS place
    FROM @entries e
    JOIN @person p ON p.person_id = e.subject_id
    LEFT JOIN @visit_occurrence v
        ON v.person_id = e.subject_id AND e.index_date BETWEEN v.visit_start_date AND v.visit_end_date
    LEFT JOIN @visit_detail d
        ON d.person_id = e.subject_id AND e.index_date BETWEEN d.visit_detail_start_date AND d.visit_detail_end_date
    WHERE coalesce(d.care_site_id, v.care_site_id, p.care_site_id) IS NOT NULL
) candidate
WHERE place = 1
