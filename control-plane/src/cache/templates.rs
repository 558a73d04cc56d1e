//! Parsed templates by digest, and the templates and files that come with a request.

use std::sync::Arc;

use moka::future::Cache;
use stackfleet_domain::ids::Digest;
use stackfleet_domain::refusal::Refusal;
use stackfleet_template::Template;

use crate::error::{Result, joined};
use crate::store::{self, StoreError, Transaction, templates};

/// The cache's capacity, in bytes of source text. The parsed form is several times larger.
const CACHED_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub(crate) struct TemplateCache {
    parsed: Cache<Digest, (Arc<Template>, u32)>,
}

/// A template that came with a request. It is checked, but not yet stored.
pub(crate) struct Upload {
    pub digest: Digest,
    pub template: Arc<Template>,
    body: String,
}

/// The files that came with a request.
#[derive(Default)]
pub(crate) struct Files(pub Vec<(Digest, String)>);

impl Files {
    pub async fn store(&self, tx: &mut Transaction) -> store::Result<()> {
        for (digest, body) in &self.0 {
            templates::insert(tx, digest, body).await?;
        }
        Ok(())
    }
}

impl Upload {
    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.template.warnings().iter().map(|warning| format!("template, {warning}"))
    }

    pub async fn store(&self, tx: &mut Transaction) -> store::Result<()> {
        templates::insert(tx, &self.digest, &self.body).await
    }
}

impl TemplateCache {
    pub fn new() -> Self {
        Self { parsed: Cache::builder().max_capacity(CACHED_BYTES).weigher(|_, (_, bytes)| *bytes).build() }
    }

    /// Parses and caches a template that came with a request, without storing it.
    pub async fn check(&self, body: String) -> Result<Upload> {
        let parsing = tokio::task::spawn_blocking(|| {
            Template::parse(&body).map(|template| Upload {
                digest: Digest::of(&body),
                template: Arc::new(template),
                body,
            })
        });
        let upload = joined(parsing).await?.map_err(Refusal::from)?;
        self.remember(&upload.digest, &upload.template, &upload.body).await;
        Ok(upload)
    }

    pub async fn get(&self, tx: &mut Transaction, digest: &Digest) -> store::Result<Arc<Template>> {
        if let Some((template, _)) = self.parsed.get(digest).await {
            return Ok(template);
        }
        let unreadable = |problem: String| StoreError::Unreadable(format!("template {digest}: {problem}"));
        let body = templates::body(tx, digest).await?.ok_or_else(|| unreadable("it is missing".to_owned()))?;
        let template = Arc::new(Template::parse(&body).map_err(|problem| unreadable(problem.to_string()))?);
        self.remember(digest, &template, &body).await;
        Ok(template)
    }

    async fn remember(&self, digest: &Digest, template: &Arc<Template>, body: &str) {
        self.parsed.insert(digest.clone(), (template.clone(), u32::try_from(body.len()).unwrap_or(u32::MAX))).await;
    }
}
