"""Compares the answers of today with those of a release."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from release.corrections import SAME_TYPE, Correction
from release.questions import Answers

# The values at these paths may change, as long as their type stays.
FREE_TO_CHANGE = [
    # A refusal's reason is stable, and its message may be reworded.
    "*.error.message",
    # Tokens are opaque. Other questions show that those of the release still work.
    "*.resume_token",
    "*.next_page_token",
]
MISSING = "<missing>"


class Comparison:
    def __init__(self, corrections: list[Correction]) -> None:
        self.corrections = corrections
        self.unused = list(corrections)

    def compare(self, question: str, path: str, recorded: Any, found: Any) -> Iterator[str]:
        for one in self.corrections:
            if fnmatchcase(question, one.question) and fnmatchcase(path, one.path):
                self.unused = [other for other in self.unused if other is not one]
                if one.value is not SAME_TYPE:
                    recorded = one.value
                elif type(found) is type(recorded):
                    recorded = found
        if isinstance(recorded, dict) and isinstance(found, dict):
            for key, value in recorded.items():
                yield from self.compare(question, f"{path}.{key}".lstrip("."), value, found.get(key, MISSING))
        elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
            for index, pair in enumerate(zip(recorded, found, strict=True)):
                yield from self.compare(question, f"{path}.{index}", *pair)
        elif type(recorded) is not type(found) or (recorded != found and not is_free(path, recorded, found)):
            yield f"`{question}` at {path}: expected {recorded!r:.300}, found {found!r:.300}"


def is_free(path: str, recorded: Any, found: Any) -> bool:
    """An empty token means the end of a list, so a value must also stay empty or stay filled."""
    return found != MISSING and bool(recorded) == bool(found) and any(fnmatchcase(path, one) for one in FREE_TO_CHANGE)


def differences(recorded: Answers, found: Answers, corrections: list[Correction]) -> list[str]:
    """Every recorded field must be there with its value, or its corrected value. New fields are no difference."""
    comparison = Comparison(corrections)
    problems = [
        one for question in recorded for one in comparison.compare(question, "", recorded[question], found[question])
    ]
    return problems + [f"this correction matches no recorded answer: {one}" for one in comparison.unused]
