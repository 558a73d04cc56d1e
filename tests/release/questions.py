"""Reads everything that a fleet will tell.

A question is a command line, or `console SERVICE/METHOD JSON`, or `aws METHOD JSON`. A recording stores the questions
with their answers, and its test asks the same ones again.
"""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import boto3
from botocore.config import Config
from release.fleet import Fleet
from release.scenario import EAST, PROD, WEST

Answers = dict[str, Any]


def ask_aws(fleet: Fleet, method: str, request: str) -> Any:
    key, secret = (fleet.desk.path / "access-key").read_text().split()
    session = boto3.Session(aws_access_key_id=key, aws_secret_access_key=secret, region_name=EAST)
    client = session.client("cloudformation", endpoint_url=fleet.addresses["http"], config=Config(proxies={}))
    output = getattr(client, method)(**json.loads(request))
    del output["ResponseMetadata"]
    return json.loads(json.dumps(output, default=lambda time: time.timestamp()))


def ask(fleet: Fleet, question: str) -> Any:
    if question.startswith("console "):
        _, method, request = question.split(" ", 2)
        reply = fleet.http(f"/console/api/{method}", request)
        return {"status": reply.status, "output": [json.loads(line) for line in reply.text.splitlines()]}
    if question.startswith("aws "):
        return {"output": ask_aws(fleet, *question.split(" ", 2)[1:])}
    code, output = fleet.attempt(question)
    return {"exit": code, "output": output}


def ask_all(fleet: Fleet, questions: Iterable[str]) -> Answers:
    questions = list(questions)
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(questions, pool.map(lambda question: ask(fleet, question), questions), strict=True))


def about_sets(fleet: Fleet) -> Iterator[str]:
    yield "set list --all"
    for one in fleet.run("set list --all"):
        # A deleted set is found only by its id.
        name = one["name"] if one["status"] == "ACTIVE" else one["id"]
        for command in ("set show", "set revisions", "instances show", "operation list"):
            yield f"{command} {name}"


def about_operations(fleet: Fleet) -> Iterator[str]:
    for name in (one["name"] for one in fleet.run("set list")):
        for operation in fleet.run(f"operation list {name}"):
            yield f"operation show {name} {operation['id']}"
            yield f"operation results {name} {operation['id']}"


def about_history(fleet: Fleet) -> Iterator[str]:
    for name in ("app", "service", "broken", "stuck", "paused", "cloud"):
        yield from (f"instances list {name}", f"instances outputs {name}")
    for one in fleet.run("set list"):
        yield from (f"set diff {one['name']} {old} {old + 1}" for old in range(1, one["revision"]))
    yield from ["events", "events app", "operation watch app update", "operation watch broken first"]
    yield from ["instances list drifted --drift-status drifted", "operation results broken first --status failed"]
    yield 'console StackSetService/WatchOperation {"stack_set": "cloud", "include_events": true}'


def about_access(fleet: Fleet) -> Iterator[str]:
    yield from ["org show", "token list", "grant list", "workers", "set list"]
    for token in sorted((fleet.desk.path / "tokens").iterdir()):
        for command in ("token show", "token list", "set delete empty --dry-run"):
            yield f"{command} --token-file tokens/{token.name}"
    yield "set show own --token-file tokens/member"
    yield "set update own --existing --description granted --dry-run --token-file tokens/member"
    yield "set list --token-file tokens/member --call-as delegated-admin"
    yield f"set show abroad --home-region {WEST}"


def about_plans() -> Iterator[str]:
    """These read what no other answer shows: the deployed values, the target rules, and the requests of the past."""
    yield from ["plan planned.yaml --prune", "plan network.yaml service.yaml", "plan drifted.yaml"]
    yield from ["set update app --existing -P Value=four --dry-run", "set rollback app --dry-run"]
    yield from ["operation retry broken first --dry-run", "operation retry stuck delete --dry-run"]
    yield from ["set rollback reverted --dry-run", "set update heat --existing --dry-run"]
    yield f"org add 666666666601 --parent {PROD} --tag tier=web --dry-run"


def with_issued_tokens(fleet: Fleet) -> Iterator[str]:
    """Each goes on from a page token or a resume token that this binary gives out."""
    yield f"events --resume-token {fleet.run('events')[-20]['resume_token']}"
    for method, request in {
        "ListStackSets": {},
        "ListRevisions": {"stack_set": "app"},
        "ListStackInstances": {"stack_set": "app"},
        "ListOperations": {"stack_set": "app"},
        "ListOperationResults": {"stack_set": "app", "operation_id": "create"},
    }.items():
        call, first = f"console StackSetService/{method}", {**request, "page_size": 2}
        token = ask(fleet, f"{call} {json.dumps(first)}")["output"][0]["result"]["next_page_token"]
        assert token, f"{method} has only one page"
        yield f"{call} {json.dumps({**first, 'page_token': token})}"
    call, watch = "console StackSetService/WatchOperation", {"stack_set": "app", "operation_id": "create"}
    token = ask(fleet, f"{call} {json.dumps(watch)}")["output"][0]["result"]["resume_token"]
    yield f"{call} {json.dumps({**watch, 'resume_token': token})}"
    token = ask_aws(fleet, "list_stack_sets", '{"MaxResults": 2}')["NextToken"]
    yield f"aws list_stack_sets {json.dumps({'NextToken': token})}"
    for method in ("describe_stack_set", "list_stack_instances", "list_stack_set_operations"):
        yield f'aws {method} {{"StackSetName": "app"}}'


def on_opening(fleet: Fleet) -> list[str]:
    return [
        *about_sets(fleet),
        *about_operations(fleet),
        *about_history(fleet),
        *about_access(fleet),
        *about_plans(),
        *with_issued_tokens(fleet),
    ]


def at_the_end(fleet: Fleet) -> list[str]:
    """Call this before the work is finished. Operations that start later have ids that differ from run to run."""
    unfinished = ((one["name"], each["id"]) for one in fleet.run("set list") for each in fleet.unfinished(one["name"]))
    return [*about_sets(fleet), *(f"operation results {name} {operation}" for name, operation in unfinished)]
