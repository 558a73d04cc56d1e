//! The protocols by which clients and workers reach the control plane. They translate, and decide nothing.

mod aws;
mod console;
mod cursor;
pub(crate) mod grpc;
pub(crate) mod http;

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, MethodDescriptor};

static CONTRACT: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(stackfleet_proto::DESCRIPTORS).expect("the descriptors were compiled in"));

/// `service` is its full name.
fn method(service: &str, name: &str) -> Option<MethodDescriptor> {
    CONTRACT.get_service_by_name(service)?.methods().find(|method| method.name() == name)
}
