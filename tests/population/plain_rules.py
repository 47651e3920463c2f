"""The population's rules in plain Python, over the tables of `random_cdm`."""


def plain_entries(tables, target, restrict):
    born = {row[0]: row[2] for row in tables["person"]}
    ends = {}
    for person, index, end in sorted(target):
        ends[person, index] = end
    if restrict["firstExposureOnly"]:
        ends = {
            (person, index): min(end for (other, _), end in ends.items() if other == person)
            for person, index in ends
            if (person, index) == min(key for key in ends if key[0] == person)
        }
    entries = []
    for (person, index), end in ends.items():
        periods = [row for row in tables["observation_period"] if row[0] == person and row[1] <= index <= row[2]]
        if not periods or born.get(person) is None:
            continue
        first, last = min(row[1] for row in periods), max(row[2] for row in periods)
        study_start, study_end = restrict["studyStartDate"], restrict["studyEndDate"]
        if (study_start and index < study_start) or (study_end and index >= study_end):
            continue
        if (index - first).days >= restrict["washoutPeriod"]:
            entry = {"person": person, "index": index, "end": end, "from": first, "to": last, "all": entries}
            entry["age"] = index.year - born[person]
            entry["follow_up"] = (min(last, study_end or last) - index).days
            entry["in_cohort"] = (min(end, study_end or end) - index).days
            entries.append(entry)
    return entries


def plain_population(entries, outcome, settings):
    """Rows of (row, subject_id, cohort_start_date, outcome_count, time_at_risk, survival_time)."""
    rows = []
    for row, entry in enumerate(entries):
        person, index = entry["person"], entry["index"]
        start = settings["riskWindowStart"] + entry["in_cohort"] * (settings["startAnchor"] == "cohort end")
        end = settings["riskWindowEnd"] + entry["in_cohort"] * (settings["endAnchor"] == "cohort end")
        end = min(end, entry["follow_up"])
        if settings["restrictTarToCohortEnd"] and any(other["in_cohort"] > 0 for other in entries):
            end = min(end, entry["in_cohort"])
        days = {(date - index).days for who, date, _ in outcome if who == person and date >= entry["from"]}
        days = {day for day in days if day <= entry["follow_up"]}
        events = sorted(day for day in days if start <= day <= end)
        prior = any(-settings["priorOutcomeLookback"] < day < start for day in days)
        if settings["requireTimeAtRisk"]:
            at_risk = end - start >= settings["minTimeAtRisk"] or (settings["includeAllOutcomes"] and events)
        else:
            at_risk = end >= start
        if (
            at_risk
            and not (settings["firstExposureOnly"] and any(other["person"] == person for other in entries[:row]))
            and (index - entry["from"]).days >= settings["washoutPeriod"]
            and not (settings["removeSubjectsWithPriorOutcome"] and prior)
        ):
            count = min(len(events), 1) if settings["binary"] else len(events)
            rows.append((row, person, index, count, end - start + 1, (events[0] if events else end) - start + 1))
    return rows
