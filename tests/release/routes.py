"""What the HTTP listener offers, as facts of one line each."""

import json
import re

from release.fleet import Fleet

PATHS = ["/", "/healthz", "/readyz", "/metrics", "/console/settings"]


def describe(fleet: Fleet) -> set[str]:
    """A metric shows its labels only once it has been counted, so the fleet must have done some work."""
    replies = {path: fleet.http(path) for path in PATHS}
    facts = {f"GET {path} answers {reply.status} with {reply.content_type}" for path, reply in replies.items()}
    facts |= {f"/console/settings has {key}" for key in json.loads(replies["/console/settings"].text)}
    metrics = replies["/metrics"].text
    facts |= {f"metric {name} is a {kind}" for name, kind in re.findall(r"(?m)^# TYPE (\S+) (\S+)", metrics)}
    for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", metrics):
        facts |= {f"metric {name} has the label {label}" for label in re.findall(r'(\w+)="', labels)}
    return facts
