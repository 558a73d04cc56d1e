"""The Query protocol itself: actions, members, lists and limits."""

from collections.abc import Iterator
from typing import Any

import pytest
from aws.support import EAST, WEST, A, Fleet, StackSet, refused
from aws.wire import LIST, Answer, send, signed
from botocore.exceptions import ClientError
from botocore.model import Shape

MOST_BYTES, MOST_KEYS, LAST_INDEX = 8 << 20, 200_000, 100_000
CUSTOM_ROLE = {"ExecutionRoleTemplateBody", "ExecutionRoleTemplateUrl", "StackSetOutputBucket"}
# docs/migrating.md lists the same.
UNSUPPORTED = {
    "CreateStackSet": {*CUSTOM_ROLE, "Parameters.ResolvedValue"},
    "UpdateStackSet": {*CUSTOM_ROLE, "Parameters.ResolvedValue", "UseAdminExecutionRole"},
    "CreateStackInstances": {"ParameterOverrides.ResolvedValue"},
    "UpdateStackInstances": {"ParameterOverrides.ResolvedValue"},
    "GetTemplateSummary": {"StackName"},
}


def served(cloudformation: Any) -> list[Any]:
    model = cloudformation.meta.service_model
    words = ("StackSet", "StackInstance", "OrganizationsAccess", "GetTemplateSummary", "ValidateTemplate")
    actions = [model.operation_model(name) for name in model.operation_names if any(word in name for word in words)]
    assert len(actions) == 23
    return actions


def call(cloudformation: Any, action: Any, members: dict[str, Any]) -> Any:
    (method,) = (method for method, name in cloudformation.meta.method_to_api_mapping.items() if name == action.name)
    return getattr(cloudformation, method)(**members)


def least(action: Any, name: str) -> dict[str, Any]:
    """The smallest sound request about a set."""
    known = {
        "StackSetName": name,
        "OperationId": "first",
        "Regions": [EAST],
        "RetainStacks": False,
        "StackInstanceAccount": A,
        "StackInstanceRegion": EAST,
    }
    return {member: known[member] for member in action.input_shape.required_members}


def leaves(shape: Shape, path: str = "") -> Iterator[tuple[str, Any]]:
    """For each scalar under a shape: its path, and a value of the shape that holds it."""
    if shape.type_name == "structure":
        for name, member in shape.members.items():
            for leaf, value in leaves(member, f"{path}.{name}".lstrip(".")):
                yield leaf, {name: value}
    elif shape.type_name == "list":
        yield from ((leaf, [value]) for leaf, value in leaves(shape.member, path))
    else:
        yield path, {"boolean": True, "integer": 1}.get(shape.type_name, shape.metadata.get("enum", ["x"])[0])


def test_every_member_of_the_model_is_known_or_refused_by_name(fleet: Fleet, one: StackSet) -> None:
    one.deploy([A], [EAST], OperationId="first")
    # A viewer's requests are read like any other, and change nothing.
    viewer = fleet.client(fleet.new_key("prober", role="viewer"), parameter_validation=False)
    unsupported: dict[str, set[str]] = {}
    for action in served(viewer):
        for path, members in leaves(action.input_shape):
            try:
                call(viewer, action, least(action, one.name) | members)
            except ClientError as error:
                field, _, problem = error.response["Error"]["Message"].partition(": ")
                if "does not support" in problem:
                    assert field.replace(".member.1", "") == path
                    unsupported.setdefault(action.name, set()).add(path)
    assert unsupported == UNSUPPORTED


def test_every_required_member_is_asked_for_by_name(fleet: Fleet, one: StackSet) -> None:
    one.deploy([A], [EAST], OperationId="first")
    lax = fleet.client(parameter_validation=False)
    for action in served(lax):
        whole = least(action, one.name)
        for missing in whole:
            accounts = {"Accounts": [A]} if "Regions" in whole else {}
            with refused("ValidationError", "regions" if missing == "Regions" else missing):
                call(lax, action, {name: value for name, value in whole.items() if name != missing} | accounts)


def test_every_action_on_a_missing_set_says_so(cloudformation: Any) -> None:
    for action in served(cloudformation):
        if any(error.name == "StackSetNotFoundException" for error in action.error_shapes):
            with refused("StackSetNotFoundException", "StackSet absent not found"):
                call(cloudformation, action, least(action, "absent") | {"StackSetName": "absent"})


