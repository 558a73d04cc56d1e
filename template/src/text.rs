//! Files as editors save them.

use encoding_rs::{Encoding, UTF_8};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EncodingError {
    #[error("line {line} is not UTF-8; save the file as UTF-8")]
    NotUtf8 { line: usize },
    #[error("it is not text, or it is damaged UTF-16; save it as UTF-8")]
    NotText,
}

/// Reads UTF-8, or UTF-16 with a byte order mark, as PowerShell and spreadsheets write it.
pub fn decode(bytes: &[u8]) -> Result<String, EncodingError> {
    match UTF_8.decode(bytes) {
        (text, _, false) => plain_text(&text),
        (_, encoding, true) if encoding == UTF_8 => {
            let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
            Err(EncodingError::NotUtf8 { line: 1 + valid.iter().filter(|byte| **byte == b'\n').count() })
        }
        _ => Err(EncodingError::NotText),
    }
}

/// As [`decode`], for files of which only the ASCII matters. Damaged characters are replaced and not refused.
pub fn decode_lossy(bytes: &[u8]) -> Result<String, EncodingError> {
    plain_text(&UTF_8.decode(bytes).0)
}

fn plain_text(text: &str) -> Result<String, EncodingError> {
    if text.contains('\0') { Err(EncodingError::NotText) } else { Ok(text.trim_start_matches('\u{feff}').to_owned()) }
}
