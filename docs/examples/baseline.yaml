# Rolls a security baseline out to 12 accounts in 3 regions. The local driver rehearses it with no
# cloud: each resource becomes a file.
name: baseline
description: What every account has from its first day
template: baseline.template.yaml
driver: local
capabilities: [CAPABILITY_NAMED_IAM]
tags: {owner: platform}

parameters:
  SecurityAccount: "999999999999"
  ExternalId: rehearsal-only

targets:
  - accounts: ["111111111101", "111111111102", "111111111103", "111111111104",
               "111111111105", "111111111106", "111111111107", "111111111108"]
    regions: [us-east-1, eu-west-1, ap-southeast-2]
  - accounts: ["222222222201", "222222222202", "222222222203", "222222222204"]
    regions: [us-east-1, eu-west-1, ap-southeast-2]
    parameters: {Env: prod}

protect:
  max_deletes: 10              # one operation may delete no more stacks, or give a percentage
  resource_types: ["AWS::RDS::*", "AWS::DynamoDB::Table"]    # these are never removed or replaced

preferences:
  max_concurrent: 25%          # of the accounts in a region, or a count
  failure_tolerance: 2         # a third failure in one region ends the rollout
  region_order: [eu-west-1]    # one region at a time, this one first
