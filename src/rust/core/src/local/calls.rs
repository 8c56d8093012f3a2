//! Turns the tests of overlapping neighbourhoods into a result for each cell.
//!
//! The neighbourhood with the strongest evidence *claims* its cells. Each later one claims those of its cells
//! that are still unclaimed, but only if they show its change too. Otherwise a change would spread to every
//! neighbourhood that touches it.

use faer::MatRef;

use super::Neighbourhoods;
use super::shuffles::{Draw, Shuffles, TIE, p_value};
use crate::neighbours::Space;
use crate::numeric::order::ascending;
use crate::parallel::Parallel;
use crate::{Monitor, Result};

/// To be claimed, a neighbourhood's remaining cells must show more than this share of its change.
const AGREEMENT: f64 = 0.6;
/// A neighbourhood joins an earlier region if that region already holds this share of its cells.
const JOINING_SHARE: f64 = 0.2;
/// The share of cells that a shuffle would call is estimated from at most this many cells.
const PROBES: usize = 400;
const CELLS_PER_TASK: usize = 1024;

pub struct LocalTest {
    pub p: f64,
    pub cells: Vec<CellCall>,
}

#[derive(Clone, Copy)]
pub struct CellCall {
    /// The weighted mean of the estimates of the neighbourhoods that hold the cell.
    pub estimate: f64,
    /// The estimated false discovery rate among the cells whose evidence is at least as strong.
    pub false_share: f64,
    /// The cells of one connected change share a number.
    pub region: Option<usize>,
}

struct Claim {
    neighbourhood: usize,
    evidence: f32,
    /// The number of sampled cells that this neighbourhood was the first to claim.
    cells: usize,
    region: usize,
}

/// Tests for any difference at all, and gives each cell its result. `weights` says how much each cell adds to
/// the estimated change in any group of cells that it belongs to. `estimates` has a value for each tested
/// neighbourhood. If the draws are rotations, `arrangements` has the tested column under each distinct
/// shuffle. Otherwise it has no columns.
pub fn test_cells(
    (space, neighbourhoods): (&Space, &Neighbourhoods),
    (shuffles, arrangements): (&Shuffles, MatRef<f64>),
    weights: &[f64],
    estimates: &[f64],
    monitor: &Monitor,
) -> Result<LocalTest> {
    let sample = space.sample();
    let holding = |distances: &mut Vec<f32>, &cell: &usize| {
        neighbourhoods.distances(space, cell, distances);
        neighbourhoods.holding(distances)
    };
    let held = sample.iter().par_try_map_with(
        || vec![0.0; neighbourhoods.centres],
        |distances, cell| monitor.check().map(|()| holding(distances, cell)),
    )?;
    let mut members = vec![Vec::new(); neighbourhoods.tested()];
    for (cell, own) in held.iter().enumerate() {
        own.iter().for_each(|&at| members[at as usize].push(cell));
    }

    let real = Shuffles { tested: shuffles.tested.subcols(0, 1), ..*shuffles }
        .map_draws(monitor, |draw| draw)?
        .remove(0);
    let claims =
        claim_cells(&real.evidence, &members, &sample.iter().map(|&cell| weights[cell]).collect::<Vec<_>>());
    let probes: Vec<&Vec<u32>> = held.iter().step_by(held.len().div_ceil(PROBES)).collect();
    let by_chance = |draw: Draw| {
        let clearest =
            |own: &&Vec<u32>| own.iter().map(|&at| draw.evidence[at as usize].abs().to_bits()).max();
        let passed = |bits: u32| {
            claims.partition_point(|claim| claim.evidence.abs() - TIE > f32::from_bits(bits)) as u16
        };
        (draw.overall, probes.iter().filter_map(clearest).map(passed).collect::<Vec<_>>())
    };
    let draws = shuffles.map_draws(monitor, by_chance)?;
    let mut passing = vec![0.0; claims.len() + 1];
    let each = sample.len() as f64 / (probes.len() * draws.len()) as f64;
    draws.iter().flat_map(|draw| &draw.1).for_each(|&first| passing[usize::from(first)] += each);
    let false_shares = false_shares(&claims, &passing);

    let mut rank = vec![usize::MAX; members.len()];
    claims.iter().enumerate().for_each(|(at, claim)| rank[claim.neighbourhood] = at);
    let call = |distances: &mut Vec<f32>, cell: usize| {
        let own = holding(distances, &cell);
        // A cell that is in no neighbourhood takes its estimate from the nearest centre's widest tested one.
        let nearest =
            || (0..distances.len()).min_by(|&a, &b| distances[a].total_cmp(&distances[b])).unwrap_or(0);
        let weight = |&at: &u32| 1.0 / members[at as usize].len().max(1) as f64;
        let estimate = match own.is_empty() {
            true => estimates[estimates.len() - distances.len() + nearest()],
            false => {
                own.iter().map(|at| weight(at) * estimates[*at as usize]).sum::<f64>()
                    / own.iter().map(weight).sum::<f64>()
            }
        };
        let first = own.iter().map(|&at| rank[at as usize]).min().filter(|&at| at < claims.len());
        let first = first.filter(|&at| estimate * f64::from(claims[at].evidence) > 0.0);
        CellCall {
            estimate,
            false_share: first.map_or(1.0, |at| false_shares[at]),
            region: first.map(|at| claims[at].region),
        }
    };
    let mut cells = vec![CellCall { estimate: 0.0, false_share: 1.0, region: None }; space.cells()];
    cells.chunks_mut(CELLS_PER_TASK).enumerate().par_try_for_each(|(task, out)| {
        let mut distances = vec![0.0; neighbourhoods.centres];
        out.iter_mut().zip(task * CELLS_PER_TASK..).for_each(|(out, cell)| *out = call(&mut distances, cell));
        monitor.check()
    })?;
    let overall: Vec<f32> = draws.iter().map(|draw| draw.0).collect();
    let arranged = Shuffles { tested: arrangements, ..*shuffles }.map_draws(monitor, |draw| draw.overall)?;
    Ok(LocalTest { p: p_value(&overall, &arranged), cells })
}

