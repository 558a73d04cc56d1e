"""Every other test leans on the model check, so it must be able to fail."""

from xml.etree import ElementTree

import pytest
from aws import model
from aws.support import Key, client


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ("<StackSetArn>arn</StackSetArn>", "unknown members"),
        ("<Status>PAUSED</Status>", "not in the enum"),
        ("<Tags><member><Key>k</Key></member></Tags>", "lacks one of"),
        ("<Regions><item>us-east-1</item></Regions>", "holds"),
        ("<ManagedExecution><Active>True</Active></ManagedExecution>", "does not match"),
        ("<Description/>", "under the minimum"),
    ],
)
def test_a_wrong_answer_is_noticed(members: str, complaint: str) -> None:
    unused = client("cloudformation", "http://127.0.0.1:9", Key("test", "test"))
    with pytest.raises(AssertionError, match=complaint):
        model.check(ElementTree.fromstring(f"<a>{members}</a>"), unused.meta.service_model.shape_for("StackSet"), "")
