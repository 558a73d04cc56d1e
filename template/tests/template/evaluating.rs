use serde_json::{Value, json};
use stackfleet_template::{Cloud, Stack, StackIdentity, Template, Values, placeholder};

const IDENTITY: StackIdentity<'_> =
    StackIdentity { account: "012345678901", region: "cn-north-1", partition: "aws-cn", name: "base", id: "arn:base" };

/// Holds every resource but `Absent`.
struct FullCloud;

impl Cloud for FullCloud {
    fn physical_id(&self, logical_id: &str) -> Option<String> {
        (logical_id != "Absent").then(|| format!("id-of-{logical_id}"))
    }

    fn attribute(&self, logical_id: &str, attribute: &str) -> Option<Value> {
        Some(placeholder(&format!("{logical_id}.{attribute}")).into())
    }
}

fn evaluate(expression: &str) -> Result<Value, String> {
    let source = format!(
        "
Parameters:
  Env: {{Type: String, Default: dev}}
  Zones: {{Type: CommaDelimitedList, Default: 'a, b'}}
  Image: {{Type: 'AWS::SSM::Parameter::Value<String>', Default: /ami/latest}}
Mappings:
  Sizes: {{dev: {{Disk: 8}}, 012345678901: {{Disk: [1, 2]}}}}
Conditions:
  IsDevInChina: !And [!Not [!Condition IsProd], !Equals [!Ref AWS::Partition, aws-cn]]
  IsProd: !Or [!Equals [!Ref Env, prod], !Equals [1, '2']]
Resources:
  Subject: {{Type: A::B::C, Properties: {{Value: {expression} }}}}
  Bucket: {{Type: A::B::C}}
  Absent: {{Type: A::B::C, Condition: IsProd}}
"
    );
    let (template, values) = (Template::parse(&source).unwrap(), Values::new());
    let resource = Stack::new(&template, &values, IDENTITY).unwrap().resource("Subject", &FullCloud);
    resource.map(|resource| resource.properties["Value"].clone()).map_err(|error| error.message)
}

#[test]
fn functions_give_what_cloudformation_gives() {
    for (expression, expected) in [
        ("[012345678901, 1.10, 7, '7', true, 2012-10-17]", json!(["012345678901", "1.10", 7, "7", true, "2012-10-17"])),
        ("!Ref Zones", json!(["a", "b"])),
        ("!Ref Bucket", json!("id-of-Bucket")),
        (
            "!Sub '${AWS::AccountId}.${AWS::URLSuffix}/${Env}/${!Kept}'",
            json!("012345678901.amazonaws.com.cn/dev/${Kept}"),
        ),
        ("!Sub ['${Env}-${N}', {Env: own, N: !FindInMap [Sizes, !Ref Env, Disk]}]", json!("own-8")),
        ("!FindInMap [Sizes, !Ref AWS::AccountId, Disk]", json!([1, 2])),
        ("!FindInMap [Sizes, prod, Disk, {DefaultValue: 16}]", json!(16)),
        ("!Join [':', [a, 1, !Ref AWS::NoValue, !Ref AWS::StackName]]", json!("a:1:base")),
        ("!Select ['1', !Split [',', 'x,,z']]", json!("")),
        ("!Select [1, [!Ref AWS::NoValue, second]]", json!("second")),
        ("!Select [1, !Split [/, !Ref Bucket]]", json!(placeholder("part 1 of a physical id"))),
        ("!Select [1, !GetAZs '']", json!("cn-north-1b")),
        ("!If [IsDevInChina, yes please, !Ref Absent]", json!("yes please")),
        ("{A: !If [IsProd, 1, !Ref AWS::NoValue], Condition: {Null: x}}", json!({"Condition": {"Null": "x"}})),
        ("!Base64 hello", json!("aGVsbG8=")),
        ("!Cidr [10.0.0.0/24, 2, 6]", json!(["10.0.0.0/26", "10.0.0.64/26"])),
        ("!Cidr ['2001:db8::/56', 2, 64]", json!(["2001:db8::/64", "2001:db8:0:1::/64"])),
        ("{'Fn::Length': !Ref Zones}", json!(2)),
        ("!ToJsonString {a: [!Ref Env]}", json!("{\"a\":[\"dev\"]}")),
        ("[&shared {a: 1, b: 2}, {<<: *shared, b: 3}]", json!([{"a": 1, "b": 2}, {"a": 1, "b": 3}])),
    ] {
        assert_eq!(evaluate(expression), Ok(expected), "{expression}");
    }
}

