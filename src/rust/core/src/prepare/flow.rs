//! How the signals of one sample move in the course of its run.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::cells::Panel;
use crate::numeric::order::{ascending, sort};
use crate::numeric::vectorised;
use crate::{Monitor, Result};

/// A value's rank is found among this many of its marker's quantiles.
const CUTS: usize = 16;

/// Runs of events that follow one another in time. Ranks, from 0 to 1, make the figures the same on any scale.
pub struct FlowBins {
    /// The time of each bin's first event.
    pub starts: Vec<f64>,
    /// For each bin and marker in turn: the mean rank, which shows a shift, and twice the ranks' mean distance
    /// from the middle, which shows a spread.
    pub figures: Vec<f64>,
}

/// The panel's first marker is the time. Each bin has at least `size` events.
pub fn flow_bins(panel: &Panel, size: usize, monitor: &Monitor) -> Result<FlowBins> {
    let (count, cell) = (panel.count(), |at: usize| panel.cells.as_ref().map_or(at, |cells| cells[at]));
    let (clock, signals) = panel.markers.split_at(1);
    let mut times = vec![0.0; count];
    let mut spans: Vec<_> = times.chunks_mut(panel.span_length()).collect();
    panel.scan(&mut spans, monitor, |times, own, cells| {
        let cells: Vec<usize> = cells.map(cell).collect();
        panel.source.visit_markers(&cells, clock, &mut |_, values| times[own.clone()].copy_from_slice(values))
    })?;
    let order = (!times.is_sorted()).then(|| ascending(times.iter().copied()));
    let in_time = |place: usize| order.as_ref().map_or(place, |order| order[place]);
    let bins = count / size;
    let places = |bin: usize| bin * count / bins..(bin + 1) * count / bins;
    let mut bin_of = vec![0; count];
    (0..bins).for_each(|bin| places(bin).for_each(|place| bin_of[in_time(place)] = bin as u32));

    let few = count.min(2000);
    let some: Vec<usize> = (0..few).map(|at| cell(in_time(at * count / few))).collect();
    let mut cuts = vec![[0.0; CUTS]; signals.len()];
    panel.source.visit_markers(&some, signals, &mut |marker, values| {
        let mut values = values.to_vec();
        sort(&mut values);
        cuts[marker] = std::array::from_fn(|at| values[(2 * at + 1) * few / (2 * CUTS)] as f32);
    })?;

    // The sums are whole numbers, so the order in which threads add to them cannot matter.
    let sums: Vec<AtomicU32> = (0..bins * signals.len() * 2).map(|_| AtomicU32::new(0)).collect();
    panel.scan(&mut vec![(); count.div_ceil(panel.span_length())], monitor, |(), _, events| {
        let runs: Vec<&[u32]> = bin_of[events.clone()].chunk_by(u32::eq).collect();
        let cells: Vec<usize> = events.map(cell).collect();
        panel.source.visit_markers(&cells, signals, &mut |marker, values| {
            let ranks = ranks(values, &cuts[marker]);
            let mut ranks = &ranks[..];
            for run in &runs {
                let own = ranks.split_off(..run.len()).expect("a rank for each event");
                let sums = &sums[(run[0] as usize * signals.len() + marker) * 2..];
                sums[0].fetch_add(own.iter().sum(), Relaxed);
                sums[1].fetch_add(own.iter().map(|rank| 2 * rank.abs_diff(CUTS as u32)).sum(), Relaxed);
            }
        })
    })?;
    let mean = |(at, sum): (usize, AtomicU32)| {
        f64::from(sum.into_inner()) / (2 * CUTS * places(at / (2 * signals.len())).len()) as f64
    };
    Ok(FlowBins {
        starts: (0..bins).map(|bin| times[in_time(places(bin).start)]).collect(),
        figures: sums.into_iter().enumerate().map(mean).collect(),
    })
}

/// From 0 to twice the number of cuts. A tie counts as half, since most values of mass cytometry are zero.
fn ranks(values: &[f64], cuts: &[f32; CUTS]) -> Vec<u32> {
    let (values, mut ranks): (Vec<f32>, _) =
        (values.iter().map(|&x| x as f32).collect(), vec![0; values.len()]);
    vectorised(
        #[inline(always)]
        || {
            for &cut in cuts {
                for (rank, &value) in ranks.iter_mut().zip(&values) {
                    *rank += u32::from(value > cut) + u32::from(value >= cut);
                }
            }
        },
    );
    ranks
}
