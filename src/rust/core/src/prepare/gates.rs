//! Finds the gates that hold each event.
//!
//! Events fall into few patterns of gates, so each gets only the number of its pattern, however many gates there are.

use std::collections::HashMap;

use super::{Axis, Region, Sum};
use crate::cells::Panel;
use crate::numeric::dense::add_scaled;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// The patterns of gates, as a tree. Pattern 0 has no gate, and each other is an earlier one with one more gate.
#[derive(Default)]
pub struct Gated {
    /// The earlier pattern and the added gate of patterns 1, 2 and so on.
    pub steps: Vec<(u32, u32)>,
    known: HashMap<(u32, u32), u32>,
}

impl Gated {
    fn with_gate(&mut self, pattern: u32, gate: u32) -> u32 {
        *self.known.entry((pattern, gate)).or_insert_with(|| {
            self.steps.push((pattern, gate));
            self.steps.len() as u32
        })
    }

    fn add_gate(&mut self, patterns: &mut [i32], gate: u32, inside: &[bool]) {
        // A table of what each pattern becomes, outside the gate and inside, avoids a branch on each event.
        let mut next: Vec<[i32; 2]> = (0..=self.steps.len() as i32).map(|own| [own, -1]).collect();
        for (pattern, &inside) in patterns.iter_mut().zip(inside) {
            let next = &mut next[*pattern as usize][usize::from(inside)];
            if *next < 0 {
                *next = self.with_gate(*pattern as u32, gate) as i32;
            }
            *pattern = *next;
        }
    }
}

/// Fills `patterns`, which must be zeros, with each event's pattern counted from one.
pub fn apply_gates(
    panel: &Panel,
    axes: &[Axis],
    gates: &[Region],
    patterns: &mut [i32],
    monitor: &Monitor,
) -> Result<Gated> {
    let spans = patterns.chunks_mut(panel.span_length());
    let mut spans: Vec<_> = spans.map(|patterns| (patterns, Gated::default())).collect();
    panel.scan(&mut spans, monitor, |(patterns, found), own, cells| {
        // Short runs keep every axis in the nearest caches.
        for (first, patterns) in cells.step_by(2048).zip(patterns[own].chunks_mut(2048)) {
            let values = axis_values(panel, axes, first, patterns.len())?;
            let mut held = Vec::with_capacity(gates.len());
            for (gate, region) in (0..).zip(gates) {
                let mut inside = vec![true; patterns.len()];
                region.narrow(&mut inside, &values, &held);
                found.add_gate(patterns, gate, &inside);
                held.push(inside);
            }
        }
        Ok(())
    })?;

    // Each span numbered its patterns alone. They are numbered again in order of span, whichever thread came first.
    let mut all = Gated::default();
    let renumber = |(patterns, found): (_, Gated)| {
        let mut numbers = vec![0];
        found
            .steps
            .iter()
            .for_each(|&(earlier, gate)| numbers.push(all.with_gate(numbers[earlier as usize], gate)));
        (patterns, numbers)
    };
    let spans: Vec<(&mut [i32], Vec<u32>)> = spans.into_iter().map(renumber).collect();
    spans.into_iter().par_for_each(|(patterns, numbers)| {
        patterns.iter_mut().for_each(|pattern| *pattern = numbers[*pattern as usize] as i32 + 1);
    });
    Ok(all)
}

fn axis_values(panel: &Panel, axes: &[Axis], first: usize, count: usize) -> Result<Vec<Vec<f64>>> {
    let sums: Vec<&Sum> =
        axes.iter().map(|axis| &axis.sum).chain(axes.iter().flat_map(|axis| &axis.over)).collect();
    let mut values: Vec<Vec<f64>> = sums.iter().map(|sum| vec![sum.offset; count]).collect();
    panel.visit(first..first + count, |marker, stored| {
        for (sum, values) in sums.iter().zip(&mut values).filter(|(sum, _)| sum.weights[marker] != 0.0) {
            add_scaled(values, sum.weights[marker], stored);
        }
    })?;
    let divisors = values.split_off(axes.len());
    let ratios = values.iter_mut().zip(axes).filter(|(_, axis)| axis.over.is_some());
    for ((values, _), divisors) in ratios.zip(divisors) {
        values.iter_mut().zip(divisors).for_each(|(value, divisor)| *value /= divisor);
    }
    Ok(values)
}
