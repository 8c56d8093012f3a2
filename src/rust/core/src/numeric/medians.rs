use crate::parallel::Parallel;

/// Of a group's scores that are not missing.
pub struct GroupSummary {
    pub count: usize,
    /// Both are NaN when there are none.
    pub median: f64,
    pub share_above: f64,
}

/// `groups` count from one, and any other number is no group. Scores come from single precision.
pub fn summarise_groups(scores: &[f64], groups: &[i32], count: usize, threshold: f64) -> Vec<GroupSummary> {
    let (mut members, mut first) = (vec![Vec::new(); count], 0);
    for run in groups.chunk_by(|a, b| a == b) {
        if run[0] > 0 {
            members[run[0] as usize - 1].push(first as u32..(first + run.len()) as u32);
        }
        first += run.len();
    }
    let summarise = |runs: Vec<std::ops::Range<u32>>| {
        let mut own: Vec<f32> = Vec::with_capacity(runs.iter().map(ExactSizeIterator::len).sum());
        for run in runs {
            own.extend(scores[run.start as usize..run.end as usize].iter().map(|&score| score as f32));
        }
        own.retain(|score| !score.is_nan());
        let (count, above) = (own.len(), own.iter().filter(|&&score| f64::from(score) > threshold).count());
        GroupSummary { count, median: median(&mut own), share_above: above as f64 / count as f64 }
    };
    members.into_iter().par_map(summarise)
}

fn median(values: &mut [f32]) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let is_even = values.len().is_multiple_of(2);
    let (below, &mut upper, _) = values.select_nth_unstable_by(values.len() / 2, f32::total_cmp);
    let lower = if is_even { below.iter().copied().fold(f32::NEG_INFINITY, f32::max) } else { upper };
    f64::midpoint(lower.into(), upper.into())
}
