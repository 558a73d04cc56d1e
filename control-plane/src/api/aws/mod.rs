//! CloudFormation's Query protocol, for the clients of AWS StackSets.
//!
//! Each action is translated into calls of the gRPC services in this process, so it has no rule of its own.

mod actions;
mod fault;
mod form;
mod requests;
mod responses;
mod signature;
mod xml;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Value as Json, json};

use self::actions::Session;
use self::fault::Fault;
use super::http::Backend;

/// Room for the largest template, with every byte escaped.
const MAX_BODY_BYTES: usize = 8 << 20;

struct Protocol {
    service: &'static str,
    version: &'static str,
    namespace: &'static str,
}

const CLOUDFORMATION: Protocol = Protocol {
    service: "cloudformation",
    version: "2010-05-15",
    namespace: "http://cloudformation.amazonaws.com/doc/2010-05-15/",
};
const STS: Protocol =
    Protocol { service: "sts", version: "2011-06-15", namespace: "https://sts.amazonaws.com/doc/2011-06-15/" };

pub(super) async fn serve(State(backend): State<Backend>, request: Request) -> Response {
    respond(answer(backend, request).await)
}

pub(super) fn forbidden(problem: &str) -> Response {
    respond(Err(Fault::new(403, "AccessDenied", problem)))
}

/// An answer is the action, its namespace and its result.
fn respond(answer: Result<(String, &'static str, Json), Fault>) -> Response {
    let id = uuid::Uuid::new_v4().to_string();
    let (status, body) = match answer {
        Ok((action, namespace, result)) => {
            let content = json!({ format!("{action}Result"): result, "ResponseMetadata": { "RequestId": id } });
            (StatusCode::OK, xml::document(&format!("{action}Response"), namespace, &content))
        }
        Err(Fault { status, code, message }) => {
            let blame = if status.is_server_error() { "Receiver" } else { "Sender" };
            let content = json!({ "Error": { "Type": blame, "Code": code, "Message": message }, "RequestId": id });
            (status, xml::document("ErrorResponse", CLOUDFORMATION.namespace, &content))
        }
    };
    (status, [(CONTENT_TYPE.as_str(), "text/xml; charset=utf-8"), ("x-amzn-requestid", &id)], body).into_response()
}

async fn answer(backend: Backend, request: Request) -> Result<(String, &'static str, Json), Fault> {
    let (head, body) = request.into_parts();
    let claim = signature::Claim::read(&backend.service.authenticator, &head).await?;
    let too_large =
        |_| Fault::new(413, "RequestEntityTooLarge", format!("a request may have {} MiB", MAX_BODY_BYTES >> 20));
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(too_large)?;
    let principal = claim.verify(&head, &body)?;
    let mut fields = form::Fields::parse([head.uri.query().unwrap_or_default().as_bytes(), &body])?;
    let action =
        fields.take("Action").ok_or_else(|| Fault::new(400, "MissingAction", "the request names no Action"))?;
    let protocol = if claim.service == STS.service { STS } else { CLOUDFORMATION };
    if claim.service != protocol.service || (action == "GetCallerIdentity") != (protocol.service == STS.service) {
        return Err(Fault::unknown_action(&action));
    }
    if fields.take("Version").is_some_and(|version| version != protocol.version) {
        return Err(Fault::new(400, "NoSuchVersion", format!("only version {} is served", protocol.version)));
    }
    let traceparent = head.headers.get(stackfleet_proto::trace::HEADER).and_then(|value| value.to_str().ok());
    let session = Session::new(backend.routes, principal, claim.region, traceparent, &mut fields)?;
    let result = session.perform(&action, fields).await?;
    Ok((action, protocol.namespace, result))
}
