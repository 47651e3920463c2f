"""The diseases that people have. The databases show them only through diagnoses, drugs, tests and procedures."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Disease:
    concept: int
    name: str
    system: str
    prevalence: float  # at age 50, for a person of average health
    age: float  # log-odds per 20 years
    drugs: dict[int, str] = field(default_factory=dict)
    female: float = 0.0  # log-odds
    device: str | None = None


@dataclass(frozen=True)
class Lab:
    concepts: dict[int, str]  # the first is the commonest
    unit: int
    mean: float
    deviation: float
    normal: tuple[float, float]
    decimals: int
    shifts: dict[str, float]  # what a disease adds to the result; it also brings more tests


DISEASES = {
    "hypertension": Disease(
        316866, "Hypertensive disorder", "circulatory", 0.25, 1.1,
        {1308216: "lisinopril", 974166: "hydrochlorothiazide", 1332418: "amlodipine"},
    ),
    "diabetes": Disease(
        201820, "Diabetes mellitus", "endocrine", 0.09, 0.7, {1503297: "metformin", 1502905: "insulin glargine"},
        device="Glucose meter",
    ),
    "obesity": Disease(433736, "Obesity", "endocrine", 0.14, 0.0, female=0.3),
    "heart_failure": Disease(
        316139, "Heart failure", "circulatory", 0.02, 1.3, {956874: "furosemide", 1346823: "carvedilol"},
    ),
    "coronary": Disease(
        317576, "Coronary arteriosclerosis", "circulatory", 0.05, 1.3,
        {1545958: "atorvastatin", 1539403: "simvastatin", 1322184: "clopidogrel"}, female=-0.7,
    ),
    "fibrillation": Disease(
        313217, "Atrial fibrillation", "circulatory", 0.015, 1.5, {1310149: "warfarin"}, device="Pacemaker",
    ),
    "kidney": Disease(46271022, "Chronic kidney disease", "urinary", 0.03, 1.1),
    "lung": Disease(
        255573, "Chronic obstructive lung disease", "respiratory", 0.05, 0.8,
        {1154343: "albuterol", 1551099: "prednisone"}, device="Oxygen concentrator",
    ),
    "osteoporosis": Disease(
        80502, "Osteoporosis", "musculoskeletal", 0.02, 1.3, {1557272: "alendronate"}, female=1.2, device="Walker",
    ),
    "pain": Disease(
        436096, "Chronic pain", "nervous", 0.15, 0.3,
        {1124957: "oxycodone", 1177480: "ibuprofen", 797399: "gabapentin"},
    ),
    "anxiety": Disease(
        442077, "Anxiety disorder", "mental", 0.25, -0.25, {791967: "lorazepam", 781039: "alprazolam"}, female=0.4,
    ),
    "alcohol": Disease(433753, "Alcohol abuse", "mental", 0.05, -0.3, {1714319: "naltrexone"}, female=-0.8),
    "cancer": Disease(443392, "Malignant neoplastic disease", "immune", 0.04, 0.9, {1000560: "ondansetron"}),
    "reflux": Disease(318800, "Gastroesophageal reflux disease", "digestive", 0.14, 0.35, {923645: "omeprazole"}),
    "bowel": Disease(75576, "Irritable bowel syndrome", "digestive", 0.06, 0.0, {924724: "dicyclomine"}, female=0.7),
    "migraine": Disease(318736, "Migraine", "nervous", 0.07, -0.4, {1140643: "sumatriptan"}, female=0.9),
    "arthritis": Disease(80809, "Rheumatoid arthritis", "immune", 0.03, 0.4, {1305058: "methotrexate"}, female=0.8),
    "brain_injury": Disease(4132546, "Traumatic brain injury", "nervous", 0.03, 0.1, {711584: "levetiracetam"}),
    "hearing": Disease(377889, "Hearing loss", "sensory", 0.04, 0.9, device="Hearing aid"),
}  # fmt: skip

SODIUM = Lab(
    {
        3019550: "Sodium serum/plasma",
        46235784: "Sodium [Moles/volume] in Serum, Plasma or Blood",
        3032987: "Sodium [Moles/volume] corrected for glucose in Serum or Plasma",
    },
    8753, 140.7, 1.9, (136, 145), 0, {"heart_failure": -1.5, "kidney": -1.0, "alcohol": -1.2, "hypertension": -0.5},
)  # fmt: skip
LABS = (
    SODIUM,
    Lab({3004410: "Hemoglobin A1c"}, 8554, 5.3, 0.4, (4, 5.7), 1, {"diabetes": 2.2, "obesity": 0.3}),
    Lab({3016723: "Creatinine in serum or plasma"}, 8840, 0.9, 0.15, (0.6, 1.3), 2, {"kidney": 0.9}),
    Lab({3006923: "Alanine aminotransferase in serum or plasma"}, 8645, 27, 7, (7, 45), 0, {"alcohol": 30}),
    Lab({3000963: "Hemoglobin in blood"}, 8713, 14, 1.1, (12, 17), 1, {"cancer": -2.2, "kidney": -1.5}),
)

ANTIDEPRESSANTS = {
    "ssri": {739138: "sertraline", 755695: "fluoxetine", 797617: "citalopram", 715939: "escitalopram"},
    "snri": {743670: "venlafaxine", 715259: "duloxetine"},
    "atypical": {750982: "bupropion", 703547: "trazodone", 725131: "mirtazapine"},
    "tricyclic": {710062: "amitriptyline"},
}
