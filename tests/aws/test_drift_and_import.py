"""Detecting drift, and adopting stacks that exist."""

from collections.abc import Callable
from typing import Any

from aws.support import (
    AT_ONCE,
    EAST,
    SERVICE_MANAGED,
    TEMPLATE,
    A,
    B,
    C,
    Fleet,
    StackSet,
    X,
    Y,
    parameters,
    places,
    refused,
    statuses,
    values,
)

Unmade = Callable[[], StackSet]
THREE_RESOURCES = f"{TEMPLATE}  Gone: {{Type: AWS::SNS::Topic}}\n  Kept: {{Type: AWS::SNS::Topic}}\n"


def test_drift_is_reported_by_set_instance_and_resource(fleet: Fleet, unmade: Unmade) -> None:
    one = unmade().create(TemplateBody=THREE_RESOURCES)
    one.deploy([A, B], [EAST])
    fleet.tamper(one.instance(A, EAST))
    fleet.resource(one.instance(A, EAST), "Gone").unlink()

    operation = one.finish(one.detect_stack_set_drift(OperationPreferences=AT_ONCE))
    details = operation["StackSetDriftDetectionDetails"]
    assert one.described()["StackSetDriftDetectionDetails"] == details
    assert operation["Action"] == "DETECT_DRIFT"
    assert details.pop("LastDriftCheckTimestamp") >= operation["CreationTimestamp"]
    assert details == {
        "DriftStatus": "DRIFTED",
        "DriftDetectionStatus": "COMPLETED",
        "TotalStackInstancesCount": 2,
        "DriftedStackInstancesCount": 1,
        "InSyncStackInstancesCount": 1,
        "InProgressStackInstancesCount": 0,
        "FailedStackInstancesCount": 0,
    }
    assert places(one.instances(Filters=[{"Name": "DRIFT_STATUS", "Values": "DRIFTED"}])) == [(A, EAST)]
    assert one.instance(B, EAST)["DriftStatus"] == "IN_SYNC"

    def drifts(**members: Any) -> Any:
        where = {"StackInstanceAccount": A, "StackInstanceRegion": EAST, "OperationId": operation["OperationId"]}
        return one.list_stack_instance_resource_drifts(**where | members)

    found = {drift["LogicalResourceId"]: drift for drift in drifts()["Summaries"]}
    assert {name: drift["StackResourceDriftStatus"] for name, drift in found.items()} == {
        "Thing": "MODIFIED",
        "Gone": "DELETED",
        "Kept": "IN_SYNC",
    }
    assert found["Thing"]["PropertyDifferences"] == [
        {"PropertyPath": "/Value", "ExpectedValue": "default", "ActualValue": "tampered", "DifferenceType": "NOT_EQUAL"}
    ]
    assert drifts(StackInstanceResourceDriftStatuses=["DELETED", "UNKNOWN"])["Summaries"] == [found["Gone"]]
    first = drifts(MaxResults=2)
    last = drifts(MaxResults=2, NextToken=first["NextToken"])
    assert (first["Summaries"] + last["Summaries"], "NextToken" in last) == (list(found.values()), False)
    for code, members in (
        ("StackInstanceNotFoundException", {"StackInstanceAccount": C}),
        ("OperationNotFoundException", {"OperationId": "never"}),
        ("ValidationError", {"StackInstanceResourceDriftStatuses": ["DRIFTED"]}),
        ("ValidationError", {"NextToken": "forged"}),
    ):
        with refused(code):
            drifts(**members)


def test_an_instance_with_no_stack_fails_the_check(one: StackSet) -> None:
    one.deploy([A], [EAST], ParameterOverrides=parameters(Fail="true"))
    details = one.finish(one.detect_stack_set_drift(), "FAILED")["StackSetDriftDetectionDetails"]
    assert (details["DriftDetectionStatus"], details["FailedStackInstancesCount"]) == ("FAILED", 1)


def retained_stacks(former: StackSet, accounts: list[str]) -> list[str]:
    former.deploy(accounts, [EAST], ParameterOverrides=parameters(Value="own"))
    stacks = [instance["StackId"] for instance in former.instances()]
    former.finish(former.delete_stack_instances(Accounts=accounts, Regions=[EAST], RetainStacks=True))
    return stacks


def test_stacks_are_imported_by_id_and_by_url(
    unmade: Unmade, one: StackSet, publish: Callable[[str, str], str]
) -> None:
    stacks = retained_stacks(unmade().create(), [A, B])
    assert one.finish(one.import_stacks_to_stack_set(StackIds=stacks[:1]))["Action"] == "CREATE"
    one.finish(one.import_stacks_to_stack_set(StackIdsUrl=publish("stacks.txt", stacks[1])))
    assert [instance["StackId"] for instance in one.instances()] == stacks
    assert statuses(one.instance(B, EAST)) == ("CURRENT", "SUCCEEDED")
    assert values(one.instance(B, EAST)["ParameterOverrides"]) == {"Value": "own"}


def test_a_service_managed_import_names_the_unit(unmade: Unmade) -> None:
    stacks = retained_stacks(unmade().create(), [A])
    one = unmade().create(**SERVICE_MANAGED)
    for members in ({}, {"OrganizationalUnitIds": [Y]}):
        with refused("ValidationError", "unit"):
            one.import_stacks_to_stack_set(StackIds=stacks, **members)
    one.finish(one.import_stacks_to_stack_set(StackIds=stacks, OrganizationalUnitIds=[X]))
    assert [(instance["Account"], instance["OrganizationalUnitId"]) for instance in one.instances()] == [(A, X)]


def test_a_set_is_made_from_a_stack(unmade: Unmade) -> None:
    (stack,), one = retained_stacks(unmade().create(), [A]), unmade()
    one.create_stack_set(StackId=stack)
    one.finish(one.list_stack_set_operations()["Summaries"][0])
    assert (one.described()["TemplateBody"], one.instance(A, EAST)["StackId"]) == (TEMPLATE, stack)
    # AWS's guide imports the same stack next.
    one.finish(one.import_stacks_to_stack_set(StackIds=[stack]))
    assert places(one.instances()) == [(A, EAST)]


def test_a_bad_import_is_refused_or_fails(one: StackSet) -> None:
    for members in ({}, {"StackIds": ["just-a-name"]}):
        with refused("ValidationError", "stack"):
            one.import_stacks_to_stack_set(**members)
    # Only a worker can tell that it is not there.
    absent = f"arn:aws:cloudformation:{EAST}:{A}:stack/absent/00000000-0000-0000-0000-000000000000"
    one.finish(one.import_stacks_to_stack_set(StackIds=[absent]), "FAILED")
    assert statuses(one.instance(A, EAST)) == ("INOPERABLE", "FAILED_IMPORT")
