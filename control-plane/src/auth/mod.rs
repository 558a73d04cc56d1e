//! Authentication: who is calling. What they may do is decided in `api/grpc/authorize.rs` and the domain crate.

mod authenticator;
mod token;

pub(crate) use self::authenticator::Authenticator;
pub(crate) use self::token::Token;
