"""One fleet for the tests that only add sets to it. The others start their own, on the `desk`."""

import itertools
import threading
from collections.abc import Callable, Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pytest
from conftest import Desk

pytest.register_assert_rewrite("aws.model", "aws.support")

from aws.support import Fleet, StackSet

NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def publish(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str, str], str]]:
    """Serves a text under a name, where the shared fleet may fetch it, and returns its URL."""
    folder = tmp_path_factory.mktemp("published")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()

        def publish(name: str, text: str) -> str:
            (folder / name).write_text(text)
            return f"http://127.0.0.1:{server.server_port}/{name}"

        yield publish
        server.shutdown()


@pytest.fixture(scope="session")
def fleet(tmp_path_factory: pytest.TempPathFactory, publish: Callable[[str, str], str]) -> Iterator[Fleet]:
    desk = Desk(tmp_path_factory.mktemp("fleet"))
    try:
        fleet = Fleet(desk, "--allow-url", publish("index.html", "").removesuffix("index.html"))
        fleet.import_organization()
        yield fleet
    finally:
        desk.close()


@pytest.fixture(scope="session")
def cloudformation(fleet: Fleet) -> Any:
    return fleet.client()


@pytest.fixture(scope="session")
def unmade(cloudformation: Any) -> Callable[[], StackSet]:
    """Gives names that no set has yet."""
    return lambda: StackSet(cloudformation, f"set-{next(NUMBERS)}")


@pytest.fixture
def one(unmade: Callable[[], StackSet]) -> StackSet:
    """A self-managed set with no instances."""
    return unmade().create()
