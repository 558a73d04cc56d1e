parameters: {password: heat-secret}
parameter_defaults: {flavor: medium}
resource_registry: {Example::Part: heat.part.yaml}
