//! Runs of different lengths that lie end to end in one slice.

/// Where each run starts, and then where the last one ends.
pub fn starts(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.into_iter().scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

pub fn runs<T>(mut values: &[T], lengths: impl IntoIterator<Item = usize>) -> Vec<&[T]> {
    lengths.into_iter().map(|length| values.split_off(..length).expect("lengths that fit")).collect()
}

pub fn runs_mut<T>(mut values: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.into_iter().map(|length| values.split_off_mut(..length).expect("lengths that fit")).collect()
}
