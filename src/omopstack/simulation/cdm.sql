-- The tables and columns of OMOP CDM 5.4.

CREATE TABLE person (person_id INT, gender_concept_id INT, year_of_birth INT, month_of_birth INT, day_of_birth INT,
    birth_datetime TIMESTAMP, race_concept_id INT, ethnicity_concept_id INT, location_id INT, provider_id INT,
    care_site_id INT, person_source_value TEXT, gender_source_value TEXT, gender_source_concept_id INT,
    race_source_value TEXT, race_source_concept_id INT, ethnicity_source_value TEXT, ethnicity_source_concept_id INT);

CREATE TABLE observation_period (observation_period_id INT, person_id INT, observation_period_start_date DATE,
    observation_period_end_date DATE, period_type_concept_id INT);

CREATE TABLE visit_occurrence (visit_occurrence_id INT, person_id INT, visit_concept_id INT, visit_start_date DATE,
    visit_start_datetime TIMESTAMP, visit_end_date DATE, visit_end_datetime TIMESTAMP, visit_type_concept_id INT,
    provider_id INT, care_site_id INT, visit_source_value TEXT, visit_source_concept_id INT,
    admitted_from_concept_id INT, admitted_from_source_value TEXT, discharged_to_concept_id INT,
    discharged_to_source_value TEXT, preceding_visit_occurrence_id INT);

CREATE TABLE visit_detail (visit_detail_id INT, person_id INT, visit_detail_concept_id INT,
    visit_detail_start_date DATE, visit_detail_start_datetime TIMESTAMP, visit_detail_end_date DATE,
    visit_detail_end_datetime TIMESTAMP, visit_detail_type_concept_id INT, provider_id INT, care_site_id INT,
    visit_detail_source_value TEXT, visit_detail_source_concept_id INT, admitted_from_concept_id INT,
    admitted_from_source_value TEXT, discharged_to_source_value TEXT, discharged_to_concept_id INT,
    preceding_visit_detail_id INT, parent_visit_detail_id INT, visit_occurrence_id INT);

CREATE TABLE condition_occurrence (condition_occurrence_id INT, person_id INT, condition_concept_id INT,
    condition_start_date DATE, condition_start_datetime TIMESTAMP, condition_end_date DATE,
    condition_end_datetime TIMESTAMP, condition_type_concept_id INT, condition_status_concept_id INT, stop_reason TEXT,
    provider_id INT, visit_occurrence_id INT, visit_detail_id INT, condition_source_value TEXT,
    condition_source_concept_id INT, condition_status_source_value TEXT);

CREATE TABLE drug_exposure (drug_exposure_id INT, person_id INT, drug_concept_id INT, drug_exposure_start_date DATE,
    drug_exposure_start_datetime TIMESTAMP, drug_exposure_end_date DATE, drug_exposure_end_datetime TIMESTAMP,
    verbatim_end_date DATE, drug_type_concept_id INT, stop_reason TEXT, refills INT, quantity DOUBLE, days_supply INT,
    sig TEXT, route_concept_id INT, lot_number TEXT, provider_id INT, visit_occurrence_id INT, visit_detail_id INT,
    drug_source_value TEXT, drug_source_concept_id INT, route_source_value TEXT, dose_unit_source_value TEXT);

CREATE TABLE procedure_occurrence (procedure_occurrence_id INT, person_id INT, procedure_concept_id INT,
    procedure_date DATE, procedure_datetime TIMESTAMP, procedure_end_date DATE, procedure_end_datetime TIMESTAMP,
    procedure_type_concept_id INT, modifier_concept_id INT, quantity INT, provider_id INT, visit_occurrence_id INT,
    visit_detail_id INT, procedure_source_value TEXT, procedure_source_concept_id INT, modifier_source_value TEXT);

CREATE TABLE device_exposure (device_exposure_id INT, person_id INT, device_concept_id INT,
    device_exposure_start_date DATE, device_exposure_start_datetime TIMESTAMP, device_exposure_end_date DATE,
    device_exposure_end_datetime TIMESTAMP, device_type_concept_id INT, unique_device_id TEXT, production_id TEXT,
    quantity INT, provider_id INT, visit_occurrence_id INT, visit_detail_id INT, device_source_value TEXT,
    device_source_concept_id INT, unit_concept_id INT, unit_source_value TEXT, unit_source_concept_id INT);

