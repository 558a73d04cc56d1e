"""A browser in front of `stackfleet dev`. Any error on a page, a breach of its policy included, fails the test."""

import os
import shutil
from collections.abc import Iterator

import pytest
from conftest import Desk
from console.user import User
from playwright.sync_api import Browser, expect, sync_playwright

PATIENCE_MS = 30_000
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    program = os.environ.get("STACKFLEET_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install Chromium, or name it in STACKFLEET_TEST_CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-gpu", "--no-first-run"])


@pytest.fixture
def user(desk: Desk, browser: Browser) -> Iterator[User]:
    # Operations have traces only while those are exported. Nothing listens there.
    desk.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://127.0.0.1:9"
    addresses = desk.serve("dev", "--workers", "1", "--trace-url", "http://127.0.0.1:9/traces/{trace_id}")
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_MS)
        user = User(desk, context.new_page(), addresses["http"])
        yield user
        assert user.errors == []
