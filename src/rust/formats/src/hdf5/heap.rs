//! Reads the strings of variable length within compound records, which the HDF5 library does not do. A record
//! holds only a reference to its string, which lies in a collection of the file's global heap.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;

use crate::disk::{Bytes, Parsed};

/// The bytes of a reference: the string's length, the address of its collection, and its number there.
pub const REFERENCE: usize = 16;
/// The bytes in the header of a collection, and in the header of each object in it.
const HEADER: usize = 16;

pub fn strings<'a>(file: &File, references: impl Iterator<Item = &'a [u8]>) -> Parsed<Vec<String>> {
    let mut collections = HashMap::new();
    let string = |reference: &[u8]| {
        let (length, address) = (number(&reference[..4]), number(&reference[4..12]));
        if length == 0 {
            return Ok(String::new());
        }
        let objects = match collections.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(collection(file, address)?),
        };
        Ok(objects.get(&number(&reference[12..])).ok_or(DAMAGED)?.clone())
    };
    references.map(string).collect()
}

const DAMAGED: &str = "its strings are damaged";

fn collection(file: &File, address: u64) -> Parsed<HashMap<u64, String>> {
    let size = file.size()?;
    let span = |length: u64| address.checked_add(length).filter(|&end| end <= size).map(|end| address..end);
    let header = Bytes::take(file, span(HEADER as u64).ok_or(DAMAGED)?)?;
    let whole = span(number(&header[8..])).filter(|_| header.starts_with(b"GCOL"));
    let bytes = Bytes::take(file, whole.ok_or(DAMAGED)?)?;
    let (mut objects, mut at) = (HashMap::new(), HEADER);
    // Object zero is the free space at the end.
    while let Some(header) = bytes.get(at..at + HEADER).filter(|header| number(&header[..2]) > 0) {
        let text = bytes[at + HEADER..].get(..number(&header[8..]) as usize).ok_or(DAMAGED)?;
        objects.insert(number(&header[..2]), String::from_utf8_lossy(text).into_owned());
        at += HEADER + text.len().next_multiple_of(8);
    }
    Ok(objects)
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
}
