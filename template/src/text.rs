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
    match UTF_8.decode(without_odd_byte(bytes)) {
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
    plain_text(&UTF_8.decode(without_odd_byte(bytes)).0)
}

/// A shell that appends a line break to a UTF-16 file leaves half a character, which means nothing.
fn without_odd_byte(bytes: &[u8]) -> &[u8] {
    let is_utf16 = Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8);
    &bytes[..bytes.len() - usize::from(is_utf16) * (bytes.len() % 2)]
}

fn plain_text(text: &str) -> Result<String, EncodingError> {
    if text.contains('\0') { Err(EncodingError::NotText) } else { Ok(text.trim_start_matches('\u{feff}').to_owned()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_break_that_a_shell_appended_to_utf16_is_ignored() {
        assert_eq!(super::decode(b"\xff\xfea\0\n").unwrap(), "a");
        assert_eq!(super::decode_lossy(b"\xfe\xff\0a\n").unwrap(), "a");
        assert_eq!(super::decode(b"ab\n").unwrap(), "ab\n");
    }
}
