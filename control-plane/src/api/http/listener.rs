//! Accepts the HTTP listener's connections, with TLS or without.

use std::io;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Listener {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
    wants_certificates: bool,
    /// Apart from accepting, so that a slow client holds up no other.
    handshakes: JoinSet<Option<TlsStream<TcpStream>>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer {
    /// Probes and scrapers have none, so such a client is let in, and refused all but their routes.
    pub lacks_certificate: bool,
}

impl Listener {
    pub fn new(tcp: TcpListener, tls: Option<TlsAcceptor>, wants_certificates: bool) -> Self {
        Self { tcp, tls, wants_certificates, handshakes: JoinSet::new() }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Either<TcpStream, TlsStream<TcpStream>>;
    type Addr = Peer;

    async fn accept(&mut self) -> (Self::Io, Peer) {
        loop {
            tokio::select! {
                (stream, _) = axum::serve::Listener::accept(&mut self.tcp) => {
                    let _ = stream.set_nodelay(true);
                    let Some(tls) = &self.tls else { return (Either::Left(stream), Peer { lacks_certificate: false }) };
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream));
                    self.handshakes.spawn(async { handshake.await.ok()?.ok() });
                }
                Some(done) = self.handshakes.join_next() => {
                    let Ok(Some(stream)) = done else { continue };
                    let lacks_certificate = self.wants_certificates && stream.get_ref().1.peer_certificates().is_none();
                    return (Either::Right(stream), Peer { lacks_certificate });
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        *stream.remote_addr()
    }
}
