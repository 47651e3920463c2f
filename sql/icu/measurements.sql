-- Per stay and variable: the first day's mean and minimum, and the highest creatinine from 24 to 72 hours.
-- The first day of a laboratory test runs from 6 hours before entry to 24 after; that of a vital sign from entry.
-- Both ends of every window count. Values outside the limits are dropped, not clipped. @stays is stays.sql.
WITH variable (name, concept_id, is_lab, at_most, under) AS (
    VALUES
        ('bicarbonate', 3016293, TRUE, 10000, NULL),
        ('creatinine', 3016723, TRUE, 150, NULL),
        ('chloride', 3014576, TRUE, 10000, NULL),
        ('chloride', 3018572, TRUE, 10000, NULL),
        ('haemoglobin', 3000963, TRUE, 50, NULL),
        ('platelets', 3024929, TRUE, 10000, NULL),
        ('potassium', 3023103, TRUE, 30, NULL),
        ('potassium', 3005456, TRUE, 30, NULL),
        ('ptt', 3018677, TRUE, 150, NULL),
        ('inr', 3022217, TRUE, 50, NULL),
        ('prothrombin_time', 3034426, TRUE, 150, NULL),
        ('white_cells', 3000905, TRUE, 1000, NULL),
        ('heart_rate', 3027018, FALSE, NULL, 300),
        ('systolic_bp', 3004249, FALSE, NULL, 400),
        ('systolic_bp', 21492239, FALSE, NULL, 400),
        ('diastolic_bp', 3012888, FALSE, NULL, 300),
        ('diastolic_bp', 21492240, FALSE, NULL, 300),
        ('respiratory_rate', 3024171, FALSE, NULL, 70),
        ('temperature', 3020891, FALSE, NULL, 50),
        ('spo2', 40762499, FALSE, 100, NULL),
        ('spo2', 3016502, FALSE, 100, NULL),
        ('glucose', 3004501, FALSE, NULL, NULL),
        ('glucose', 3034962, FALSE, NULL, NULL)
),
reading AS (
    SELECT
        s.person_id,
        s.visit_occurrence_id,
        v.name,
        v.at_most,
        v.under,
        m.measurement_datetime <= s.entry_time + INTERVAL '24 hours' AS first_day,
        m.measurement_datetime >= s.entry_time + INTERVAL '24 hours' AS follow_up,
        CASE
            -- One concept holds both Celsius and Fahrenheit.
            WHEN v.name = 'temperature' AND m.value_as_number > 70 AND m.value_as_number < 120
                THEN (m.value_as_number - 32) / 1.8
            WHEN v.name = 'temperature' AND m.value_as_number <= 10 THEN NULL
            -- From micromoles per litre, grams per litre and millimoles per litre to the paper's units.
            WHEN v.name = 'creatinine' AND m.unit_concept_id = 8749 THEN m.value_as_number / 88.42
            WHEN v.name = 'haemoglobin' AND m.unit_concept_id = 8636 THEN m.value_as_number / 10
            WHEN v.name = 'glucose' AND m.unit_concept_id = 8753 THEN m.value_as_number * 18.016
            ELSE m.value_as_number
        END AS amount
    FROM @measurement m
    JOIN variable v ON v.concept_id = m.measurement_concept_id
    JOIN @stays s ON s.person_id = m.person_id
    WHERE m.measurement_datetime >= s.entry_time - CASE WHEN v.is_lab THEN 6 ELSE 0 END * INTERVAL '1 hour'
        AND m.measurement_datetime <= s.entry_time + CASE WHEN v.name = 'creatinine' THEN 72 ELSE 24 END * INTERVAL '1 hour'
),
usable AS (
    -- Sums of decimals are exact, so a mean is the same in any order of rows and on either engine.
    SELECT person_id, visit_occurrence_id, name, first_day, follow_up, CAST(amount AS DECIMAL(18, 5)) AS amount
    FROM reading
    WHERE amount > 0 AND amount <= coalesce(at_most, 1e9) AND amount < coalesce(under, 1e9)
)
SELECT
    person_id,
    visit_occurrence_id,
    name,
    CAST(sum(amount) FILTER (WHERE first_day) * 100000 AS DOUBLE PRECISION)
        / nullif(100000 * count(amount) FILTER (WHERE first_day), 0) AS mean,
    CAST(min(amount) FILTER (WHERE first_day) AS DOUBLE PRECISION) AS lowest,
    CAST(max(amount) FILTER (WHERE follow_up) AS DOUBLE PRECISION) AS highest_later
FROM usable
GROUP BY person_id, visit_occurrence_id, name
