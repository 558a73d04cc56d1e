//! Counts a request's items before it is decoded. Two bytes on the wire can take hundreds in memory.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{Kind, MessageDescriptor};

/// Room for a million accounts, or half a million pairs of account and region.
pub(super) const MAX_ITEMS: usize = 1_600_000;

/// Stops once it is past the limit, and at what is malformed, which decoding then reports.
/// No message of the contract holds its own kind, so the depth is bounded.
pub(super) fn count_items(mut bytes: &[u8], message: &MessageDescriptor, count: &mut usize) -> Option<()> {
    while !bytes.is_empty() && *count <= MAX_ITEMS {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        *count += 1;
        match (wire_type, message.get_field(number).map(|field| field.kind())) {
            (WireType::LengthDelimited, Some(Kind::Message(inner))) => {
                let length = decode_varint(&mut bytes).ok()?;
                count_items(bytes.split_off(..usize::try_from(length).ok()?)?, &inner, count)?;
            }
            _ => skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?,
        }
    }
    Some(())
}
