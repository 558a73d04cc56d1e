heat_template_version: 2018-08-31
parameters:
  flavor: {type: string, default: small}
  password: {type: string, hidden: true}
resources:
  part: {type: Example::Part}
  note:
    type: OS::Heat::Value
    properties: {value: {get_file: note.txt}}