CREATE TABLE measurement (measurement_id INT, person_id INT, measurement_concept_id INT, measurement_date DATE,
    measurement_datetime TIMESTAMP, measurement_time TEXT, measurement_type_concept_id INT, operator_concept_id INT,
    value_as_number DOUBLE, value_as_concept_id INT, unit_concept_id INT, range_low DOUBLE, range_high DOUBLE,
    provider_id INT, visit_occurrence_id INT, visit_detail_id INT, measurement_source_value TEXT,
    measurement_source_concept_id INT, unit_source_value TEXT, unit_source_concept_id INT, value_source_value TEXT,
    measurement_event_id INT, meas_event_field_concept_id INT);

CREATE TABLE observation (observation_id INT, person_id INT, observation_concept_id INT, observation_date DATE,
    observation_datetime TIMESTAMP, observation_type_concept_id INT, value_as_number DOUBLE, value_as_string TEXT,
    value_as_concept_id INT, qualifier_concept_id INT, unit_concept_id INT, provider_id INT, visit_occurrence_id INT,
    visit_detail_id INT, observation_source_value TEXT, observation_source_concept_id INT, unit_source_value TEXT,
    qualifier_source_value TEXT, value_source_value TEXT, observation_event_id INT, obs_event_field_concept_id INT);

CREATE TABLE death (person_id INT, death_date DATE, death_datetime TIMESTAMP, death_type_concept_id INT,
    cause_concept_id INT, cause_source_value TEXT, cause_source_concept_id INT);

CREATE TABLE note (note_id INT, person_id INT, note_date DATE, note_datetime TIMESTAMP, note_type_concept_id INT,
    note_class_concept_id INT, note_title TEXT, note_text TEXT, encoding_concept_id INT, language_concept_id INT,
    provider_id INT, visit_occurrence_id INT, visit_detail_id INT, note_source_value TEXT, note_event_id INT,
    note_event_field_concept_id INT);

CREATE TABLE note_nlp (note_nlp_id INT, note_id INT, section_concept_id INT, snippet TEXT, "offset" TEXT,
    lexical_variant TEXT, note_nlp_concept_id INT, note_nlp_source_concept_id INT, nlp_system TEXT, nlp_date DATE,
    nlp_datetime TIMESTAMP, term_exists TEXT, term_temporal TEXT, term_modifiers TEXT);

CREATE TABLE specimen (specimen_id INT, person_id INT, specimen_concept_id INT, specimen_type_concept_id INT,
    specimen_date DATE, specimen_datetime TIMESTAMP, quantity DOUBLE, unit_concept_id INT, anatomic_site_concept_id INT,
    disease_status_concept_id INT, specimen_source_id TEXT, specimen_source_value TEXT, unit_source_value TEXT,
    anatomic_site_source_value TEXT, disease_status_source_value TEXT);

CREATE TABLE fact_relationship (domain_concept_id_1 INT, fact_id_1 INT, domain_concept_id_2 INT, fact_id_2 INT,
    relationship_concept_id INT);

CREATE TABLE location (location_id INT, address_1 TEXT, address_2 TEXT, city TEXT, state TEXT, zip TEXT, county TEXT,
    location_source_value TEXT, country_concept_id INT, country_source_value TEXT, latitude DOUBLE, longitude DOUBLE);

CREATE TABLE care_site (care_site_id INT, care_site_name TEXT, place_of_service_concept_id INT, location_id INT,
    care_site_source_value TEXT, place_of_service_source_value TEXT);

CREATE TABLE provider (provider_id INT, provider_name TEXT, npi TEXT, dea TEXT, specialty_concept_id INT,
    care_site_id INT, year_of_birth INT, gender_concept_id INT, provider_source_value TEXT, specialty_source_value TEXT,
    specialty_source_concept_id INT, gender_source_value TEXT, gender_source_concept_id INT);

CREATE TABLE payer_plan_period (payer_plan_period_id INT, person_id INT, payer_plan_period_start_date DATE,
    payer_plan_period_end_date DATE, payer_concept_id INT, payer_source_value TEXT, payer_source_concept_id INT,
    plan_concept_id INT, plan_source_value TEXT, plan_source_concept_id INT, sponsor_concept_id INT,
    sponsor_source_value TEXT, sponsor_source_concept_id INT, family_source_value TEXT, stop_reason_concept_id INT,
    stop_reason_source_value TEXT, stop_reason_source_concept_id INT);

CREATE TABLE cost (cost_id INT, cost_event_id INT, cost_domain_id TEXT, cost_type_concept_id INT,
    currency_concept_id INT, total_charge DOUBLE, total_cost DOUBLE, total_paid DOUBLE, paid_by_payer DOUBLE,
    paid_by_patient DOUBLE, paid_patient_copay DOUBLE, paid_patient_coinsurance DOUBLE, paid_patient_deductible DOUBLE,
    paid_by_primary DOUBLE, paid_ingredient_cost DOUBLE, paid_dispensing_fee DOUBLE, payer_plan_period_id INT,
    amount_allowed DOUBLE, revenue_code_concept_id INT, revenue_code_source_value TEXT, drg_concept_id INT,
    drg_source_value TEXT);

