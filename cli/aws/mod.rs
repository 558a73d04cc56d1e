//! What commands read from AWS themselves, with the user's own credentials.

pub mod organizations;
pub mod stack_sets;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_organizations::error::{ProvideErrorMetadata, SdkError};

use crate::error::Error;

/// Enough to ride out the throttling that a large listing brings on itself.
const ATTEMPTS: u32 = 8;
const CALLS_AT_ONCE: usize = 4;

/// In `region`, or else the one that the user's configuration names.
pub async fn config(region: Option<&str>) -> SdkConfig {
    let chosen =
        aws_config::meta::region::RegionProviderChain::first_try(region.map(|name| Region::new(name.to_owned())));
    let loader =
        aws_config::defaults(BehaviorVersion::latest()).region(chosen.or_default_provider().or_else("us-east-1"));
    let config = loader.load().await;
    let attempts = std::env::var("AWS_MAX_ATTEMPTS").ok().and_then(|text| text.parse().ok()).unwrap_or(ATTEMPTS);
    config.into_builder().retry_config(RetryConfig::standard().with_max_attempts(attempts)).build()
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E>> for Error {
    fn from(error: SdkError<E>) -> Self {
        if let Some(code) = error.code() {
            return Self::failed(format!("AWS answered {code}: {}", error.message().unwrap_or_default()));
        }
        let causes: Vec<_> = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source())
            .map(ToString::to_string)
            .collect();
        match causes.iter().any(|cause| cause.contains("credential")) {
            true => Self::failed(
                "no AWS credentials could be loaded: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ),
            false => Self::failed(format!("cannot reach AWS: {}", causes.last().map_or("", String::as_str))),
        }
    }
}
