//! Files as editors save them.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EncodingError {
    #[error("line {line} is not UTF-8; save the file as UTF-8")]
    NotUtf8 { line: usize },
    #[error("it is not text, or it is damaged UTF-16; save it as UTF-8")]
    NotText,
}

/// Reads UTF-8, or UTF-16 with a byte order mark, as PowerShell and spreadsheets write it.
pub fn decode(bytes: &[u8]) -> Result<String, EncodingError> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| EncodingError::NotText)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| EncodingError::NotUtf8 {
            line: 1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count(),
        })?,
    };
    if text.contains('\0') { Err(EncodingError::NotText) } else { Ok(text.trim_start_matches('\u{feff}').to_owned()) }
}
