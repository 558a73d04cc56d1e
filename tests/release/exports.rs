//! A program that was written against the first release's crates. That it compiles is the test, so it is never edited.
//!
//! It names all that they export, builds each struct that a caller could build, and matches each enum without a
//! wildcard where a caller could. `buf breaking` covers the generated code, and the domain crate has its own test.

#![allow(dead_code, reason = "it only has to compile")]

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value as Json};

fn proto(status: &tonic::Status) -> (&'static [u8], usize, Option<tonic::Status>) {
    use stackfleet_proto::v1::ErrorDetail;
    let again = ErrorDetail::from_status(status).map(|detail| detail.to_status(status.code(), String::new()));
    (stackfleet_proto::DESCRIPTORS, stackfleet_proto::MAX_MESSAGE_BYTES, again)
}

async fn control_plane(address: SocketAddr, file: PathBuf) -> Result<(), stackfleet_control_plane::ServerError> {
    use stackfleet_control_plane::{AllowedUrl, Config, Server, ServerError, Tls, new_key, reseal};
    let (mut config, mut tls) = (Config::new(new_key(), address), Tls::new(file.clone(), file.clone()));
    (tls.certificate, tls.key, tls.client_ca) = (file.clone(), file.clone(), None::<PathBuf>);
    (config.database, config.listen, config.http_listen) = (String::new(), address, Some(address));
    (config.lease, config.retention, config.rate_limit) = (Duration::ZERO, Some(Duration::ZERO), NonZeroU32::MIN);
    (config.key_file, config.admin_token_file, config.worker_token_file) = (Some(file), None, None);
    (config.no_auth, config.allow_plaintext, config.tls, config.trace_url) = (true, true, Some(tls), Some(new_key()));
    config.allowed_urls = vec!["".parse::<AllowedUrl>().map_err(ServerError::Config)?];
    config.default_driver = stackfleet_domain::Driver::Local;
    let _: usize = reseal("", None::<&Path>).await?;
    let server = Server::open(config.clone()).await?;
    let _: (SocketAddr, Option<SocketAddr>) = (server.address(), server.http_address());
    let _: Option<(String, String)> = server.access_key();
    server.run(async {}).await.inspect_err(|error| {
        let _ = matches!(
            error,
            ServerError::Listen { address: _, source: _ } | ServerError::Database(_) | ServerError::Serve(_)
        );
    })
}

async fn worker(server: tonic::transport::Endpoint, root: PathBuf) -> bool {
    use stackfleet_worker::{Config, DriverConfig, WorkerError, run};
    let drivers = vec![
        DriverConfig::CloudFormation { template_bucket: Some(String::new()) },
        DriverConfig::Heat { endpoint: Some(String::new()) },
        DriverConfig::Local { root },
        DriverConfig::Noop,
    ];
    let mut config = Config::new(vec![server.clone()], String::new(), drivers.clone(), 1_u32);
    (config.servers, config.name, config.drivers, config.slots) = (vec![server], String::new(), drivers, 1_u32);
    (config.authorization, config.task_timeout) = (None::<tonic::metadata::AsciiMetadataValue>, Duration::ZERO);
    matches!(run(config, async {}).await, Err(WorkerError::Refused(_) | WorkerError::NoServer))
}

fn drivers(driver: stackfleet_domain::Driver) {
    use stackfleet_domain::Driver::{CloudFormation, Heat, Local, Noop};
    let (CloudFormation | Heat | Local | Noop) = driver;
}

struct NoCloud;

impl stackfleet_template::Cloud for NoCloud {
    fn physical_id(&self, _: &str) -> Option<String> {
        None
    }

    fn attribute(&self, _: &str, _: &str) -> Option<Json> {
        None
    }
}

fn template(bytes: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    use stackfleet_template::*;
    let (source, values): (String, Values<'_>) = (decode(bytes)?, BTreeMap::from([(MASK, LEFT_OUT)]));
    let template = &Template::parse(&source)?;
    let _: (bool, bool, bool) = (template.loops_over(""), template.is_hot(), template.declares(""));
    let _: (&str, Option<&Json>, &[String]) = (template.description(), template.metadata(), template.transforms());
    let _: (&[FileReference], &[Diagnostic], Option<&str>) =
        (template.files(), template.warnings(), template.macro_name());
    let _: (Vec<(&str, &str)>, Vec<&str>) = (template.resources().collect(), template.output_names().collect());
    let _: (bool, BTreeMap<Capability, String>) =
        (template.output_uses("", |one| one.no_echo), template.required_capabilities());
    template.check_values(&values)?;
    let parameter: &Parameter = template.parameters().next().unwrap_or(template.parameter("")?);
    let Parameter { name, type_name, default, description, allowed_values, is_immutable, .. } = parameter;
    let _: ([&String; 3], &Option<String>, &Vec<String>, &bool) =
        ([name, type_name, description], default, allowed_values, is_immutable);
    parameter.check("")?;

    let stack =
        Stack::new(template, &values, StackIdentity { account: "", region: "", partition: "", name: "", id: "" })?;
    let Resource { type_name, properties: _, is_retained } =
        stack.resource(stack.logical_ids().last().unwrap_or(""), &NoCloud)?;
    let _: Vec<Output> =
        [stack.outputs(&NoCloud)?, vec![Output { name: type_name, value: placeholder(""), export_name: None }]]
            .concat();
    for change in compare(Some(Side { template, values: &values }), None, Some(("", ""))) {
        let ResourceChange { effect, logical_id: _, type_name: _, properties: _, is_uncertain: _ } = change;
        let (ResourceEffect::Remove | ResourceEffect::Replace | ResourceEffect::Add | ResourceEffect::Modify) = effect;
    }
    let HotEnvironment { parameters, parameter_defaults, resource_registry, files } = HotEnvironment::parse(&source)?;
    let _: ([Vec<_>; 2], Map<String, Json>) = ([parameters, parameter_defaults], resource_registry);
    for FileReference { name: message, line, column } in files {
        let _ = Diagnostic { line, column, message };
    }
    let _: (bool, String, Option<&str>) = (is_same_template("", ""), did_you_mean("", [""]), url_suffix(""));
    let _: (usize, bool, bool) = (MAX_TEMPLATE_BYTES, Capability::Iam.covers(Capability::NamedIam), is_retained);
    Ok(())
}

fn template_enums(
    capability: stackfleet_template::Capability,
    value: stackfleet_template::ValueError,
    encoding: stackfleet_template::EncodingError,
) {
    use stackfleet_template::{Capability, EncodingError, ValueError};
    let (Capability::Iam | Capability::NamedIam | Capability::AutoExpand) = capability;
    let (EncodingError::NotUtf8 { line: _ } | EncodingError::NotText) = encoding;
    let (ValueError::Unknown { name: _, hint: _ }
    | ValueError::Missing { names: _ }
    | ValueError::Invalid { name: _, problem: _ }
    | ValueError::RuleBroken { rule: _, description: _ }
    | ValueError::Template(_)) = value;
}
