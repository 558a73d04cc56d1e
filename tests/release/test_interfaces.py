"""Nothing that a script could rely on in a release is gone: a command, a flag, a variable, a field or a route."""

from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase

import pytest
from conftest import Desk
from release import corrections, databases, shapes, surface
from release.fleet import Fleet
from release.recording import Recording
from release.scenario import FILES, PLAIN, A, Scenario, at

# Nothing waits for the scenario's last lease and bake here, so they can outlast the slowest machine.
LAST_SECONDS = 600


@pytest.fixture(scope="module")
def scenario(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Scenario]:
    with closing(Desk(tmp_path_factory.mktemp("scenario"))) as desk:
        scenario = Scenario(desk, databases.Sqlite(desk.path))
        scenario.play(LAST_SECONDS)
        yield scenario


def test_every_command_flag_and_variable_is_still_taken(desk: Desk, recording: Recording) -> None:
    lost = recording.lost_facts("command-line.txt.xz", surface.describe(desk))
    assert not lost, "\n".join(lost)


def test_changing_commands_print_the_same_fields(scenario: Scenario, recording: Recording) -> None:
    lost = recording.lost_facts("outputs.txt.xz", shapes.describe(scenario.outputs))
    corrected = corrections.GONE_FROM_OUTPUT.get(recording.name, {})
    lost = [fact for fact in lost if not any(fnmatchcase(fact, pattern) for pattern in corrected)]
    assert not lost, "\n".join(lost)


def test_every_route_and_metric_is_still_served(scenario: Scenario, recording: Recording) -> None:
    lost = recording.lost_facts("routes.txt.xz", scenario.routes)
    assert not lost, "\n".join(lost)


def test_the_variables_for_logs_and_traces_are_obeyed(desk: Desk) -> None:
    trace_id = "0af7651916cd43dd8448eb211c80319c"
    desk.environment["TRACEPARENT"] = f"00-{trace_id}-b7ad6b7169203331-01"
    database = databases.Sqlite(desk.path)
    talkative = Fleet.start(desk, database)
    desk.environment["STACKFLEET_LOG"] = "off"
    silent = Fleet.start(desk, database)
    for name, fleet in {"talkative": talkative, "silent": silent}.items():
        fleet.worker(name)
        fleet.run(f"set create {name} --template {FILES / PLAIN}")
        created = fleet.run(f"instances create {name} {at(A)}")
        assert created["operations"][0]["trace_id"] == trace_id
    assert desk.log(talkative.server) != ""
    assert desk.log(silent.server) == ""
