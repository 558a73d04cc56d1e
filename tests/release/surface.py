"""The commands, flags, values and variables that a binary takes, as facts of one line each."""

import re
from collections.abc import Iterator
from pathlib import Path

from conftest import Desk

# The help does not show these, so each is tried wherever it could apply. Add those that a release adds.
HIDDEN_FLAGS = {"worker": ["--supervised"]}
FLAG_ALIASES = {
    "--accounts": "--account",
    "--administration-role-arn": "--administration-role",
    "--capabilities": "--capability",
    "--execution-role-name": "--execution-role",
    "--ous": "--ou",
    "--parent": "--to",
    "--regions": "--region",
    "--revision": "--to",
    "--save": "--out",
    "--stack-ids": "--stack-id",
    "--yes": "--confirm",
}
VALUE_ALIASES = {
    "delegated-admin": "delegated_admin",
    "failed-import": "failed_import",
    "in-sync": "in_sync",
    "not-checked": "not_checked",
    "self-managed": "self_managed",
    "service-managed": "service_managed",
    "skipped": "skipped_suspended_account",
    "soft": "soft_failure_tolerance",
    "strict": "strict_failure_tolerance",
}
# These belong to no flag. A binary that does not hold a variable's name cannot be reading it.
OTHER_VARIABLES = [
    "AWS_MAX_ATTEMPTS",
    "OS_CLIENT_CONFIG_FILE",
    "OS_CLIENT_SECURE_FILE",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_RESOURCE_ATTRIBUTES",
    "OTEL_SDK_DISABLED",
    "OTEL_SERVICE_NAME",
    "OTEL_TRACES_EXPORTER",
    "STACKFLEET_LOG",
    "TRACEPARENT",
    "XDG_CONFIG_HOME",
]

FLAG = re.compile(r"(?:(-\w), )?(--[\w-]+)(?:\.\.\.)?( \[?<[^>]+>\]?(?:\.\.\.)?)?")


def entries(help_text: str) -> Iterator[tuple[str, str]]:
    """Yields each indented entry of a help page on one line, with the heading that it is under."""
    for heading, body in re.findall(r"(?m)^(\S[^\n]*):\n((?:(?: .*)?\n)+)", help_text):
        for entry in re.split(r"(?m)^(?= {2}\S| {6}--)", body):
            if entry.strip():
                yield heading, " ".join(entry.split())


def possible_values(entry: str) -> list[str]:
    """The help lists them in brackets, or one below the other if they have descriptions."""
    if listed := re.search(r"\[possible values: ([^]]+)\]", entry):
        return listed[1].split(", ")
    return re.findall(r" - ([\w-]+)", entry.partition("Possible values:")[2])


def value_facts(entry: str) -> Iterator[str]:
    yield from (f"may be {value}" for value in possible_values(entry))
    yield from (f"is read from {name}" for name in re.findall(r"\[env: (\w+)", entry))
    # A default of several words is a description, which may be reworded.
    yield from (f"defaults to {value}" for value in re.findall(r"\[default: (\S+)\]", entry))


def accepts(desk: Desk, *arguments: str) -> bool:
    """The arguments before `--help` are parsed, and the command does not run."""
    return desk.attempt(*arguments, "--help").returncode == 0


def flag_facts(desk: Desk, command: list[str], entry: str) -> Iterator[str]:
    parsed = FLAG.match(entry)
    assert parsed, f"cannot read this flag of {command}: {entry}"
    short, flag, value = parsed.groups("")
    if not value or "[" in value:
        yield f"{flag} can stand alone"
    if value:
        yield f"{flag} takes a value"
    if value.endswith("..."):
        yield f"{flag} takes several values"
    if short:
        yield f"{flag} is also {short}"
    yield from (f"{flag} {fact}" for fact in value_facts(entry))
    if alias := FLAG_ALIASES.get(flag):
        # A value that is missing or unwanted is refused under the flag's own name.
        refusal = desk.attempt(*command, *([alias, "--help"] if value else [f"{alias}=unwanted"])).stderr
        if re.match(rf"error: (a value is required|unexpected value 'unwanted') for '{flag}[ ']", refusal):
            yield f"{flag} is also {alias}"
    values = possible_values(entry)
    for spelling in [VALUE_ALIASES[one] for one in values if one in VALUE_ALIASES] + [
        one.upper() for one in values[:1]
    ]:
        if accepts(desk, *command, flag, spelling):
            yield f"{flag} may be {spelling}"


def command_facts(desk: Desk, command: list[str], known: dict[str, list[str]]) -> Iterator[str]:
    """`known` holds the facts of the entries met so far. Many commands share a flag, which is tried only once."""
    name = " ".join(["stackfleet", *command])
    yield f"{name}: is a command"
    yield from (
        f"{name}: {flag} can stand alone"
        for flag in HIDDEN_FLAGS.get(" ".join(command), [])
        if accepts(desk, *command, flag)
    )
    position = 0
    for heading, entry in entries(desk.run(*command, "--help")):
        word = entry.split()[0]
        if heading == "Commands":
            if word != "help":
                yield from command_facts(desk, [*command, word], known)
        elif heading == "Arguments":
            position += 1
            facts = ["is taken", *value_facts(entry)]
            facts += ["may be left out"] * word.startswith("[") + ["may be repeated"] * word.endswith("...")
            yield from (f"{name}: argument {position} {fact}" for fact in facts)
        elif entry.startswith("-"):
            if entry not in known:
                known[entry] = list(flag_facts(desk, command, entry))
            yield from (f"{name}: {fact}" for fact in known[entry])


def describe(desk: Desk) -> set[str]:
    assert not accepts(desk, "--output", "nonsense"), (
        "`--help` hides bad values, so trying an alias would prove nothing"
    )
    program = Path(desk.binary).read_bytes()
    variables = {f"stackfleet: reads {name}" for name in OTHER_VARIABLES if name.encode() in program}
    return variables | set(command_facts(desk, [], {}))
