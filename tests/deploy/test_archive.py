"""The release archive."""

import tarfile
from pathlib import Path

from conftest import Desk
from deploy.staging import DEPLOY, roll_out, run, write


def test_the_unpacked_archive_performs_a_rollout(desk: Desk) -> None:
    made = run(DEPLOY / "archive", "-o", "out", "-z", "1", desk.binary, cwd=desk.path, env=desk.environment)
    archive = desk.path / made.strip()
    run("sha256sum", "--check", f"{archive.name}.sha256", cwd=archive.parent)
    run("tar", "--extract", "--file", archive, cwd=desk.path)

    top = desk.path / archive.name.removesuffix(".tar.gz")
    for name in ("LICENSE", "README.md", "docs/deploying.md", "deploy/systemd/stackfleet-server.service"):
        assert (top / name).is_file()
    completion = run("bash", "-c", "source completions/stackfleet.bash && complete -p stackfleet", cwd=top)
    assert "_stackfleet" in completion

    desk.binary = str(top / "stackfleet")
    desk.environment["PATH"] = str(top)
    assert top.name.startswith("-".join(desk.run("--version").split()))
    roll_out(desk)
    assert len(list(desk.path.glob(".stackfleet/local/*/*/StackSet-baseline-*"))) == 36
    # They are large, and pytest keeps its folders.
    archive.unlink()
    Path(desk.binary).unlink()


def test_without_a_binary_it_builds_one(desk: Desk) -> None:
    # A release build takes many minutes, so both programs are stand-ins.
    for program, script in {
        "bin/cargo": 'echo "$*" >built',
        "target/release/stackfleet": "echo stackfleet 9.9.9",
    }.items():
        write(desk.path / program, f"#!/bin/sh\n{script}\n")
        (desk.path / program).chmod(0o755)
    variables = {"PATH": f"{desk.path}/bin:{desk.environment['PATH']}", "CARGO_TARGET_DIR": f"{desk.path}/target"}

    archive = Path(run(DEPLOY / "archive", cwd=desk.path, env=desk.environment | variables).strip())
    assert (desk.path / "built").read_text().startswith("build --release --locked ")
    assert archive.parent == desk.path / "target/archive" and archive.name.startswith("stackfleet-9.9.9-")
    with tarfile.open(archive) as members:
        assert len({(member.uid, member.uname, member.mtime) for member in members}) == 1


def test_a_missing_binary_leaves_no_archive(desk: Desk) -> None:
    assert "absent" in run(DEPLOY / "archive", "-o", "out", "absent", cwd=desk.path, code=1)
    assert not (desk.path / "out").exists()
