"""Rolls a template out to two accounts in two regions, and follows the operation."""

import os

import grpc
from stackfleet.v1 import operation_pb2, stack_set_pb2, stack_set_service_pb2, stack_set_service_pb2_grpc, targets_pb2

TEMPLATE = "Resources: {Alerts: {Type: AWS::SNS::Topic}}"


def main() -> None:
    # For an https server, use grpc.secure_channel.
    channel = grpc.insecure_channel(os.environ["STACKFLEET_SERVER"].removeprefix("http://"))
    client = stack_set_service_pb2_grpc.StackSetServiceStub(channel)
    token = [("authorization", f"Bearer {os.environ['STACKFLEET_TOKEN']}")]

    request = stack_set_service_pb2.ApplyStackSetRequest(
        name="alerts-from-python",
        spec=stack_set_pb2.StackSetSpec(template_body=TEMPLATE),
        targets=[targets_pb2.TargetRule(accounts=["111111111111", "222222222222"], regions=["us-east-1", "eu-west-1"])],
    )
    for operation in client.ApplyStackSet(request, metadata=token).operations:
        watch = stack_set_service_pb2.WatchOperationRequest(stack_set=operation.stack_set, operation_id=operation.id)
        for progress in client.WatchOperation(watch, metadata=token):
            for result in progress.results:
                print(result.account, result.region, operation_pb2.ResultStatus.Name(result.status))
        print(operation_pb2.OperationStatus.Name(progress.operation.status))


if __name__ == "__main__":
    main()
