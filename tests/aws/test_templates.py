"""Validating and summarizing templates, and getting them back untouched."""

import json
from collections.abc import Callable
from typing import Any

import pytest
from aws.support import TEMPLATE, StackSet, refused

RICH = {
    "Description": "Rich",
    "Transform": "AWS::LanguageExtensions",
    "Metadata": {"Owner": "platform"},
    "Parameters": {
        "Size": {"Type": "Number", "Default": 1, "AllowedValues": [1, 2], "Description": "How many"},
        "Word": {"Type": "String", "NoEcho": True},
    },
    "Resources": {"Role": {"Type": "AWS::IAM::Role", "Properties": {"RoleName": "named"}}},
}
TEMPLATE_BYTES = 2 << 20


def test_validation_reports_parameters_and_capabilities(cloudformation: Any) -> None:
    answer = cloudformation.validate_template(TemplateBody=json.dumps(RICH))
    assert answer["Parameters"] == [
        {"ParameterKey": "Size", "DefaultValue": "1", "NoEcho": False, "Description": "How many"},
        {"ParameterKey": "Word", "NoEcho": True},
    ]
    assert (answer["Description"], answer["DeclaredTransforms"]) == ("Rich", ["AWS::LanguageExtensions"])
    assert sorted(answer["Capabilities"]) == ["CAPABILITY_AUTO_EXPAND", "CAPABILITY_NAMED_IAM"]
    assert "Role" in answer["CapabilitiesReason"]


def test_a_summary_adds_types_and_metadata(cloudformation: Any) -> None:
    lenient = {"TreatUnrecognizedResourceTypesAsWarnings": True}
    answer = cloudformation.get_template_summary(TemplateBody=json.dumps(RICH), TemplateSummaryConfig=lenient)
    size = answer["Parameters"][0]
    assert (size["ParameterType"], size["ParameterConstraints"]) == ("Number", {"AllowedValues": ["1", "2"]})
    assert (answer["ResourceTypes"], answer["Version"]) == (["AWS::IAM::Role"], "2010-09-09")
    assert json.loads(answer["Metadata"]) == RICH["Metadata"]


def test_every_source_gives_the_same_answer(
    cloudformation: Any, one: StackSet, publish: Callable[[str, str], str]
) -> None:
    body, url = {"TemplateBody": TEMPLATE}, {"TemplateURL": publish("summarized.yaml", TEMPLATE)}
    for action, sources in (
        (cloudformation.get_template_summary, [body, url, {"StackSetName": one.name}]),
        (cloudformation.validate_template, [body, url, body | {"TemplateURL": "http://127.0.0.1:9/unused"}]),
    ):
        answers = [action(**source) | {"ResponseMetadata": None} for source in sources]
        assert answers == [answers[0]] * 3
        assert [parameter["ParameterKey"] for parameter in answers[0]["Parameters"]] == ["Value", "Delay", "Fail"]
    with refused("ValidationError", "exactly one"):
        one.get_template_summary(**body)


@pytest.mark.parametrize("action", ["validate_template", "get_template_summary"])
@pytest.mark.parametrize(
    "members",
    [{}, {"TemplateBody": "{"}, {"TemplateBody": "Resources: {}"}, {"TemplateURL": "http://127.0.0.1:9/template"}],
)
def test_a_bad_template_is_refused(cloudformation: Any, action: str, members: dict[str, str]) -> None:
    with refused("ValidationError"):
        getattr(cloudformation, action)(**members)


@pytest.mark.parametrize(
    "text",
    [
        TEMPLATE.replace("\n", "\r\n"),
        f"\n\n{TEMPLATE}# a & b &amp; <c> ]]> 'd' \"e\" 1+1=2 %41 %zz\t \n\n  ",
        f"{TEMPLATE}# é e\u0301 日本語 🚀 \u00a0",
        f"\ufeff{TEMPLATE}",
        '\t{ "Resources" :\r{"Topic": {"Type": "AWS::SNS::Topic"}}}',
    ],
    ids=["crlf", "markup", "unicode", "byte-order-mark", "json"],
)
def test_a_template_comes_back_byte_for_byte(unmade: Callable[[], StackSet], text: str) -> None:
    assert unmade().create(TemplateBody=text).described()["TemplateBody"] == text


def test_the_largest_template_fits_even_if_all_of_it_is_escaped(unmade: Callable[[], StackSet]) -> None:
    largest = f"{TEMPLATE}#".ljust(TEMPLATE_BYTES, "&")
    is_intact = unmade().create(TemplateBody=largest).described()["TemplateBody"] == largest
    assert is_intact
    with refused("ValidationError", f"{TEMPLATE_BYTES} are allowed"):
        unmade().create(TemplateBody=f"{largest}&")
