AWSTemplateFormatVersion: "2010-09-09"
Description: An audit role, an audit trail with its bucket, and a topic for security alerts.

Parameters:
  Env:
    Type: String
    Default: dev
    AllowedValues: [dev, prod]
  SecurityAccount:
    Type: String
    Description: The account whose auditors may assume the role.
    AllowedPattern: "[0-9]{12}"
  ExternalId:
    Type: String
    Description: What an auditor must present.
    NoEcho: true
    MinLength: 8
  GlobalRegion:
    Type: String
    Description: IAM is global, so the role is made in this region only.
    Default: us-east-1

Mappings:
  Retention:
    dev: {Days: 30}
    prod: {Days: 365}

Conditions:
  IsProd: !Equals [!Ref Env, prod]
  IsGlobalRegion: !Equals [!Ref AWS::Region, !Ref GlobalRegion]

Resources:
  AuditRole:
    Type: AWS::IAM::Role
    Condition: IsGlobalRegion
    Properties:
      RoleName: security-audit
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/SecurityAudit
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              AWS: !Sub arn:${AWS::Partition}:iam::${SecurityAccount}:root
            Condition:
              StringEquals: {"sts:ExternalId": !Ref ExternalId}

  AuditBucket:
    Type: AWS::S3::Bucket
    Properties:
      BucketName: !Sub audit-${AWS::AccountId}-${AWS::Region}
      VersioningConfiguration:
        Status: !If [IsProd, Enabled, Suspended]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            ExpirationInDays: !FindInMap [Retention, !Ref Env, Days]

  AuditBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref AuditBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: cloudtrail.amazonaws.com}
            Action: s3:GetBucketAcl
            Resource: !GetAtt AuditBucket.Arn
          - Effect: Allow
            Principal: {Service: cloudtrail.amazonaws.com}
            Action: s3:PutObject
            Resource: !Sub ${AuditBucket.Arn}/AWSLogs/${AWS::AccountId}/*

  Trail:
    Type: AWS::CloudTrail::Trail
    DependsOn: AuditBucketPolicy
    Properties:
      S3BucketName: !Ref AuditBucket
      IsLogging: true
      EnableLogFileValidation: true
      IncludeGlobalServiceEvents: !If [IsGlobalRegion, true, false]

  AlertTopic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub security-alerts-${Env}

Outputs:
  AuditBucket:
    Value: !Ref AuditBucket
  AuditRoleArn:
    Condition: IsGlobalRegion
    Value: !GetAtt AuditRole.Arn
