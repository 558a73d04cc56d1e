Description: A stack that can fail on request, and that holds a secret.
Parameters:
  Value: {Type: String, Default: one}
  Secret: {Type: String, NoEcho: true}
  Fail: {Type: String, Default: "false"}
  FailOnDelete: {Type: String, Default: "false"}
  Requires: {Type: String, Default: ""}
Resources:
  Vault:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: !Ref Secret}
  Thing:
    Type: Stackfleet::Test::Resource
    DependsOn: Vault
    Properties: {Value: !Ref Value, Fail: !Ref Fail, FailOnDelete: !Ref FailOnDelete, Requires: !Ref Requires}
Outputs:
  Value: {Description: What the stack was given, Value: !Ref Value}
  Hidden: {Value: !Ref Secret}
