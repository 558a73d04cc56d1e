//! What is costly to read and never changes: templates by digest, and the organization by version.

use std::sync::{Arc, Mutex};

use moka::future::Cache;
use stackfleet_domain::{Digest, Organization, Refusal};
use stackfleet_template::Template;
use uuid::Uuid;

use crate::error::{Result, joined};
use crate::store::{self, StoreError, Transaction, organization, templates};

/// Counted in source text. The parsed form is several times larger.
const CACHED_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub(crate) struct Catalog {
    parsed: Cache<Digest, (Arc<Template>, u32)>,
    organization: Arc<Mutex<Option<Versioned>>>,
}

type Versioned = (Uuid, Arc<Organization>);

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

impl Catalog {
    pub fn new() -> Self {
        Self {
            parsed: Cache::builder().max_capacity(CACHED_BYTES).weigher(|_, (_, bytes)| *bytes).build(),
            organization: Arc::default(),
        }
    }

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

    pub async fn organization(&self, tx: &mut Transaction) -> store::Result<Option<Arc<Organization>>> {
        let Some(version) = organization::version(tx).await? else { return Ok(None) };
        let cached =
            self.organization.lock().ok().and_then(|cached| cached.clone()).filter(|(cached, _)| *cached == version);
        Ok(Some(match cached {
            Some((_, organization)) => organization,
            None => self.keep(version, organization::snapshot(tx).await?),
        }))
    }

    pub async fn replace_organization(
        &self,
        tx: &mut Transaction,
        organization: Organization,
    ) -> store::Result<Arc<Organization>> {
        let version = Uuid::new_v4();
        organization::replace(tx, version, &organization).await?;
        Ok(self.keep(version, organization))
    }

    fn keep(&self, version: Uuid, organization: Organization) -> Arc<Organization> {
        let organization = Arc::new(organization);
        if let Ok(mut cached) = self.organization.lock() {
            *cached = Some((version, organization.clone()));
        }
        organization
    }

    async fn remember(&self, digest: &Digest, template: &Arc<Template>, body: &str) {
        self.parsed.insert(digest.clone(), (template.clone(), u32::try_from(body.len()).unwrap_or(u32::MAX))).await;
    }
}
