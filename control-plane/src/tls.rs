//! The server's certificate, and the authority that its clients' must come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use crate::api::http::listener::HANDSHAKE_TIMEOUT;

/// Files in PEM.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// With it, a client needs a certificate as well as a token.
    pub client_ca: Option<PathBuf>,
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|all| !all.is_empty()).ok_or_else(|| format!("{} holds no certificate in PEM", path.display()))
}

impl Tls {
    pub fn new(certificate: PathBuf, key: PathBuf) -> Self {
        Self { certificate, key, client_ca: None }
    }

    /// For the two listeners.
    pub(crate) fn load(&self) -> Result<(ServerTlsConfig, TlsAcceptor), String> {
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?);
        let key = key.map_err(|_| format!("{} holds no private key in PEM", self.key.display()))?;
        let identity = Identity::from_pem(read(&self.certificate)?, read(&self.key)?);
        let mut grpc = ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE_TIMEOUT);
        let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(path) = &self.client_ca {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(path)?);
            let built = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .allow_unauthenticated()
                .build();
            verifier = built.map_err(|cause| format!("{}: {cause}", path.display()))?;
            grpc = grpc.client_ca_root(Certificate::from_pem(read(path)?));
        }
        let http = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let http = http
            .map_err(|cause| cause.to_string())?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(&self.certificate)?, key);
        let http =
            http.map_err(|cause| format!("{} and {}: {cause}", self.certificate.display(), self.key.display()))?;
        Ok((grpc, TlsAcceptor::from(Arc::new(http))))
    }
}
