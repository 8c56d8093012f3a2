//! The first step of the Leiden algorithm: nodes move between communities for as long as that raises the modularity.
//!
//! A *sweep* visits the nodes that might gain by a move, one *batch* at a time. The nodes of a batch choose their
//! moves in parallel, and the moves are then made in order. Few nodes move in each batch, so few
//! of a node's neighbours move while it chooses. If one does, the node is visited again in the next sweep.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rand::{Rng, seq::SliceRandom};

use super::{Graph, Labels};
use crate::numeric::{Tally, order::sort_in_parallel};
use crate::parallel::Parallel;
use crate::{Monitor, Result};

const EDGES_PER_TASK: usize = 2048;
/// Nodes that move together could undo each other's moves for ever. So after this many sweeps they move one
/// at a time, and then every move raises the modularity.
const PARALLEL_SWEEPS: usize = 500;
/// When every node starts alone, the sweeps are limited, because communities grow faster on the merged graph.
const SWEEPS_FROM_ALONE: usize = 2;

/// Joining two groups costs `penalty` times the product of their degrees.
pub fn move_nodes(
    graph: &Graph,
    labels: Labels,
    penalty: f64,
    rng: &mut impl Rng,
    monitor: &Monitor,
) -> Result<Labels> {
    let count = graph.nodes();
    // How many nodes are expected to move in the next sweep.
    let (most_sweeps, mut moving) =
        if labels.count == count { (SWEEPS_FROM_ALONE, count) } else { (usize::MAX, count / 8) };
    let per_task = (EDGES_PER_TASK * count).div_ceil(graph.edge_ends().max(1));
    let mut communities = Communities::new(graph, labels, penalty);
    let mut waiting: Vec<u32> = (0..count as u32).collect();

    // A tally has room for every node, so tasks pass theirs on.
    let tallies = Mutex::new(Vec::new());
    let spare = || tallies.lock().expect("no holder panics");
    for sweep in 1..=most_sweeps {
        // There are enough batches that few of the waiting nodes move at once.
        let batches = (64 * moving).div_ceil(waiting.len()).clamp(3, 16);
        let is_parallel = sweep <= PARALLEL_SWEEPS && waiting.len() >= 2 * batches * per_task;
        let (batches, length) = if is_parallel { (batches, per_task) } else { (waiting.len(), 1) };
        let (mut order, mut movers): (Vec<usize>, _) = ((0..batches).collect(), Vec::new());
        order.shuffle(rng);
        for first in order {
            // Nodes with nearby numbers are near in space, so a batch takes its runs of nodes far apart.
            let batch = waiting.chunks(length).skip(first).step_by(batches);
            let choose = |nodes: &[u32]| {
                let taken = spare().pop();
                let mut tally = taken.unwrap_or_else(|| Tally::new(count));
                let moves: Vec<Move> =
                    nodes.iter().filter_map(|&node| communities.choose(node, &mut tally)).collect();
                spare().push(tally);
                monitor.check().map(|()| moves)
            };
            for chosen in batch.par_try_map(choose)?.into_iter().flatten() {
                movers.push(chosen.node);
                communities.make(chosen);
            }
        }
        if movers.is_empty() || sweep == most_sweeps {
            break;
        }
        moving = movers.len();
        waiting = communities.unsettled_by(&movers, per_task, monitor)?;
    }
    Ok(Labels::new(communities.of))
}

/// Returns the group that a node gains most by joining, and that gain compared with being alone. `tally` has
/// the weight of the node's links to each group, and `totals` has the groups' degrees.
#[inline(always)]
pub fn best_group(tally: &Tally, own: u32, degree: f64, totals: &[f64], penalty: f64) -> (u32, f64) {
    // A move must gain more than the rounding of the weights, or nodes could circle for ever.
    const ROUNDING: f64 = 1e-6;
    let cost = penalty * degree;
    let mut best = (own, tally.get(own) - cost * (totals[own as usize] - degree) + ROUNDING * degree);
    for (group, links) in tally.sums() {
        let gain = links - cost * totals[group as usize];
        if gain > best.1 {
            best = (group, gain);
        }
    }
    best
}