/// Returns the neighbourhoods that claim cells, with the strongest evidence first. `members` and `weights`
/// cover only the sampled cells.
fn claim_cells(evidence: &[f32], members: &[Vec<usize>], weights: &[f64]) -> Vec<Claim> {
    let order = ascending(evidence.iter().map(|own| -f64::from(own.abs())));
    let (mut claims, mut region_of): (Vec<Claim>, _) = (Vec::new(), vec![None::<usize>; weights.len()]);
    for neighbourhood in order {
        let (own, evidence) = (&members[neighbourhood], evidence[neighbourhood]);
        let left: Vec<usize> = own.iter().copied().filter(|&cell| region_of[cell].is_none()).collect();
        let change = |cells: &[usize]| {
            f64::from(evidence.signum()) * cells.iter().map(|&cell| weights[cell]).sum::<f64>()
                / cells.len() as f64
        };
        if left.is_empty() || left.len() < own.len() && change(&left) <= AGREEMENT * change(own).max(0.0) {
            continue;
        }
        // A region is numbered by the position of its first claim.
        let mut shared = vec![0; claims.len()];
        own.iter().filter_map(|&cell| region_of[cell]).for_each(|region| shared[region] += 1);
        let can_join = |&region: &usize| {
            claims[region].evidence * evidence > 0.0
                && f64::from(shared[region]) >= JOINING_SHARE * own.len() as f64
        };
        let region =
            (0..claims.len()).filter(can_join).max_by_key(|&region| shared[region]).unwrap_or(claims.len());
        left.iter().for_each(|&cell| region_of[cell] = Some(region));
        claims.push(Claim { neighbourhood, evidence, cells: left.len(), region });
    }
    claims
}

/// Returns the false discovery rate at each claim. That is the number of cells that reach the claim's
/// evidence in an average draw, divided by the number really claimed up to that point. Each rate is then
/// lowered to the smallest of those after it. `passing[k]` is the average number of cells that reach claim
/// `k` and no earlier one.
fn false_shares(claims: &[Claim], passing: &[f64]) -> Vec<f64> {
    let (mut by_chance, mut claimed) = (0.0, 0);
    let share = |(claim, passing): (&Claim, &f64)| {
        (by_chance, claimed) = (by_chance + passing, claimed + claim.cells);
        (by_chance / claimed as f64).min(1.0)
    };
    let mut shares: Vec<f64> = claims.iter().zip(passing).map(share).collect();
    (1..shares.len()).rev().for_each(|at| shares[at - 1] = shares[at - 1].min(shares[at]));
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_spreads_only_to_cells_that_show_it() {
        let members = [vec![0, 1, 2], vec![1, 2, 3, 4], vec![2, 5], vec![6, 7]];
        let weights = [1.0, 1.0, 1.0, 0.0, 0.0, 1.0, -1.0, -1.0];
        let claims = claim_cells(&[9.0, 8.0, 7.0, -6.0], &members, &weights);
        let found: Vec<_> =
            claims.iter().map(|claim| (claim.neighbourhood, claim.cells, claim.region)).collect();
        assert_eq!(found, [(0, 3, 0), (2, 1, 0), (3, 2, 2)]);
        assert_eq!(false_shares(&claims, &[1.5, 0.0, 1.5, 0.0]), [0.375, 0.375, 0.5]);
    }
}
