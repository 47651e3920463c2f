"""A small vocabulary, built one concept at a time, and its CDM tables."""

from dataclasses import dataclass
from datetime import date
from itertools import count

import pyarrow as pa

FIRST_INVENTED = 2_000_000_001
INVENTED_VOCABULARY = "Simulated"
_VALID = {"valid_start_date": date(1970, 1, 1), "valid_end_date": date(2099, 12, 31)}


@dataclass(frozen=True)
class Kind:
    domain: str
    vocabulary: str
    concept_class: str
    standard: str | None = "S"


@dataclass(frozen=True)
class Concept:
    name: str
    kind: Kind
    code: str
    parent: int | None


class Vocabulary:
    """Concepts in a forest: each has at most one parent."""

    def __init__(self) -> None:
        self.concepts: dict[int, Concept] = {}
        self._invented = count(FIRST_INVENTED)

    def add(self, concept: int, name: str, kind: Kind, parent: int | None = None, code: str | None = None) -> int:
        """A concept under its real id. The first word on an id stands."""
        self.concepts.setdefault(concept, Concept(name, kind, code or f"SIM{concept}", parent))
        return concept

    def invent(self, name: str, kind: Kind, parent: int | None = None, code: str | None = None) -> int:
        """A concept of our own. ATC classes stay in ATC, which is how FeatureExtraction knows a drug group."""
        if kind.vocabulary != "ATC":
            kind = Kind(kind.domain, INVENTED_VOCABULARY, kind.concept_class, kind.standard)
        return self.add(next(self._invented), f"{name} (simulated)", kind, parent, code)

    def lineage(self, concept: int) -> list[int]:
        """The concept, its parent, and so on up."""
        parent = self.concepts[concept].parent
        return [concept] if parent is None else [concept, *self.lineage(parent)]

    def tables(self) -> dict[str, pa.Table]:
        kinds = [concept.kind for concept in self.concepts.values()]
        links = [(child, concept.parent) for child, concept in self.concepts.items() if concept.parent is not None]
        reverse = {"Is a": "Subsumes", "Subsumes": "Is a"}
        rows: dict[str, list[dict[str, object]]] = {
            "concept": [
                {
                    "concept_id": concept_id,
                    "concept_name": concept.name,
                    "domain_id": concept.kind.domain,
                    "vocabulary_id": concept.kind.vocabulary,
                    "concept_class_id": concept.kind.concept_class,
                    "standard_concept": concept.kind.standard,
                    "concept_code": concept.code,
                    **_VALID,
                }
                for concept_id, concept in self.concepts.items()
            ],
            "concept_ancestor": [
                {
                    "ancestor_concept_id": ancestor,
                    "descendant_concept_id": concept_id,
                    "min_levels_of_separation": levels,
                    "max_levels_of_separation": levels,
                }
                for concept_id, concept in self.concepts.items()
                if concept.kind.standard
                for levels, ancestor in enumerate(self.lineage(concept_id))
            ],
            "concept_relationship": [
                {"concept_id_1": first, "concept_id_2": second, "relationship_id": name, **_VALID}
                for child, parent in links
                for first, second, name in ((child, parent, "Is a"), (parent, child, "Subsumes"))
            ],
            "relationship": [
                {
                    "relationship_id": name,
                    "relationship_name": name,
                    "is_hierarchical": "1",
                    "defines_ancestry": str(int(name == "Subsumes")),
                    "reverse_relationship_id": other,
                    "relationship_concept_id": 0,
                }
                for name, other in reverse.items()
            ],
        }
        for table in ("domain", "vocabulary", "concept_class"):
            names = sorted({getattr(kind, table) for kind in kinds})
            rows[table] = [{f"{table}_id": name, f"{table}_name": name, f"{table}_concept_id": 0} for name in names]
        return {table: pa.Table.from_pylist(content) for table, content in rows.items()}
