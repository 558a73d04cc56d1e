# The baseline for a whole organization, which follows accounts as they join, move and leave.
# Import organization.yaml first.
name: by-unit
template: baseline.template.yaml
driver: local
capabilities: [CAPABILITY_NAMED_IAM]
managed_execution: true

parameters:
  SecurityAccount: "999999999999"
  ExternalId: rehearsal-only

targets:
  - ous: [r-ab12]
    exclude: ["333333333303"]
    regions: [us-east-1]
  - ous: [ou-ab12-prod0000]
    regions: [us-east-1, eu-west-1]
    parameters: {Env: prod}

protect:
  max_deletes: 10              # one operation may delete no more stacks, or give a percentage
  resource_types: ["AWS::RDS::*", "AWS::DynamoDB::Table"]    # these are never removed or replaced

preferences:
  max_concurrent: 2
  failure_tolerance: 1
