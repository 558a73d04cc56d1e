//! Caches of what is costly to read from the database. A digest or a version tells whether an entry is still valid.

mod organization;
mod templates;

use self::organization::OrganizationCache;
use self::templates::TemplateCache;
pub(crate) use self::templates::{Files, Upload};

/// The template and organization caches. Clones share their contents.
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
