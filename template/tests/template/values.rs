use stackfleet_template::{Template, Values};

const TEMPLATE: &str = "
Parameters:
  Env: {Type: String, AllowedValues: [dev, prod]}
  Days: {Type: Number, Default: 7, MinValue: 1, MaxValue: '365'}
  Ports: {Type: List<Number>, Default: '80, 443'}
  Zones: {Type: CommaDelimitedList, Default: 'a, b', AllowedPattern: '[a-c]', ConstraintDescription: one letter}
  Token: {Type: String, NoEcho: true, Default: abcdefgh, MinLength: 8, AllowedPattern: '[a-z]+'}
  Vpc: {Type: AWS::EC2::VPC::Id, Default: vpc-1}
Rules:
  ProdKeepsLogs:
    RuleCondition: !Equals [!Ref Env, prod]
    Assertions:
      - Assert: !Contains [['30', '365'], !Ref Days]
        AssertDescription: production keeps logs for a month or a year
  OnlyTheCloudKnows:
    Assertions:
      - Assert: !Equals [!ValueOf [Vpc, Tags.Team], platform]
      - Assert: !Not [!Equals [!Ref AWS::Region, us-west-1]]
Resources:
  Topic: {Type: AWS::SNS::Topic}
";

fn check(values: &[(&str, &str)]) -> Result<(), String> {
    let values: Values = values.iter().copied().collect();
    Template::parse(TEMPLATE).unwrap().check_values(&values).map_err(|error| error.to_string())
}

#[test]
fn suitable_values_pass() {
    assert_eq!(check(&[("Env", "dev")]), Ok(()));
    assert_eq!(check(&[("Env", "prod"), ("Days", "365"), ("Zones", "c")]), Ok(()));
}

#[test]
fn each_refusal_names_the_parameter_and_the_requirement() {
    assert_eq!(check(&[]).unwrap_err(), "no value and no default for parameter `Env`");
    for (name, value, expected) in [
        ("env", "dev", "the template has no parameter `env` (did you mean `Env`?)"),
        ("Env", "test", "parameter `Env` must be one of dev, prod, but is \"test\""),
        ("Days", "NaN", "parameter `Days` must be a number, but is \"NaN\""),
        ("Days", "0", "parameter `Days` must be at least 1, but is \"0\""),
        ("Days", "365.5", "parameter `Days` must be at most 365, but is \"365.5\""),
        ("Ports", "80,http", "parameter `Ports` must be a number, but is \"http\""),
        ("Zones", "a,bb", "parameter `Zones` must match [a-c], but is \"bb\" (one letter)"),
        (
            "Env",
            "prod",
            "the parameters break the template's rule `ProdKeepsLogs`: production keeps logs for a month or a year",
        ),
    ] {
        assert_eq!(check(&[("Env", "dev"), (name, value)]).unwrap_err(), expected);
    }
}

#[test]
fn a_refusal_never_shows_a_secret() {
    assert_eq!(
        check(&[("Env", "dev"), ("Token", "short")]).unwrap_err(),
        "parameter `Token` must have at least 8 characters"
    );
    assert_eq!(
        check(&[("Env", "dev"), ("Token", "Hunter2Hunter2")]).unwrap_err(),
        "parameter `Token` must match [a-z]+"
    );
}
