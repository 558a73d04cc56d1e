"""On a terminal, a large deletion asks first."""

import os
import pty
import subprocess

from conftest import Desk

ACCOUNTS = ",".join(str(100_000_000_000 + number) for number in range(11))
PLACES = ["--accounts", ACCOUNTS, "--regions", "a"]


def at_a_terminal(desk: Desk, typed: str, *arguments: str) -> int:
    """Runs a command whose input and errors are a terminal, at which `typed` has been entered."""
    user, command = pty.openpty()
    try:
        os.write(user, f"{typed}\n".encode())
        environment = desk.environment | {"TERM": "dumb"}
        line = [desk.binary, *arguments]
        return subprocess.call(line, cwd=desk.path, env=environment, stdin=command, stderr=command, timeout=60)
    finally:
        os.close(user)
        os.close(command)


def test_deleting_many_stacks_needs_a_yes_or_a_count_that_covers_them(desk: Desk) -> None:
    (desk.path / "topic.yaml").write_text("Resources: {Topic: {Type: 'AWS::SNS::Topic'}}")
    desk.run("set", "create", "app", "--template", "topic.yaml", "--driver", "noop")
    for typed, flags, code, left in [
        ("no", [], 2, 11),
        ("no", ["--allow-deletes", "1"], 2, 11),
        ("no", ["--allow-deletes", "11"], 0, 0),
        ("yes", [], 0, 0),
    ]:
        desk.run("instances", "create", "app", *PLACES)
        assert at_a_terminal(desk, typed, "instances", "delete", "app", *PLACES, *flags) == code
        assert len(desk.json("instances", "list", "app")) == left
