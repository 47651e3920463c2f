"""What raises the risk of each outcome of the bundled study. Directions are clinical commonplaces; sizes are invented.

An effect is a log rate ratio. Its cause is a disease, a class of antidepressant, `age` (per 20 years over 50),
`female`, or one of three standard normal traits: `frailty`, `severity` of the depression, and `intolerance` of its
treatment. No record before the index date says anything of intolerance, so the outcomes that share it stay
correlated whatever the covariates.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Outcome:
    rate: float  # episodes per 1,000 people in the year after the index date, where every cause is zero
    system: str
    effects: dict[str, float]
    care: Literal["clinic", "hospital", "eye"] = "clinic"
    repeats: float = 0.4  # mean number of later records of one episode


OUTCOMES = {
    "acute_liver_injury": Outcome(0.45, "digestive", {"alcohol": 1.8, "cancer": 0.9, "frailty": 0.3}, "hospital"),
    "acute_myocardial_infarction": Outcome(
        2, "circulatory", {"age": 0.6, "female": -0.4, "coronary": 1.3, "diabetes": 0.6, "kidney": 0.5}, "hospital", 1
    ),
    "alopecia": Outcome(3, "skin", {"female": 1.1, "cancer": 1.0, "arthritis": 0.9, "age": -0.2}),
    "constipation": Outcome(
        20, "digestive", {"age": 0.3, "female": 0.3, "pain": 0.9, "bowel": 0.9, "tricyclic": 0.7, "frailty": 0.3}
    ),
    "decreased_libido": Outcome(3, "mental", {"age": -0.3, "ssri": 0.7, "snri": 0.5, "diabetes": 0.4, "female": -0.3}),
    "delirium": Outcome(
        1.5, "mental", {"age": 0.9, "frailty": 0.6, "alcohol": 1.0, "brain_injury": 0.9, "tricyclic": 0.6}, "hospital"
    ),
    "diarrhea": Outcome(
        19, "digestive",
        {"bowel": 1.4, "diabetes": 0.6, "cancer": 0.7, "reflux": 0.4, "ssri": 0.3, "frailty": 0.2, "intolerance": 1.0},
    ),
    "fracture": Outcome(
        6, "musculoskeletal", {"age": 0.5, "osteoporosis": 1.2, "alcohol": 0.7, "pain": 0.3, "frailty": 0.4}
    ),
    "gastrointestinal_hemorrhage": Outcome(
        3, "digestive", {"age": 0.4, "fibrillation": 1.1, "alcohol": 1.1, "reflux": 0.6, "ssri": 0.2}, "hospital"
    ),
    "hyponatremia": Outcome(
        5, "endocrine", {"age": 0.6, "heart_failure": 0.8, "hypertension": 0.5, "alcohol": 1.0, "ssri": 0.4}
    ),
    "hypotension": Outcome(
        17, "circulatory",
        {"age": 0.35, "heart_failure": 1.0, "kidney": 0.7, "hypertension": 0.5, "tricyclic": 0.6, "frailty": 0.4},
    ),
    "hypothyroidism": Outcome(
        12, "endocrine", {"age": 0.3, "female": 0.9, "arthritis": 0.7, "obesity": 0.4}, repeats=1.8
    ),
    "insomnia": Outcome(42, "mental", {"anxiety": 0.7, "pain": 0.5, "severity": 0.4, "intolerance": 0.3}),
    "ischemic_stroke": Outcome(
        2, "circulatory", {"age": 0.7, "fibrillation": 1.2, "hypertension": 0.6, "diabetes": 0.5}, "hospital"
    ),
    "nausea": Outcome(
        23, "digestive",
        {"age": -0.25, "female": 0.5, "migraine": 0.9, "cancer": 1.1, "reflux": 0.7, "pain": 0.5, "snri": 0.4,
         "frailty": 0.2, "intolerance": 1.0},
    ),
    "open_angle_glaucoma": Outcome(3, "sensory", {"age": 0.9, "diabetes": 0.5}, "eye", 1.8),
    "seizure": Outcome(
        6, "nervous", {"brain_injury": 2.0, "alcohol": 1.3, "atypical": 0.4, "migraine": 0.4, "frailty": 0.3},
        "hospital",
    ),
    "suicide_and_ideation": Outcome(
        11, "mental", {"age": -0.6, "severity": 0.8, "alcohol": 1.1, "anxiety": 0.5, "pain": 0.3}
    ),
    "tinnitus": Outcome(6, "sensory", {"age": 0.2, "hearing": 1.5, "brain_injury": 0.7, "anxiety": 0.3}),
    "ventricular_arrhythmia": Outcome(
        1.3, "circulatory", {"age": 0.4, "heart_failure": 1.5, "coronary": 0.9, "tricyclic": 0.6, "female": -0.4},
        "hospital",
    ),
    "vertigo": Outcome(9, "sensory", {"age": 0.3, "female": 0.4, "migraine": 0.9, "hearing": 0.8, "intolerance": 0.3}),
}  # fmt: skip
