//! What is costly to read from the database, and can be recognized again without reading it.

mod organization;
mod templates;

use self::organization::OrganizationCache;
use self::templates::TemplateCache;
pub(crate) use self::templates::{Files, Upload};

/// Its clones share their contents.
#[derive(Clone)]
pub(crate) struct Caches {
    pub templates: TemplateCache,
    pub organization: OrganizationCache,
}

impl Caches {
    pub fn new() -> Self {
        Self { templates: TemplateCache::new(), organization: OrganizationCache::default() }
    }
}
