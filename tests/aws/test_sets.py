"""Creating, updating, describing, listing and deleting sets."""

import re
from collections.abc import Callable
from typing import Any

import pytest
from aws.support import (
    EAST,
    HOME,
    MANAGEMENT,
    SERVICE_MANAGED,
    TEMPLATE,
    WEST,
    A,
    B,
    Fleet,
    StackSet,
    parameters,
    refused,
    statuses,
    values,
)

Unmade = Callable[[], StackSet]
ROLE = "Resources: {Role: {Type: AWS::IAM::Role}}"
SECRET = TEMPLATE.replace("Default: default", "NoEcho: true")


def test_a_new_set_has_the_defaults_of_aws(one: StackSet) -> None:
    described = one.described()
    assert re.fullmatch(rf"{one.name}:[0-9a-f-]{{36}}", one.id)
    assert values(described.pop("Parameters")) == {"Value": "default", "Delay": "0", "Fail": "false"}
    assert described.pop("StackSetDriftDetectionDetails")["DriftStatus"] == "NOT_CHECKED"
    assert described == {
        "StackSetName": one.name,
        "StackSetId": one.id,
        "StackSetARN": f"arn:aws:cloudformation:{HOME}:{MANAGEMENT}:stackset/{one.id}",
        "Status": "ACTIVE",
        "TemplateBody": TEMPLATE,
        "Capabilities": [],
        "Tags": [],
        "AdministrationRoleARN": f"arn:aws:iam::{MANAGEMENT}:role/AWSCloudFormationStackSetAdministrationRole",
        "ExecutionRoleName": "AWSCloudFormationStackSetExecutionRole",
        "PermissionModel": "SELF_MANAGED",
        "ManagedExecution": {"Active": False},
        "OrganizationalUnitIds": [],
        "Regions": [],
    }
    assert one.list_stack_set_operations()["Summaries"] == []


def test_what_is_given_comes_back_and_outlives_an_update_that_omits_it(fleet: Fleet, unmade: Unmade) -> None:
    given = {
        "Description": "a & <b> é",
        "Capabilities": ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        "Tags": [{"Key": "a b", "Value": "1+1=2"}, {"Key": "c", "Value": "é"}],
        "AdministrationRoleARN": f"arn:aws:iam::{MANAGEMENT}:role/path/Mine",
        "ExecutionRoleName": "Theirs",
        "ManagedExecution": {"Active": True},
    }
    with refused("AccessDenied", "has not been granted"):
        unmade().create(**given)
    fleet.desk.run("grant", "add", MANAGEMENT, given["AdministrationRoleARN"])
    one = unmade().create(**given, Parameters=parameters(Value="given"))
    before = one.described()
    assert set(before["Capabilities"]) == set(given["Capabilities"])
    assert all(before[name] == given[name] for name in given if name != "Capabilities"), before
    one.finish(one.update_stack_set(UsePreviousTemplate=True, AdministrationRoleARN=given["AdministrationRoleARN"]))
    assert one.described() == before


def test_a_set_is_found_by_name_id_or_arn(one: StackSet) -> None:
    for handle in (one.id, one.described()["StackSetARN"]):
        assert one.describe_stack_set(StackSetName=handle)["StackSet"]["StackSetId"] == one.id
    stale = f"{one.name}:00000000-0000-0000-0000-000000000000"
    for handle in (stale, f"arn:aws:cloudformation:{HOME}:{MANAGEMENT}:stackset/{stale}", one.name.upper()):
        with refused("StackSetNotFoundException", f"StackSet {handle} not found"):
            one.describe_stack_set(StackSetName=handle)


def test_creation_is_idempotent_by_token(unmade: Unmade) -> None:
    one = unmade().create(ClientRequestToken="first")
    assert one.create_stack_set(TemplateBody=TEMPLATE, ClientRequestToken="first")["StackSetId"] == one.id
    with refused("NameAlreadyExistsException"):
        one.create(ClientRequestToken="second")
    one.finish(one.update_stack_set(UsePreviousTemplate=True, Parameters=parameters(Value="new")))
    with refused("CreatedButModifiedException"):
        one.create(ClientRequestToken="first")


