"""Checks raw answers against botocore's service model. Its parser alone skips whatever it does not know."""

import re
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from botocore.model import OperationModel, Shape

# What any action may answer, besides the errors that the model gives it.
COMMON_ERRORS = {
    "AccessDenied": 403,
    "IncompleteSignature": 400,
    "InsufficientCapabilitiesException": 400,
    "InvalidAction": 400,
    "InvalidClientTokenId": 403,
    "RequestExpired": 400,
    "SignatureDoesNotMatch": 403,
    "Throttling": 400,
    "ValidationError": 400,
}
SCALARS = {
    "boolean": r"true|false",
    "integer": r"\d+",
    "double": r"\d+(\.\d+)?",
    "timestamp": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z",
}
# AWS itself answers with these empty, against its own model.
MAY_BE_EMPTY = {"OrganizationalUnitId"}
# Stackfleet's limit is higher.
MAY_BE_LONGER = {"TemplateBody"}


def check_call(http_response: Any, model: OperationModel, **_: Any) -> None:
    """A handler of botocore's `after-call` event."""
    root = ElementTree.fromstring(http_response.content)
    namespace = model.metadata["xmlNamespace"]
    assert root.tag.startswith(f"{{{namespace}}}"), root.tag
    assert root.findtext(".//{*}RequestId") == http_response.headers["x-amzn-requestid"]
    if http_response.status_code != 200:
        check_error(root, http_response.status_code, model)
        return
    result = f"{model.name}Result"
    assert (name(root), [name(child) for child in root]) == (f"{model.name}Response", [result, "ResponseMetadata"])
    check(root[0], model.output_shape, result)


def check_error(root: Element, status: int, model: OperationModel) -> None:
    error = {name(child): child.text for child in root.iterfind("{*}Error/*")}
    modelled = {shape.error_code: shape.metadata["error"]["httpStatusCode"] for shape in model.error_shapes}
    assert name(root) == "ErrorResponse"
    assert (COMMON_ERRORS | modelled).get(error["Code"] or "") == status, f"{model.name}: {status} {error}"
    assert error["Type"] == "Sender" and error["Message"]


def name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def check(element: Element, shape: Shape, path: str) -> None:
    names, text = [name(child) for child in element], element.text or ""
    if shape.type_name in ("structure", "list", "map"):
        assert not text, f"{path} holds text"
    if shape.type_name == "structure":
        assert len(names) == len(set(names)), f"{path} repeats a member: {names}"
        assert not set(names) - set(shape.members), f"{path} has unknown members: {set(names) - set(shape.members)}"
        assert not set(shape.required_members) - set(names), f"{path} lacks one of {shape.required_members}"
        for child in element:
            check(child, shape.members[name(child)], f"{path}.{name(child)}")
    elif shape.type_name == "list":
        assert set(names) <= {"member"}, f"{path} holds {names}"
        for child in element:
            check(child, shape.member, f"{path}[]")
    elif shape.type_name == "map":
        for entry in element:
            assert [name(entry), *map(name, entry)] == ["entry", "key", "value"], path
            check(entry[0], shape.key, f"{path}.key")
            check(entry[1], shape.value, f"{path}.value")
    else:
        assert not names, f"{path} holds {names}"
        check_scalar(text, shape, path)


def check_scalar(text: str, shape: Shape, path: str) -> None:
    if not text and shape.name in MAY_BE_EMPTY:
        return
    rules = shape.metadata
    pattern = SCALARS.get(shape.type_name, rules.get("pattern"))
    assert pattern is None or re.fullmatch(pattern, text), f"{path}: {text!r} does not match {pattern}"
    assert text in rules.get("enum", [text]), f"{path}: {text!r} is not in the enum"
    size = float(text) if shape.type_name in ("integer", "double") else len(text)
    assert size >= rules.get("min", 0), f"{path}: {text!r} is under the minimum"
    assert size <= rules.get("max", size) or shape.name in MAY_BE_LONGER, f"{path}: {text!r} is over the maximum"
