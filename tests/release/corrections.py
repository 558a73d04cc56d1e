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


# As a value: any that has the recorded one's type, for what differs between the two databases.
SAME_TYPE = object()

NOT_MEMBERS = "A plan notes the accounts that the organization does not have."
NEW_OUTPUTS = "A set that takes the outputs of one that is changed first is planned for the outputs to come."
HALF_DELETED = "A stack whose delete failed may hold other resources than its last deployment's."
FREE_SLOTS = "An operation that is about to get free slots waits for nothing, so the field is null."
BOTH_MANIFESTS = "plan network.yaml service.yaml"
RETRIED_DELETE = "operation retry stuck delete --dry-run"

# Each is keyed by the name of the recording.
ON_OPENING: dict[str, list[Correction]] = {
    "schema-1": [
        Correction(
            "plan planned.yaml --prune",
            "output.notices",
            [
                "targets[0]: the organization does not have the account 111111111101",
                "targets[1]: the organization does not have the account 111111111103",
            ],
            NOT_MEMBERS,
        ),
        Correction(
            "plan drifted.yaml",
            "output.notices",
            ["targets[0]: the organization does not have the accounts 111111111101, 111111111102, 111111111103"],
            NOT_MEMBERS,
        ),
        Correction(
            BOTH_MANIFESTS,
            "output.plans.1.groups",
            [{"effect": "CREATE", "count": 1}, {"effect": "UPDATE", "count": 1}],
            NEW_OUTPUTS,
        ),
        Correction(BOTH_MANIFESTS, "output.plans.1.untouched", 1, NEW_OUTPUTS),
        Correction(
            BOTH_MANIFESTS,
            "output.plans.1.caveats.1",
            "what network, which goes first, will give it, and whether it will succeed",
            NEW_OUTPUTS,
        ),
        Correction(BOTH_MANIFESTS, "output.plans.1.fingerprint", SAME_TYPE, NEW_OUTPUTS),
        Correction(
            RETRIED_DELETE,
            "output.plans.0.groups.0.changes.remarks",
            ["the last attempt on it failed, so it may differ from what is compared here"],
            HALF_DELETED,
        ),
        Correction(RETRIED_DELETE, "output.plans.0.fingerprint", SAME_TYPE, HALF_DELETED),
    ]
}
AT_THE_END: dict[str, list[Correction]] = {
    "schema-1": [
        Correction(
            "operation list broken",
            "output.0.regions.0.window",
            3,
            "In a check for drift, an instance that was never deployed spends no tolerance.",
        )
    ]
}

# Lines of the record of changing commands that no longer hold, as patterns, each with the reason.
GONE_FROM_OUTPUT: dict[str, dict[str, str]] = {
    "schema-1": {
        "* --detach *waiting_for is a string": FREE_SLOTS,
        "operation approve *waiting_for is a string": FREE_SLOTS,
        "set update scheduled --drift-interval 0 *.regions[[]]*": "A change of settings deploys to no region.",
    }
}
