-- The first intensive care stay of each hospital admission, with what the study needs to know of the patient.
-- One stay is often split over several rows: those that overlap, or lie at most an hour apart, are merged.
-- entry_time is NULL where a row of the admission has no usable times. @icu_concepts lists the kinds of unit.
WITH part AS (
    SELECT
        d.person_id,
        d.visit_occurrence_id,
        d.visit_detail_start_datetime AS entry_time,
        d.visit_detail_end_datetime AS exit_time,
        max(d.visit_detail_end_datetime) OVER (
            PARTITION BY d.person_id, d.visit_occurrence_id
            ORDER BY d.visit_detail_start_datetime, d.visit_detail_end_datetime
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS previous_exit
    FROM @visit_detail d
    WHERE d.visit_detail_concept_id IN (SELECT c.concept_id FROM @icu_concepts c)
),
numbered AS (
    SELECT
        person_id,
        visit_occurrence_id,
        entry_time,
        exit_time,
        sum(CASE WHEN entry_time > previous_exit + INTERVAL '1 hour' THEN 1 ELSE 0 END) OVER (
            PARTITION BY person_id, visit_occurrence_id ORDER BY entry_time, exit_time
        ) AS earlier_stays
    FROM part
),
first_stay AS (
    SELECT
        person_id,
        visit_occurrence_id,
        CASE WHEN bool_and(coalesce(exit_time >= entry_time, FALSE)) THEN min(entry_time) END AS entry_time,
        max(CASE WHEN earlier_stays = 0 THEN exit_time END) AS exit_time
    FROM numbered
    GROUP BY person_id, visit_occurrence_id
),
admission AS (
    SELECT
        v.person_id,
        v.visit_occurrence_id,
        min(v.visit_start_date) AS start_date,
        max(v.visit_end_date) AS end_date,
        -- Emergency room and inpatient visit; emergency room in a hospital; emergency room visit.
        bool_or(v.visit_concept_id IN (262, 8870, 9203)) AS emergency,
        bool_or(v.discharged_to_concept_id = 4216643) AS discharged_dead
    FROM @visit_occurrence v
    JOIN first_stay s ON s.person_id = v.person_id AND s.visit_occurrence_id = v.visit_occurrence_id
    GROUP BY v.person_id, v.visit_occurrence_id
),
first_discharge AS (
    SELECT v.person_id, min(v.visit_end_date) AS end_date
    FROM @visit_occurrence v
    WHERE v.visit_concept_id IN (9201, 262, 8870)
    GROUP BY v.person_id
),
died AS (
    SELECT d.person_id, min(d.death_date) AS death_date FROM @death d GROUP BY d.person_id
)
SELECT DISTINCT
    s.person_id,
    s.visit_occurrence_id,
    s.entry_time,
    s.exit_time,
    p.birth_datetime,
    p.year_of_birth,
    p.month_of_birth,
    p.day_of_birth,
    CASE p.gender_concept_id WHEN 8507 THEN TRUE WHEN 8532 THEN FALSE END AS male,
    coalesce(p.race_concept_id IN (8516, 38003599), FALSE) AS black,
    CASE
        WHEN p.ethnicity_concept_id = 38003563 THEN 'Hispanic'
        WHEN p.race_concept_id IN (8527, 38003614) THEN 'White'
        WHEN p.race_concept_id IN (8516, 38003599) THEN 'Black'
        WHEN p.race_concept_id = 8515 THEN 'Asian'
        -- Concept 0 is unknown, and so is the meaning of a site's own concepts.
        WHEN p.race_concept_id BETWEEN 1 AND 1999999999 THEN 'Other'
    END AS ethnicity,
    coalesce(a.emergency, FALSE) AS emergency,
    coalesce(f.end_date < a.start_date, FALSE) AS admitted_before,
    coalesce(a.discharged_dead OR died.death_date <= a.end_date, FALSE) AS died
FROM first_stay s
JOIN admission a ON a.person_id = s.person_id AND a.visit_occurrence_id = s.visit_occurrence_id
JOIN @person p ON p.person_id = s.person_id
LEFT JOIN first_discharge f ON f.person_id = s.person_id
LEFT JOIN died ON died.person_id = s.person_id
