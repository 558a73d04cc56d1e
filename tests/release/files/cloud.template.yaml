Resources:
  Queue: {Type: AWS::SQS::Queue}
Outputs:
  Name: {Value: !GetAtt Queue.QueueName}
