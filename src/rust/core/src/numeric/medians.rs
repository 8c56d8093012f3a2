use super::order::median;
use crate::parallel::Parallel;

/// Of a group's scores that are not missing.
pub struct GroupSummary {
    pub count: usize,
    /// Both are NaN when there are none.
    pub median: f64,
    pub share_above: f64,
}

/// `groups` count from one, and any other number is no group.
pub fn summarise_groups(scores: &[f64], groups: &[i32], count: usize, threshold: f64) -> Vec<GroupSummary> {
    let (mut members, mut first) = (vec![Vec::new(); count], 0);
    for run in groups.chunk_by(|a, b| a == b) {
        if run[0] > 0 {
            members[run[0] as usize - 1].push(first as u32..(first + run.len()) as u32);
        }
        first += run.len();
    }
    let summarise = |runs: Vec<std::ops::Range<u32>>| {
        let mut own: Vec<f64> = Vec::with_capacity(runs.iter().map(ExactSizeIterator::len).sum());
        for run in runs {
            own.extend(scores[run.start as usize..run.end as usize].iter());
        }
        own.retain(|score| !score.is_nan());
        let (count, above) = (own.len(), own.iter().filter(|&&score| score > threshold).count());
        GroupSummary { count, median: median(&mut own), share_above: above as f64 / count as f64 }
    };
    members.into_iter().par_map(summarise)
}
