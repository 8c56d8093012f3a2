//! The TEXT segment: keywords and their values, between delimiters.

use std::collections::BTreeMap;

use crate::disk::Parsed;

/// The values of the keywords, whose names are put in upper case. Values are trimmed, and blank ones are left out.
#[derive(Debug, Default)]
pub struct Keywords(pub BTreeMap<String, String>);

impl Keywords {
    /// Adds a segment's keywords, unless they are there already.
    ///
    /// The standard escapes a delimiter by doubling it, and forbids empty values. But instruments do write
    /// empty values, which also gives a doubled delimiter. To tell the two apart, a keyword is taken to end
    /// at its first delimiter, so only values can have escapes.
    pub fn add_segment(&mut self, segment: &[u8]) {
        let Some((&delimiter, mut rest)) = segment.split_first() else { return };
        while let Some(end) = rest.iter().position(|&byte| byte == delimiter) {
            let keyword = String::from_utf8_lossy(&rest[..end]).trim().to_ascii_uppercase();
            rest = &rest[end + 1..];
            let mut value = Vec::new();
            while let Some((&byte, later)) = rest.split_first() {
                let is_escape = byte == delimiter && later.first() == Some(&delimiter);
                rest = &later[usize::from(is_escape)..];
                if byte == delimiter && !is_escape {
                    break;
                }
                value.push(byte);
            }
            // Before FCS 3.1 brought UTF-8, instruments wrote Latin-1.
            let latin = |bytes: &[u8]| bytes.iter().map(|&byte| char::from(byte)).collect();
            let value =
                String::from_utf8(value).unwrap_or_else(|text| latin(text.as_bytes())).replace('\0', " ");
            if !value.trim().is_empty() && !keyword.contains('\0') {
                self.0.entry(keyword).or_insert_with(|| value.trim().to_owned());
            }
        }
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str)
    }

    pub fn require(&self, keyword: &str) -> Parsed<&str> {
        Ok(self.get(keyword).ok_or_else(|| format!("it lacks the keyword {keyword}"))?)
    }

    pub fn count(&self, keyword: &str) -> Parsed<Option<u64>> {
        let parse = |value: &str| value.parse().map_err(|_| unreadable(keyword, value));
        Ok(self.get(keyword).map(parse).transpose()?)
    }
}

pub fn unreadable(keyword: &str, value: &str) -> String {
    format!("its keyword {keyword} has the value \"{value:.40}\", which cannot be used")
}