@pytest.mark.parametrize(
    ("members", "saying"),
    [
        ({"StackSetName": "1st"}, "1st"),
        ({"StackSetName": "a" * 129}, "127"),
        ({"StackSetName": "x:stackset/smuggled"}, "smuggled"),
        ({"TemplateBody": "{"}, "line"),
        ({"TemplateBody": "Resources: {}"}, "Resources"),
        ({"TemplateBody": SECRET}, "Value"),
        ({"TemplateURL": "http://127.0.0.1:9/template"}, "not both"),
        ({"Parameters": parameters(Valeu="x")}, "Valeu"),
        ({"Parameters": parameters(Delay="soon")}, "Delay"),
        ({"Parameters": parameters(Fail="maybe")}, "Fail"),
        ({"Parameters": parameters(Value="a") + parameters(Value="b")}, "Value"),
        ({"TemplateBody": SECRET, "Parameters": [{"ParameterKey": "Value", "UsePreviousValue": True}]}, "Value"),
        ({"Parameters": [{"ParameterValue": "x"}]}, "ParameterKey"),
        ({"Capabilities": ["CAPABILITY_ALL"]}, "CAPABILITY_ALL"),
        ({"Tags": [{"Key": "aws:x", "Value": "y"}]}, "aws:"),
        ({"Tags": [{"Key": "k", "Value": "1"}, {"Key": "k", "Value": "2"}]}, "twice"),
        ({"Tags": [{"Key": f"k{number}", "Value": "v"} for number in range(51)]}, "50"),
        ({"Description": "d" * 1025}, "1024"),
        ({"PermissionModel": "UNSPECIFIED"}, "Value 'UNSPECIFIED' at 'permissionModel'"),
        ({"ExecutionRoleName": "a role"}, "a role"),
        ({"AdministrationRoleARN": "this is not the ARN of a role"}, "ARN"),
        ({"AutoDeployment": {"Enabled": True}}, "service-managed"),
        ({"ClientRequestToken": "a token"}, "a token"),
        ({"CallAs": "ROOT"}, "Value 'ROOT' at 'callAs'"),
    ],
)
def test_a_bad_set_is_refused_and_not_made(unmade: Unmade, members: dict[str, Any], saying: str) -> None:
    one = unmade()
    with refused("ValidationError", saying):
        one.create(**members)
    with refused("StackSetNotFoundException"):
        one.described()


def test_a_set_needs_a_template(unmade: Unmade, one: StackSet) -> None:
    with refused("ValidationError", "template"):
        unmade().create_stack_set()
    for members in ({}, {"UsePreviousTemplate": False}, {"UsePreviousTemplate": True, "TemplateBody": TEMPLATE}):
        with refused("ValidationError", "exactly one"):
            one.update_stack_set(**members)


def test_capabilities_are_needed_with_each_new_template(unmade: Unmade) -> None:
    one = unmade()
    with refused("InsufficientCapabilitiesException", "CAPABILITY_IAM"):
        one.create(TemplateBody=ROLE)
    one.create(TemplateBody=ROLE, Capabilities=["CAPABILITY_IAM"])
    for members in ({"TemplateBody": ROLE}, {"UsePreviousTemplate": True, "Capabilities": []}):
        with refused("InsufficientCapabilitiesException"):
            one.update_stack_set(**members)


def test_a_template_by_url_is_fetched_only_where_allowed(unmade: Unmade, publish: Callable[[str, str], str]) -> None:
    one = unmade()
    with refused("ValidationError", "--allow-url"):
        one.create_stack_set(TemplateURL="http://127.0.0.1:9/template.yaml")
    for action, text in ((one.create_stack_set, TEMPLATE), (one.update_stack_set, f"{TEMPLATE}# second\n")):
        action(TemplateURL=publish("set.yaml", text))
        assert one.described()["TemplateBody"] == text


@pytest.mark.parametrize(
    ("members", "value"),
    [
        ({"UsePreviousTemplate": True}, "old"),
        ({"UsePreviousTemplate": True, "Parameters": []}, "default"),
        ({"UsePreviousTemplate": True, "Parameters": parameters(Delay="1")}, "default"),
        ({"UsePreviousTemplate": True, "Parameters": parameters(Value="")}, ""),
        ({"TemplateBody": TEMPLATE}, "default"),
        ({"TemplateBody": TEMPLATE, "Parameters": [{"ParameterKey": "Value", "UsePreviousValue": True}]}, "old"),
    ],
)
def test_values_are_not_sticky_here(unmade: Unmade, members: dict[str, Any], value: str) -> None:
    one = unmade().create(Parameters=parameters(Value="old"))
    one.finish(one.update_stack_set(**members))
    assert values(one.described()["Parameters"])["Value"] == value


def test_a_value_cannot_be_both_given_and_kept(unmade: Unmade) -> None:
    one = unmade().create(Parameters=parameters(Value="old"))
    both = {"ParameterKey": "Value", "ParameterValue": "new", "UsePreviousValue": True}
    with refused("ValidationError", "Value"):
        one.update_stack_set(UsePreviousTemplate=True, Parameters=[both])


def test_tags_are_replaced_whole_and_cleared_by_an_empty_list(unmade: Unmade) -> None:
    one = unmade().create(Tags=[{"Key": "a", "Value": "1"}])
    for tags in ([{"Key": "b", "Value": "2"}], []):
        one.finish(one.update_stack_set(UsePreviousTemplate=True, Tags=tags))
        assert one.described()["Tags"] == tags