struct Move {
    node: u32,
    /// `None` is a new community.
    to: Option<u32>,
    /// The weight of the node's links to that community, less the weight of those to its own.
    links: f64,
}

struct Communities<'a> {
    graph: &'a Graph,
    penalty: f64,
    /// Each node's community.
    of: Vec<u32>,
    /// Each community's degree, and its number of nodes.
    totals: Vec<f64>,
    sizes: Vec<usize>,
    /// Numbers that no community has now.
    unused: Vec<u32>,
    /// By node, whether it has been listed for the next sweep.
    is_listed: Vec<AtomicBool>,
}

impl<'a> Communities<'a> {
    fn new(graph: &'a Graph, labels: Labels, penalty: f64) -> Self {
        let (totals, sizes) = rayon::join(|| graph.group_degrees(&labels), || labels.sizes());
        let is_listed = labels.of.iter().map(|_| AtomicBool::new(false)).collect();
        Self { graph, penalty, of: labels.of, totals, sizes, unused: Vec::new(), is_listed }
    }

    #[inline(always)]
    fn choose(&self, node: u32, tally: &mut Tally) -> Option<Move> {
        let at = node as usize;
        let own = self.of[at];
        self.is_listed[at].store(false, Relaxed);
        tally.clear();
        self.graph.edges(at).iter().for_each(|&(other, weight)| tally.add(self.of[other as usize], weight));
        let (best, gain) = best_group(tally, own, self.graph.degrees[at], &self.totals, self.penalty);
        if gain < 0.0 && self.sizes[own as usize] > 1 {
            return Some(Move { node, to: None, links: -tally.get(own) });
        }
        (best != own).then(|| Move { node, to: Some(best), links: tally.get(best) - tally.get(own) })
    }

    /// Makes the move, unless the batch's earlier moves have emptied its community or taken away its gain.
    fn make(&mut self, Move { node, to, links }: Move) {
        let (own, degree) = (self.of[node as usize], self.graph.degrees[node as usize]);
        let (is_open, total) = match to {
            Some(to) => (self.sizes[to as usize] > 0, self.totals[to as usize]),
            None => (self.sizes[own as usize] > 1, 0.0),
        };
        if !is_open || links <= self.penalty * degree * (total - self.totals[own as usize] + degree) {
            return;
        }
        let to = to.or_else(|| self.unused.pop()).unwrap_or_else(|| {
            self.totals.push(0.0);
            self.sizes.push(0);
            self.sizes.len() as u32 - 1
        });
        self.of[node as usize] = to;
        self.totals[own as usize] -= degree;
        self.totals[to as usize] += degree;
        self.sizes[own as usize] -= 1;
        self.sizes[to as usize] += 1;
        if self.sizes[own as usize] == 0 {
            self.unused.push(own);
        }
    }

    /// The nodes that chose a move, and their neighbours in other communities, in ascending order.
    fn unsettled_by(&self, movers: &[u32], per_task: usize, monitor: &Monitor) -> Result<Vec<u32>> {
        let list = |movers: &[u32]| {
            let mut listed = Vec::new();
            for &node in movers {
                let neighbours = self.graph.edges(node as usize).iter().map(|edge| edge.0);
                let outside = neighbours.filter(|&other| self.of[other as usize] != self.of[node as usize]);
                // Reading a flag is far cheaper than swapping it, and most are set already.
                listed.extend(
                    outside
                        .chain([node])
                        .filter(|&other| {
                            let is_listed = &self.is_listed[other as usize];
                            !is_listed.load(Relaxed) && !is_listed.swap(true, Relaxed)
                        })
                        .map(u64::from),
                );
            }
            monitor.check().map(|()| listed)
        };
        // Which task lists a node depends on timing, and sorting hides that.
        let mut listed = movers.chunks(per_task).par_try_map(list)?.concat();
        sort_in_parallel(&mut listed);
        Ok(listed.into_iter().map(|node| node as u32).collect())
    }
}
