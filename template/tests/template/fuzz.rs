//! Mangles good templates at random. Whatever comes of it, reading and evaluating must not panic.
//!
//! `STACKFLEET_FUZZ_ROUNDS` makes it run for longer.

use fastrand::Rng;
use stackfleet_template::{
    Cloud, HotEnvironment, Side, Stack, StackIdentity, Template, Values, compare, decode, is_same_template,
};

const SEEDS: [&str; 4] = [
    r#"Transform: AWS::LanguageExtensions
Parameters:
  A: {Type: String, Default: é1, AllowedPattern: '\p{Alpha}[^&&a]\d+|.*', MinLength: 1}
  L: {Type: CommaDelimitedList, Default: "x,y"}
Rules: {R: {Assertions: [{Assert: !Contains [[x, y], !Select [0, !Ref L]]}]}}
Mappings: {M: &m {k: {v: 10.0.0.0/16}}, N: *m}
Conditions: {C: !And [!Not [!Equals [!Ref A, b]], !Condition D], D: !Equals [!Ref AWS::AccountId, '1']}
Resources:
  Fn::ForEach::Each: [I, !Ref L, {'T${I}&{I}': {Type: A::B::C, Properties: {N: !Sub '${I}-${AWS::Region}${!x}'}}}]
  U:
    Type: AWS::IAM::Role
    DependsOn: [Txx]
    Properties:
      A: !If [C, !GetAtt Txx.Arn, !Ref AWS::NoValue]
      B: !Select [1, !Cidr [!FindInMap [M, k, v], 4, 8]]
      C: !Join ['', !Split [',', !Sub ['${v}', {v: !Base64 text}]]]
      D: {Fn::Length: !GetAZs ''}
Outputs: {O: {Value: !Ref U, Condition: C, Export: {Name: !ImportValue x}}}"#,
    r#"{"Parameters": {"N": {"Type": "List<Number>", "Default": "1,2", "MinValue": 0}},
"Resources": {"A": {"Type": "A::B::C", "Properties": {"P": {"Fn::ToJsonString": {"Ref": "N"}}, "Q": "\ud83d\ude00"}}}}"#,
    "heat_template_version: 2018-08-31
parameters:
  a: {type: number, default: 4, constraints: [{modulo: {step: 2, offset: 0}}, {range: {min: 1}}, {allowed_values: [4]}]}
  b: {type: json, default: {k: [1]}, hidden: true, constraints: [{length: {max: 3}}]}
conditions: {c: {equals: [{get_param: a}, 4]}}
resources:
  r: {type: n.yaml, condition: c, properties: {p: {if: [c, {get_param: [b, k]}, {get_file: f}]}}}
outputs: {o: {value: {get_attr: [r, x]}}}",
    "parameters: {a: [1, 2], b: null}\nparameter_defaults: {c: {d: 1}}\nresource_registry: {A::B: n.yaml, resources: {r: {hooks: x}}}",
];
const PIECES: [&str; 20] = [
    "[",
    "]",
    "{",
    "}",
    ",",
    ": ",
    "\n",
    "  ",
    "!Ref ",
    "!Sub ",
    "${",
    "*m",
    "&m ",
    "-1",
    "0",
    "99999999999999999999",
    "é",
    "\\",
    "''",
    "null",
];

struct Anything;

impl Cloud for Anything {
    fn physical_id(&self, logical_id: &str) -> Option<String> {
        Some(logical_id.to_owned())
    }

    fn attribute(&self, _: &str, attribute: &str) -> Option<serde_json::Value> {
        Some(attribute.into())
    }
}

fn mangled(seed: &str, random: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let (start, from) = (random.usize(..bytes.len()), random.usize(..seed.len()));
        let piece = match random.u8(..3) {
            0 => &[][..],
            1 => random.choice(PIECES).unwrap().as_bytes(),
            _ => &seed.as_bytes()[from..seed.len().min(from + random.usize(..12))],
        };
        bytes.splice(start..bytes.len().min(start + random.usize(..4)), piece.iter().copied());
    }
    bytes
}

/// Returns whether it is a template.
fn exercise(text: &str, original: &str) -> bool {
    let _ = (HotEnvironment::parse(text), is_same_template(text, original));
    let Ok(template) = Template::parse(text) else { return false };
    let (values, identity) =
        (Values::new(), StackIdentity { account: "1", region: "r", partition: "aws", name: "n", id: "i" });
    let side = Some(Side { template: &template, values: &values });
    assert_eq!(compare(side, side, None), []);
    if let Ok(stack) = Stack::new(&template, &values, identity) {
        stack.logical_ids().for_each(|id| drop(stack.resource(id, &Anything)));
        let _ = (stack.outputs(&Anything), template.required_capabilities());
    }
    true
}

#[test]
fn nothing_panics() {
    let rounds = std::env::var("STACKFLEET_FUZZ_ROUNDS").map_or(2_000, |rounds| rounds.parse().unwrap());
    SEEDS[..3].iter().for_each(|seed| drop(Template::parse(seed).unwrap()));
    let mut templates = 0;
    for round in 0..rounds {
        let seed = SEEDS[round as usize % SEEDS.len()];
        let Ok(text) = decode(&mangled(seed, &mut Rng::with_seed(round))) else { continue };
        templates += u64::from(
            std::panic::catch_unwind(|| exercise(&text, seed)).unwrap_or_else(|_| panic!("round {round}:\n{text}")),
        );
    }
    assert!(templates > rounds / 50, "too few got past the parser: {templates}");
}
