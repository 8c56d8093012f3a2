//! Text files, in whichever encoding they were saved.

use std::borrow::Cow;

use chardetng::EncodingDetector;

pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let mut detector = EncodingDetector::new();
    detector.feed(bytes, true);
    // The hint makes Windows-1252 the likeliest of the old encodings, since a sheet has few letters to go by.
    detector.guess(Some(b"uk"), true).decode(bytes).0
}