CREATE TABLE drug_era (drug_era_id INT, person_id INT, drug_concept_id INT, drug_era_start_date DATE,
    drug_era_end_date DATE, drug_exposure_count INT, gap_days INT);

CREATE TABLE dose_era (dose_era_id INT, person_id INT, drug_concept_id INT, unit_concept_id INT, dose_value DOUBLE,
    dose_era_start_date DATE, dose_era_end_date DATE);

CREATE TABLE condition_era (condition_era_id INT, person_id INT, condition_concept_id INT,
    condition_era_start_date DATE, condition_era_end_date DATE, condition_occurrence_count INT);

CREATE TABLE episode (episode_id INT, person_id INT, episode_concept_id INT, episode_start_date DATE,
    episode_start_datetime TIMESTAMP, episode_end_date DATE, episode_end_datetime TIMESTAMP, episode_parent_id INT,
    episode_number INT, episode_object_concept_id INT, episode_type_concept_id INT, episode_source_value TEXT,
    episode_source_concept_id INT);

CREATE TABLE episode_event (episode_id INT, event_id INT, episode_event_field_concept_id INT);

CREATE TABLE metadata (metadata_id INT, metadata_concept_id INT, metadata_type_concept_id INT, name TEXT,
    value_as_string TEXT, value_as_concept_id INT, value_as_number DOUBLE, metadata_date DATE,
    metadata_datetime TIMESTAMP);

CREATE TABLE cdm_source (cdm_source_name TEXT, cdm_source_abbreviation TEXT, cdm_holder TEXT, source_description TEXT,
    source_documentation_reference TEXT, cdm_etl_reference TEXT, source_release_date DATE, cdm_release_date DATE,
    cdm_version TEXT, cdm_version_concept_id INT, vocabulary_version TEXT);

CREATE TABLE concept (concept_id INT, concept_name TEXT, domain_id TEXT, vocabulary_id TEXT, concept_class_id TEXT,
    standard_concept TEXT, concept_code TEXT, valid_start_date DATE, valid_end_date DATE, invalid_reason TEXT);

CREATE TABLE vocabulary (vocabulary_id TEXT, vocabulary_name TEXT, vocabulary_reference TEXT, vocabulary_version TEXT,
    vocabulary_concept_id INT);

CREATE TABLE domain (domain_id TEXT, domain_name TEXT, domain_concept_id INT);

CREATE TABLE concept_class (concept_class_id TEXT, concept_class_name TEXT, concept_class_concept_id INT);

CREATE TABLE concept_relationship (concept_id_1 INT, concept_id_2 INT, relationship_id TEXT, valid_start_date DATE,
    valid_end_date DATE, invalid_reason TEXT);

CREATE TABLE relationship (relationship_id TEXT, relationship_name TEXT, is_hierarchical TEXT, defines_ancestry TEXT,
    reverse_relationship_id TEXT, relationship_concept_id INT);

CREATE TABLE concept_synonym (concept_id INT, concept_synonym_name TEXT, language_concept_id INT);

CREATE TABLE concept_ancestor (ancestor_concept_id INT, descendant_concept_id INT, min_levels_of_separation INT,
    max_levels_of_separation INT);

CREATE TABLE source_to_concept_map (source_code TEXT, source_concept_id INT, source_vocabulary_id TEXT,
    source_code_description TEXT, target_concept_id INT, target_vocabulary_id TEXT, valid_start_date DATE,
    valid_end_date DATE, invalid_reason TEXT);

CREATE TABLE drug_strength (drug_concept_id INT, ingredient_concept_id INT, amount_value DOUBLE,
    amount_unit_concept_id INT, numerator_value DOUBLE, numerator_unit_concept_id INT, denominator_value DOUBLE,
    denominator_unit_concept_id INT, box_size INT, valid_start_date DATE, valid_end_date DATE, invalid_reason TEXT);

CREATE TABLE cohort (cohort_definition_id INT, subject_id INT, cohort_start_date DATE, cohort_end_date DATE);

CREATE TABLE cohort_definition (cohort_definition_id INT, cohort_definition_name TEXT,
    cohort_definition_description TEXT, definition_type_concept_id INT, cohort_definition_syntax TEXT,
    subject_concept_id INT, cohort_initiation_date DATE);
