//! Looking inside a DER value before its type is known.

use der::asn1::AnyRef;
use der::{Decode, Reader, SliceReader, Tag, Tagged};

/// The fields of the `SEQUENCE` that fills `der`.
pub(crate) fn fields(der: &[u8]) -> Option<Vec<AnyRef<'_>>> {
    children(AnyRef::from_der(der).ok()?)
}

/// The fields of `value`, if it is a `SEQUENCE`.
pub(crate) fn children(value: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    value.tag().assert_eq(Tag::Sequence).ok()?;
    let mut reader = SliceReader::new(value.value()).ok()?;
    let mut fields = Vec::new();
    while !reader.is_finished() {
        fields.push(reader.decode().ok()?);
    }
    Some(fields)
}

/// The tag of each field.
pub(crate) fn tags(fields: &[AnyRef<'_>]) -> Vec<Tag> {
    fields.iter().map(Tagged::tag).collect()
}

/// Splits off the first value, header included.
pub(crate) fn split_first(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (_, rest) = AnyRef::from_der_partial(bytes).ok()?;
    bytes.split_at_checked(bytes.len() - rest.len())
}
