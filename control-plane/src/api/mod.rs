//! The protocols by which clients and workers reach the control plane. They translate, and decide nothing.

mod aws;
mod console;
pub(crate) mod grpc;
pub(crate) mod http;
mod token;