def test_secrets_are_masked_and_still_deployed(fleet: Fleet, unmade: Unmade) -> None:
    one = unmade().create(TemplateBody=SECRET, Parameters=parameters(Value="set-secret"))
    one.deploy([A], [EAST])
    one.deploy([B], [EAST], ParameterOverrides=parameters(Value="own-secret"))
    assert values(one.described()["Parameters"])["Value"] == "****"
    assert values(one.instance(B, EAST)["ParameterOverrides"]) == {"Value": "****"}
    assert [fleet.value(instance) for instance in one.instances()] == ["set-secret", "own-secret"]


@pytest.mark.parametrize("member", ["Accounts", "DeploymentTargets"])
def test_a_narrowed_update_leaves_the_rest_outdated(fleet: Fleet, one: StackSet, member: str) -> None:
    one.deploy([A, B], [EAST])
    targets = {member: [A] if member == "Accounts" else {"Accounts": [A]}}
    change = {"UsePreviousTemplate": True, "Parameters": parameters(Value="new"), **targets}
    with refused("StackInstanceNotFoundException", WEST):
        one.update_stack_set(**change, Regions=[EAST, WEST])
    with refused("ValidationError", "region"):
        one.update_stack_set(**change)
    assert one.finish(one.update_stack_set(**change, Regions=[EAST]))["Action"] == "UPDATE"
    assert [(statuses(instance), fleet.value(instance)) for instance in one.instances()] == [
        (("CURRENT", "SUCCEEDED"), "new"),
        (("OUTDATED", "SUCCEEDED"), "default"),
    ]


def test_the_permission_model_changes_only_while_a_set_is_empty(unmade: Unmade, one: StackSet) -> None:
    one.finish(one.update_stack_set(UsePreviousTemplate=True, **SERVICE_MANAGED))
    assert one.described()["PermissionModel"] == "SERVICE_MANAGED"
    other = unmade().create()
    other.deploy([A], [EAST])
    with refused("ValidationError", "instances"):
        other.update_stack_set(UsePreviousTemplate=True, **SERVICE_MANAGED)


def test_a_deleted_set_is_kept_by_id_and_frees_its_name(one: StackSet) -> None:
    one.deploy([A], [EAST])
    with refused("StackSetNotEmptyException"):
        one.delete_stack_set()
    one.finish(one.delete_stack_instances(Accounts=[A], Regions=[EAST], RetainStacks=False))
    one.delete_stack_set()
    # AWS answers 200 for a set that is not there.
    one.delete_stack_set()
    with refused("StackSetNotFoundException"):
        one.described()
    deleted = one.id
    assert one.create().id != deleted
    assert one.describe_stack_set(StackSetName=deleted)["StackSet"]["Status"] == "DELETED"


def test_sets_are_listed_by_home_region_status_and_page(fleet: Fleet, cloudformation: Any) -> None:
    elsewhere = fleet.client(region="ap-south-1")
    made = [StackSet(elsewhere, f"listed-{number}").create(Description="d") for number in range(5)]
    made[1].delete_stack_set()

    def names(**members: Any) -> list[list[str]]:
        pages = elsewhere.get_paginator("list_stack_sets").paginate(**members, PaginationConfig={"PageSize": 2})
        return [[one["StackSetName"][-1] for one in page["Summaries"]] for page in pages]

    assert names() == [["0", "1"], ["2", "3"], ["4"]]
    assert names(Status="ACTIVE") == [["0", "2"], ["3", "4"]]
    assert names(Status="DELETED") == [["1"]]
    assert elsewhere.list_stack_sets()["Summaries"][0] == {
        "StackSetName": "listed-0",
        "StackSetId": made[0].id,
        "Description": "d",
        "Status": "ACTIVE",
        "PermissionModel": "SELF_MANAGED",
        "ManagedExecution": {"Active": False},
        "DriftStatus": "NOT_CHECKED",
    }
    with refused("StackSetNotFoundException"):
        cloudformation.describe_stack_set(StackSetName="listed-0")
    for members in ({"Status": "GONE"}, {"MaxResults": 101}, {"NextToken": "forged"}):
        with refused("ValidationError"):
            elsewhere.list_stack_sets(**members)


def test_the_command_line_sees_the_same_sets(fleet: Fleet, one: StackSet) -> None:
    one.deploy([A], [EAST])
    assert one.id in fleet.desk.run("set", "show", one.name, "--output", "json")
    fleet.desk.run("set", "update", one.name, "-P", "Value=from-the-command-line")
    assert values(one.described()["Parameters"])["Value"] == "from-the-command-line"
    assert len(one.list_stack_set_operations()["Summaries"]) == 2
