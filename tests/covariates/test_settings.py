import json
from pathlib import Path

import pytest

from omopstack.errors import OmopstackError
from omopstack.spec.covariates import CovariateSettings
from omopstack.spec.reading import parse


def read(block):
    return parse(CovariateSettings, block, Path("study.json"))


def test_plps_export_is_the_default_set(shared):
    design = json.loads((shared / "reference/plp/edge/modelDesign.json").read_text())
    assert read(design["covariateSettings"]) == CovariateSettings.default()


def test_blocks_with_one_meaning_are_equal():
    plain = read({"DrugEraLongTerm": True, "excludedCovariateConceptIds": [7]})
    pasted = {"useDrugEraLongTerm": True, "useHfrs": False, "temporal": False, "attr_fun": "getDbDefaultCovariateData"}
    pasted |= {"excludedCovariateConceptIds": 7.0, "includedCovariateIds": None}
    pasted |= {"addDescendantsToInclude": True, "shortTermStartDays": -7}
    assert {plain, read(pasted), read([pasted]), read(plain.model_dump(mode="json", exclude_defaults=True))} == {plain}
    assert plain.analysis_ids == [402]
    assert plain != read(pasted | {"longTermStartDays": -7})


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"Dcsi": True, "temporal": True}, r"\$.temporal: temporal covariates are not supported"),
        ({"useDemographicsGendr": True}, "nearest valid key is 'DemographicsGender'"),
        ({"Dcsi": True, "useDcsi": False}, "disagree"),
        ({"Dcsi": False}, "no covariate flag is on"),
        ({"Dcsi": "yes"}, r"\$.Dcsi: should be a valid boolean"),
        ({"DrugEraLongTerm": True, "longTermStartDays": 365}, "'longTermStartDays' is after 'endDays'"),
        ([{"Dcsi": True}, {"Chads2": True}], "Merge the blocks"),
    ],
)
def test_mistakes_are_named(block, message):
    with pytest.raises(OmopstackError, match=message):
        read(block)
