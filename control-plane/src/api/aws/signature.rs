//! Checks a request's Signature Version 4, by having AWS's own library sign it again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use axum::http::request::Parts;
use stackfleet_domain::access::Principal;

use super::fault::Fault;
use crate::auth::Authenticator;

const CLOCK_SKEW: Duration = Duration::from_mins(15);

/// What the `Authorization` header says.
pub(super) struct Claim {
    pub region: String,
    pub service: String,
    signed_headers: String,
    signature: String,
    principal: Arc<Principal>,
    /// Absent if authentication is off, and any signature passes.
    credentials: Option<Credentials>,
}

fn incomplete(problem: &str) -> Fault {
    Fault::new(400, "IncompleteSignature", problem)
}

impl Claim {
    /// The header is needed even without authentication: a web page cannot send one to another origin unasked.
    pub async fn read(authenticator: &Authenticator, head: &Parts) -> Result<Self, Fault> {
        let missing = || Fault::new(403, "MissingAuthenticationToken", "Request is missing Authentication Token");
        let header = head.headers.get("authorization").ok_or_else(missing)?.to_str().unwrap_or_default();
        let parts = header.strip_prefix("AWS4-HMAC-SHA256").unwrap_or_default();
        let part = |name| parts.split([',', ' ']).find_map(|part| part.strip_prefix(name)).unwrap_or_default();
        let (signed_headers, signature) = (part("SignedHeaders=").to_owned(), part("Signature=").to_owned());
        let scope: Vec<_> = part("Credential=").split('/').collect();
        let ([key, _, region, service, "aws4_request"], false) = (&scope[..], signature.is_empty()) else {
            return Err(incomplete(
                "the Authorization header must be of AWS4-HMAC-SHA256, with Credential, SignedHeaders and Signature",
            ));
        };
        let (principal, credentials) = match authenticator.anyone() {
            Some(anyone) => (anyone, None),
            None => {
                let unknown = || {
                    Fault::new(403, "InvalidClientTokenId", "The security token included in the request is invalid.")
                };
                let (principal, secret) = authenticator.by_access_key(key).await?.ok_or_else(unknown)?;
                (principal, Some(Credentials::new(*key, secret, None, None, "stackfleet")))
            }
        };
        Ok(Self {
            region: region.to_string(),
            service: service.to_string(),
            signed_headers,
            signature,
            principal,
            credentials,
        })
    }

    pub fn verify(&self, head: &Parts, body: &[u8]) -> Result<Arc<Principal>, Fault> {
        let Some(credentials) = self.credentials.clone() else { return Ok(self.principal.clone()) };
        let time = signed_at(head)
            .ok_or_else(|| incomplete("the request needs an X-Amz-Date header, such as 20260102T030405Z"))?;
        if SystemTime::now().duration_since(time).unwrap_or_else(|ahead| ahead.duration()) > CLOCK_SKEW {
            return Err(Fault::new(
                400,
                "RequestExpired",
                "the request was signed more than 15 minutes from the server's time",
            ));
        }
        let expected = self.sign_again(head, body, credentials, time).unwrap_or_default();
        aws_lc_rs::constant_time::verify_slices_are_equal(expected.as_bytes(), self.signature.as_bytes()).map_err(
            |_| {
                let message = "The request signature we calculated does not match the signature you provided.";
                Fault::new(403, "SignatureDoesNotMatch", message)
            },
        )?;
        Ok(self.principal.clone())
    }

    fn sign_again(&self, head: &Parts, body: &[u8], credentials: Credentials, time: SystemTime) -> Option<String> {
        let mut settings = SigningSettings::default();
        settings.excluded_headers = None;
        let identity = credentials.into();
        let parameters = SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let parameters = parameters.time(time).settings(settings).build().ok()?.into();
        let names = self.signed_headers.split(';');
        let headers = names.flat_map(|name| {
            head.headers.get_all(name).iter().map(move |value| (name, value.to_str().unwrap_or_default()))
        });
        let uri = format!("http://{}{}", head.headers.get("host")?.to_str().ok()?, head.uri.path_and_query()?);
        let request = SignableRequest::new(head.method.as_str(), uri, headers, SignableBody::Bytes(body)).ok()?;
        Some(sign(request, &parameters).ok()?.signature().to_owned())
    }
}

fn signed_at(head: &Parts) -> Option<SystemTime> {
    let text = head.headers.get("x-amz-date")?.to_str().ok().filter(|text| text.len() == 16)?;
    humantime::parse_rfc3339(&format!(
        "{}-{}-{}:{}:{}",
        &text[..4],
        &text[4..6],
        &text[6..11],
        &text[11..13],
        &text[13..]
    ))
    .ok()
}
