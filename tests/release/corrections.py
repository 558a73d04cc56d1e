"""The recorded answers that were wrong, and that later versions give differently on purpose.

A recording is never edited. A test that fails names the question and the path, which an entry here repeats:

    Correction("instances show app", "output.0.status", "OUTDATED", "Its last deployment was cut short.")
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Correction:
    """`question` and `path` may hold `*`, as for an id that differs between the two databases."""

    question: str
    path: str
    value: Any
    reason: str


# Each is keyed by the name of the recording.
ON_OPENING: dict[str, list[Correction]] = {"schema-1": []}
AT_THE_END: dict[str, list[Correction]] = {"schema-1": []}
