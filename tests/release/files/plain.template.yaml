Parameters:
  Value: {Type: String, Default: one}
Resources:
  Thing:
    Type: Stackfleet::Test::Resource
    Properties: {Value: !Ref Value}
Outputs:
  Value: {Value: !Ref Value}
