use stackfleet_template::{Template, Values};

const TEMPLATE: &str = "
heat_template_version: rocky
parameters:
  name: {type: string, default: ab, constraints: [{length: {min: 2}}, {allowed_pattern: '[a-z]+', description: Letters only}]}
  port: {type: number, default: 81, constraints: [{range: {max: 100}}, {modulo: {step: 2, offset: 1}}]}
  zones: {type: comma_delimited_list, default: [a], constraints: [{allowed_values: [a, b]}]}
  extra: {type: json, default: {}}
  debug: {type: boolean, default: no, constraints: [{custom_constraint: only.heat.knows}]}
resources:
  group:
    type: OS::Heat::ResourceGroup
    properties: {resource_def: {type: lib/server.yaml, properties: {script: {get_file: boot.sh}, name: {get_param: name}}}}
outputs:
  ids: {value: {get_attr: [group, refs]}}
";

#[test]
fn values_are_checked_by_type_and_constraint() {
    let template = Template::parse(TEMPLATE).unwrap();
    let check = |name, value| template.check_values(&Values::from([(name, value)])).map_err(|error| error.to_string());
    for (name, value) in [("zones", "a,b"), ("zones", r#"["b"]"#), ("extra", "[1]"), ("debug", "On"), ("port", "3")] {
        assert_eq!(check(name, value), Ok(()));
    }
    for (name, value, problem) in [
        ("name", "a", "a length of at least 2"),
        ("name", "a1", "Letters only"),
        ("port", "101", "at most 100"),
        ("port", "2", "1 plus a multiple of 2"),
        ("zones", "a,c", "one of a, b"),
        ("extra", "{", "JSON"),
        ("debug", "maybe", "true or false"),
    ] {
        assert!(check(name, value).unwrap_err().contains(problem), "{name}={value}");
    }
}

#[test]
fn files_are_found_and_references_are_checked() {
    let template = Template::parse(TEMPLATE).unwrap();
    assert_eq!(
        template.files().iter().map(|file| file.name.as_str()).collect::<Vec<_>>(),
        ["boot.sh", "lib/server.yaml"]
    );
    for (old, new, line, problem) in
        [("get_param: name", "get_param: nane", 12, "did you mean `name`"), ("[group,", "[gone,", 14, "no resource")]
    {
        let error = Template::parse(&TEMPLATE.replace(old, new)).unwrap_err();
        assert!(error.line == line && error.message.contains(problem), "{error}");
    }
}
