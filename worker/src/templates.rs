//! Templates by digest: fetched once, verified, and cached up to a size.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use sha2::{Digest, Sha256};
use stackfleet_proto::v1::FetchTemplateRequest;

use stackfleet_template::{Diagnostic, Template};

use tonic::Code;

use crate::link::Link;

/// Counted in source text. The parsed form is several times larger.
const CACHED_BYTES: u64 = 16 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub(crate) struct Source {
    pub body: String,
    pub template: Template,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TemplateError {
    #[error("the control plane has no such template")]
    Missing,
    #[error("the template that the control plane sent does not match its digest")]
    Corrupt,
    #[error("this worker cannot read the template: {0}")]
    Unreadable(#[from] Diagnostic),
}

pub(crate) struct Templates {
    cache: Cache<String, Arc<Source>>,
    files: Cache<String, Arc<str>>,
    link: Arc<dyn Link>,
}

impl Templates {
    pub fn new(link: Arc<dyn Link>) -> Self {
        let weight = |_: &String, source: &Arc<Source>| u32::try_from(source.body.len()).unwrap_or(u32::MAX);
        let files = Cache::builder()
            .max_capacity(CACHED_BYTES)
            .weigher(|_, text: &Arc<str>| u32::try_from(text.len()).unwrap_or(u32::MAX))
            .build();
        Self { cache: Cache::builder().max_capacity(CACHED_BYTES).weigher(weight).build(), files, link }
    }

    /// Tasks that want the same template share one fetch.
    pub async fn get(&self, digest: &str, lease: i64) -> Result<Arc<Source>, Arc<TemplateError>> {
        let load = async {
            let body = self.fetch(digest, lease).await?;
            Ok(Arc::new(Source { template: Template::parse(&body)?, body }))
        };
        self.cache.try_get_with_by_ref(digest, Box::pin(load)).await
    }

    /// For the files that go with a template.
    pub async fn file(&self, digest: &str, lease: i64) -> Result<Arc<str>, Arc<TemplateError>> {
        self.files.try_get_with_by_ref(digest, Box::pin(async { self.fetch(digest, lease).await.map(Arc::from) })).await
    }

    /// An outage is no reason to fail a stack, so this waits for its end.
    async fn fetch(&self, digest: &str, lease: i64) -> Result<String, TemplateError> {
        loop {
            let request = FetchTemplateRequest { digest: digest.to_owned(), lease };
            match tokio::time::timeout(FETCH_TIMEOUT, self.link.fetch(request)).await {
                Ok(Ok(body)) => {
                    return Some(body)
                        .filter(|body| hex::encode(Sha256::digest(body)) == digest)
                        .ok_or(TemplateError::Corrupt);
                }
                Ok(Err(status)) if matches!(status.code(), Code::NotFound | Code::InvalidArgument) => {
                    return Err(TemplateError::Missing);
                }
                _ => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
    }
}
