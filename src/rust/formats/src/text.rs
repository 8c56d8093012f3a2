//! Text files, in the encodings that spreadsheets save.

use std::io::Read;

use encoding_rs::{UTF_8, WINDOWS_1252};
use flate2::read::MultiGzDecoder;

/// `None` for bytes that are neither text nor gzipped text. A byte-order mark overrules either encoding.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let mut unzipped = Vec::new();
    let bytes = if bytes.starts_with(&[0x1f, 0x8b]) {
        MultiGzDecoder::new(bytes).read_to_end(&mut unzipped).ok()?;
        &unzipped
    } else {
        bytes
    };
    let text = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(bytes).0;
    (!text.contains('\0')).then(|| text.into_owned())
}