def test_no_action_ignores_an_unknown_member(fleet: Fleet, cloudformation: Any, one: StackSet) -> None:
    one.deploy([A], [EAST], OperationId="first")
    for action in served(cloudformation):
        keys = {
            f"{name}.member.1" if name == "Regions" else name: value for name, value in least(action, one.name).items()
        }
        body = "".join(f"{key}={EAST if isinstance(value, list) else value}&" for key, value in keys.items())
        answer = send(signed(fleet.url, fleet.key, f"Action={action.name}&{body}Future=1"))
        assert answer == (400, "ValidationError", "Future: Stackfleet does not support this field"), action.name


def test_other_actions_are_refused(fleet: Fleet, cloudformation: Any) -> None:
    with refused("InvalidAction", "DescribeStacks"):
        cloudformation.describe_stacks()
    for service, body in (("sts", "Action=GetSessionToken"), ("sts", LIST), ("iam", "Action=GetCallerIdentity")):
        assert send(signed(fleet.url, fleet.key, body, service=service))[:2] == (400, "InvalidAction")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("", "MissingAction"),
        ("Action=ListStackSets&Version=2009-01-01", "NoSuchVersion"),
        (f"{LIST}&Status=%FF", "MalformedQueryString"),
        (f"{LIST}&Status=ACTIVE&Status=DELETED", "ValidationError"),
        (f"{LIST}&Status.member.1=ACTIVE", "ValidationError"),
        (f"{LIST}&Status=%00", "ValidationError"),
        (f"{LIST}&StackSetName=unwanted", "ValidationError"),
        (f"{LIST}&MaxResults=0", "ValidationError"),
        (f"{LIST}&MaxResults=-1", "ValidationError"),
        (f"{LIST}&MaxResults=many", "ValidationError"),
    ],
)
def test_a_malformed_request_is_refused(fleet: Fleet, body: str, code: str) -> None:
    assert send(signed(fleet.url, fleet.key, body))[:2] == (400, code)


def test_a_bad_home_region_is_refused(fleet: Fleet) -> None:
    assert send(signed(fleet.url, fleet.key, region="no:region"))[:2] == (400, "ValidationError")


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_keys_may_be_in_the_url(fleet: Fleet, one: StackSet, method: str) -> None:
    query = f"StackSetName={one.id.replace(':', '%3A')}&Action=DescribeStackSet"
    assert send(signed(f"{fleet.url}/?{query}", fleet.key, "", method=method)) == Answer(200)


def create_instances(fleet: Fleet, one: StackSet, keys: str) -> Answer:
    start = f"Action=CreateStackInstances&StackSetName={one.name}&OperationId=raw&Accounts.member.1={A}"
    return send(signed(fleet.url, fleet.key, f"{start}&{keys}"))


def test_indexes_are_sorted_as_numbers_and_terraform_may_send_a_count_of_zero(fleet: Fleet, one: StackSet) -> None:
    order = "OperationPreferences.RegionOrder.member"
    keys = f"Regions.member.{LAST_INDEX}={EAST}&Regions.member.1={WEST}&{order}.10={EAST}&{order}.2={WEST}"
    assert create_instances(fleet, one, f"{keys}&OperationPreferences.MaxConcurrentCount=0") == Answer(200)
    preferences = one.finish({"OperationId": "raw"})["OperationPreferences"]
    assert preferences["RegionOrder"] == [WEST, EAST]
    assert preferences.get("MaxConcurrentCount") != 0


@pytest.mark.parametrize("key", [f"member.{LAST_INDEX + 1}", "member.0", "member.-1", "member.one", "member", "1"])
def test_an_index_out_of_range_is_refused(fleet: Fleet, one: StackSet, key: str) -> None:
    message = f"Regions: a list's items are member.1 to member.{LAST_INDEX}"
    assert create_instances(fleet, one, f"Regions.{key}={EAST}") == (400, "ValidationError", message)


def test_the_body_has_a_limit(fleet: Fleet) -> None:
    largest = f"{LIST}&Future=".ljust(MOST_BYTES, "x")
    assert send(signed(fleet.url, fleet.key, largest))[:2] == (400, "ValidationError")
    assert send(signed(fleet.url, fleet.key, f"{largest}x"))[:2] == (413, "RequestEntityTooLarge")


def test_the_keys_have_limits(fleet: Fleet) -> None:
    def is_over(keys: list[str]) -> bool:
        answer = send(signed(fleet.url, fleet.key, "&".join(["Action=Unknown", *keys])))
        assert answer.status == 400
        return f"a request may have {MOST_KEYS} keys, of 8 parts each" in answer.message

    assert [is_over([f"K{number}" for number in range(1, count)]) for count in (MOST_KEYS, MOST_KEYS + 1)] == [
        False,
        True,
    ]
    assert [is_over([".".join("K" * parts)]) for parts in (8, 9)] == [False, True]
