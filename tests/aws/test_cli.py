"""The eight basic ways to use StackSets, with `aws cloudformation … --endpoint-url`.

The AWS CLI takes about a second to start, so boto3 does the preparing, the waiting and most of the checking.
"""

import json
import subprocess
from collections.abc import Callable
from typing import Any

import pytest
from aws.support import EAST, SERVICE_MANAGED, TEMPLATE, WEST, A, B, C, Fleet, StackSet, X, places, refused, statuses

Aws = Callable[..., Any]


@pytest.fixture
def aws(fleet: Fleet) -> Aws:
    def run(line: str, code: int = 0) -> Any:
        command = ["aws", "cloudformation", *line.split(), "--endpoint-url", fleet.url]
        done = subprocess.run(
            command,
            cwd=fleet.desk.path,
            env=fleet.environment(),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == code, done.stderr
        return done.stderr if code else json.loads(done.stdout or "null")

    return run


@pytest.fixture
def deployed(one: StackSet) -> StackSet:
    one.deploy([A, B], [EAST])
    return one


def test_create_a_set_and_then_its_instances(aws: Aws, fleet: Fleet, unmade: Callable[[], StackSet]) -> None:
    one = unmade()
    (fleet.desk.path / "first.yaml").write_text(TEMPLATE)
    aws(
        f"create-stack-set --stack-set-name {one.name} --template-body file://first.yaml"
        " --parameters ParameterKey=Value,ParameterValue=first"
        " --permission-model SERVICE_MANAGED --auto-deployment Enabled=true,RetainStacksOnAccountRemoval=false"
    )
    assert (one.described()["AutoDeployment"], one.instances()) == (SERVICE_MANAGED["AutoDeployment"], [])
    started = aws(
        f"create-stack-instances --stack-set-name {one.name} --regions {EAST} --deployment-targets"
        f" OrganizationalUnitIds={X},Accounts={A},AccountFilterType=DIFFERENCE"
        " --operation-preferences MaxConcurrentCount=2,FailureToleranceCount=1"
    )
    one.finish(started)
    assert {instance["Account"]: fleet.value(instance) for instance in one.instances()} == {B: "first", C: "first"}


def test_add_more_instances(aws: Aws, deployed: StackSet) -> None:
    name = f"--stack-set-name {deployed.name}"
    deployed.finish(aws(f"create-stack-instances {name} --accounts {C} --regions {EAST} {WEST}"))
    listed = aws(f"list-stack-instances {name} --page-size 3")["Summaries"]
    assert places(listed) == [(A, EAST), (B, EAST), (C, WEST), (C, EAST)]


def test_add_instances_with_values_of_their_own(aws: Aws, fleet: Fleet, deployed: StackSet) -> None:
    started = aws(
        f"create-stack-instances --stack-set-name {deployed.name} --accounts {C} --regions {EAST}"
        " --parameter-overrides ParameterKey=Value,ParameterValue=own"
    )
    deployed.finish(started)
    assert [fleet.value(instance) for instance in deployed.instances()] == ["default", "default", "own"]


def test_update_the_set_in_some_instances_and_then_all(aws: Aws, fleet: Fleet, deployed: StackSet) -> None:
    (fleet.desk.path / "second.yaml").write_text(
        TEMPLATE.replace("  Value: {", "  Word: {").replace("Ref Value", "Ref Word")
    )
    update = f"update-stack-set --stack-set-name {deployed.name}"
    started = aws(
        f"{update} --template-body file://second.yaml --parameters ParameterKey=Word,ParameterValue=second"
        f" --accounts {A} --regions {EAST}"
    )
    deployed.finish(started)
    assert [statuses(instance)[0] for instance in deployed.instances()] == ["CURRENT", "OUTDATED"]
    deployed.finish(aws(f"{update} --use-previous-template --parameters ParameterKey=Word,UsePreviousValue=true"))
    assert [fleet.value(instance) for instance in deployed.instances()] == ["second", "second"]


def test_override_values_and_take_that_back(aws: Aws, fleet: Fleet, deployed: StackSet) -> None:
    update = f"update-stack-instances --stack-set-name {deployed.name} --regions {EAST}"
    deployed.finish(aws(f"{update} --accounts {A} {B} --parameter-overrides ParameterKey=Value,ParameterValue=own"))
    deployed.finish(aws(f"{update} --accounts {A} --parameter-overrides []"))
    assert [fleet.value(instance) for instance in deployed.instances()] == ["default", "own"]


def test_delete_some_instances(aws: Aws, deployed: StackSet) -> None:
    name = f"--stack-set-name {deployed.name}"
    deployed.finish(aws(f"delete-stack-instances {name} --accounts {A} --regions {EAST} --no-retain-stacks"))
    assert places(deployed.instances()) == [(B, EAST)]


def test_delete_all_instances_and_then_the_set(aws: Aws, deployed: StackSet) -> None:
    name = f"--stack-set-name {deployed.name}"
    assert "(StackSetNotEmptyException)" in aws(f"delete-stack-set {name}", code=255)
    deployed.finish(aws(f"delete-stack-instances {name} --accounts {A} {B} --regions {EAST} --no-retain-stacks"))
    aws(f"delete-stack-set {name}")
    with refused("StackSetNotFoundException"):
        deployed.described()


def test_detect_drift(aws: Aws, fleet: Fleet, deployed: StackSet) -> None:
    name = f"--stack-set-name {deployed.name}"
    fleet.tamper(deployed.instance(B, EAST))
    deployed.finish(aws(f"detect-stack-set-drift {name}"))
    assert aws(f"list-stack-instances {name} --query Summaries[].DriftStatus") == ["IN_SYNC", "DRIFTED"]
