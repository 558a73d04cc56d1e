//! Cursors as opaque text. One says where a list stands, and grants nothing.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stackfleet_domain::refusal::Refusal;

/// Empty for no cursor.
pub(super) fn encode(cursor: Option<impl Serialize>) -> String {
    cursor
        .and_then(|cursor| serde_json::to_vec(&cursor).ok())
        .map(|json| BASE64_URL_SAFE_NO_PAD.encode(json))
        .unwrap_or_default()
}

pub(super) fn decode<Cursor: DeserializeOwned>(field: &str, token: &str) -> Result<Option<Cursor>, Refusal> {
    if token.is_empty() {
        return Ok(None);
    }
    let cursor = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok());
    cursor.map(Some).ok_or_else(|| Refusal::invalid(field, "it is not one that this call returned"))
}
