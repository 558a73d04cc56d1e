//! Turns the flags that say where to call, and as whom, into what tonic needs.

use std::path::Path;
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::args::CredentialFlags;
use crate::error::{Error, Result};
use crate::input::files;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Pings find a server that froze or vanished in the middle of a call. A worker's heartbeats come a
/// little more often by default, and then none is sent.
const PING_INTERVAL: Duration = Duration::from_secs(6);

pub fn tuned(endpoint: Endpoint) -> Endpoint {
    endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL)
}

/// The value of the `authorization` header.
pub fn bearer(token: &str) -> Result<AsciiMetadataValue> {
    let malformed = |_| Error::refused("the token holds characters that no token has");
    let mut value: AsciiMetadataValue = format!("Bearer {}", token.trim()).parse().map_err(malformed)?;
    value.set_sensitive(true);
    Ok(value)
}

impl CredentialFlags {
    /// The file wins.
    pub fn authorization(&self) -> Result<Option<AsciiMetadataValue>> {
        let token = self.token_file.as_deref().map(files::read_value).transpose()?.or_else(|| self.token.clone());
        if let Some(path) = self.token_file.as_deref().filter(|_| token.as_deref() == Some("")) {
            return Err(files::problem_in(path, "it is empty, and should hold a token"));
        }
        token.filter(|token| !token.is_empty()).as_deref().map(bearer).transpose()
    }

    /// The certificate and its key.
    pub fn identity(&self) -> Result<Option<(&Path, &Path)>> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(_), None) | (None, Some(_)) => Err(Error::refused("--tls-cert and --tls-key go together")),
            (certificate, key) => Ok(certificate.as_deref().zip(key.as_deref())),
        }
    }

    /// `servers` are separated by commas.
    pub fn endpoints(&self, servers: &str) -> Result<Vec<Endpoint>> {
        servers.split(',').map(|server| self.endpoint(server.trim())).collect()
    }

    fn endpoint(&self, server: &str) -> Result<Endpoint> {
        let wants_tls = self.tls_ca.is_some() || self.tls_cert.is_some();
        let scheme = if server.contains("://") {
            ""
        } else if wants_tls {
            "https://"
        } else {
            "http://"
        };
        let malformed =
            || Error::refused(format!("--server: {server:?} is not an address such as http://127.0.0.1:7450"));
        let endpoint = tuned(Endpoint::from_shared(format!("{scheme}{server}")).map_err(|_| malformed())?);
        match endpoint.uri().scheme_str() {
            Some("http") if wants_tls => {
                Err(Error::refused(format!("--server: {server} would not use TLS; write https://")))
            }
            Some("http") => Ok(endpoint),
            Some("https") => endpoint.tls_config(self.tls()?).map_err(|error| {
                let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
                Error::refused(format!("cannot use --tls-ca, --tls-cert or --tls-key: {cause}"))
            }),
            _ => Err(malformed()),
        }
    }

    fn tls(&self) -> Result<ClientTlsConfig> {
        let config = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        let config = match &self.tls_ca {
            Some(path) => config.ca_certificate(Certificate::from_pem(files::read_value(path)?)),
            None => config.with_native_roots(),
        };
        let Some((certificate, key)) = self.identity()? else { return Ok(config) };
        Ok(config.identity(Identity::from_pem(files::read_value(certificate)?, files::read_value(key)?)))
    }
}
