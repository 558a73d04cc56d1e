"""Requests that no SDK would send."""

from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit
from xml.etree import ElementTree

from aws.support import HOME, Key
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

LIST = "Action=ListStackSets&Version=2010-05-15"


class Answer(NamedTuple):
    status: int
    code: str = ""
    message: str = ""


def signed(
    url: str,
    key: Key,
    body: str = LIST,
    *,
    method: str = "POST",
    service: str = "cloudformation",
    region: str = HOME,
    skew: timedelta = timedelta(),
) -> AWSRequest:
    request = AWSRequest(method, url, {"Content-Type": "application/x-www-form-urlencoded"}, body.encode())
    with mock.patch("botocore.auth.get_current_datetime", return_value=datetime.now(UTC) + skew):
        SigV4Auth(Credentials(*key), service, region).add_auth(request)
    return request


def send(request: AWSRequest) -> Answer:
    url = urlsplit(request.url)
    connection = HTTPConnection(url.netloc, timeout=60)
    try:
        connection.request(request.method, f"/?{url.query}".rstrip("?"), request.data, dict(request.headers))
        response = connection.getresponse()
        root = ElementTree.fromstring(response.read())
    finally:
        connection.close()
    return Answer(response.status, root.findtext("{*}Error/{*}Code", ""), root.findtext("{*}Error/{*}Message", ""))