#[test]
fn what_only_a_cloud_knows_stays_marked() {
    for expression in [
        "!GetAtt Bucket.Arn",
        "!Ref Image",
        "!ImportValue network",
        "!Select [7, !Split [':', !GetAtt Bucket.Arn]]",
        "!Join [',', !GetAtt [Bucket, Names]]",
        "!Select [1, !Cidr [!GetAtt Bucket.Block, 2, 8]]",
        "!FindInMap [Sizes, !Ref Image, Disk]",
    ] {
        let value = evaluate(expression).unwrap();
        assert!(value.as_str().unwrap().starts_with("<placeholder:"), "{expression} gave {value}");
    }
}

#[test]
fn evaluation_errors_say_what_is_wrong() {
    let tenfold = |inner| format!("!Sub ['{}', {{X: {inner} }}]", "${X}".repeat(10));
    for (expression, expected) in [
        ("!Select [2, !Ref Zones]", "Fn::Select asks for index 2 of a list of 2"),
        ("!FindInMap [Sizes, !Ref AWS::Region, Disk]", "mapping `Sizes` has no value for `cn-north-1`, `Disk`"),
        ("!Ref Absent", "resource `Absent` does not exist in this stack; is its condition false?"),
        ("!Join ['', !Ref Env]", "expected a list"),
        ("!Sub '${Zones}'", "expected a string"),
        ("!Cidr [10.0.0.0/24, 2, 8]", "10.0.0.0/24 has no room for 2 blocks of 8 host bits"),
        (&(0..4).fold("x".repeat(2000), |inner, _| tenfold(inner)), "functions produce more than 16 MiB"),
    ] {
        assert_eq!(evaluate(expression), Err(expected.to_owned()));
    }
}

#[test]
fn resources_follow_their_dependencies_and_their_conditions() {
    let source = "
Conditions: {Never: !Equals [a, b]}
Resources:
  Alarm: {Type: A::B::C, DependsOn: Topic}
  Topic: {Type: A::B::C, Properties: {Key: !GetAtt Key.Arn}}
  Skipped: {Type: A::B::C, Condition: Never}
  Key: {Type: A::B::C}
Outputs:
  Hidden: {Value: !Ref Skipped, Condition: Never}
  Topic: {Value: !Ref Topic, Export: {Name: !Sub '${AWS::StackName}-topic'}}
";
    let (template, values) = (Template::parse(source).unwrap(), Values::new());
    let stack = Stack::new(&template, &values, IDENTITY).unwrap();
    assert_eq!(stack.logical_ids().collect::<Vec<_>>(), ["Key", "Topic", "Alarm"]);
    let [output] = stack.outputs(&FullCloud).unwrap().try_into().unwrap();
    assert_eq!((output.value.as_str(), output.export_name.as_deref()), ("id-of-Topic", Some("base-topic")));
}

#[test]
fn loops_unroll_for_each_stacks_values() {
    let source = "
Transform: AWS::LanguageExtensions
Parameters: {Teams: {Type: CommaDelimitedList}}
Resources:
  Fn::ForEach::Teams:
    - Team
    - !Ref Teams
    - Fn::ForEach::Kinds:
        - Kind
        - [In, Out]
        - Queue&{Team}${Kind}:
            Type: A::B::C
            Properties: {Team: !Ref Team, Name: !Sub '${Team}/${Kind}/${AWS::Region}', Peer: !Ref QueuewebIn2}
  QueuewebIn2: {Type: A::B::C}
Outputs:
  First: {Value: !Ref QueuewebIn}
";
    let template = Template::parse(source).unwrap();
    let values = Values::from([("Teams", "web,big-data")]);
    let stack = Stack::new(&template, &values, IDENTITY).unwrap();
    let expected = ["QueuewebIn2", "QueuewebIn", "QueuewebOut", "QueuebigdataIn", "QueuebigdataOut"];
    assert_eq!(stack.logical_ids().collect::<Vec<_>>(), expected);
    assert_eq!(
        stack.resource("QueuebigdataOut", &FullCloud).unwrap().properties,
        json!({"Team": "big-data", "Name": "big-data/Out/cn-north-1", "Peer": "id-of-QueuewebIn2"})
    );
    let error = template.check_values(&Values::from([("Teams", "mobile")])).unwrap_err();
    assert!(error.to_string().contains("no parameter or resource is named `QueuewebIn`"), "{error}");
}

#[test]
fn an_assertion_that_no_values_can_satisfy_is_a_warning() {
    let source = "
Parameters: {Vpc: {Type: String}}
Rules: {InVpc: {Assertions: [{Assert: {'Fn::EachMemberEquals': [[Subnets, VpcId], !Ref Vpc]}}]}}
Resources: {A: {Type: A::B::C}}
";
    let template = Template::parse(source).unwrap();
    assert!(template.warnings()[0].message.contains("no values can satisfy"));
    assert_eq!(template.check_values(&Values::from([("Vpc", "vpc-1")])), Ok(()));
}
