/// Sums of weights by group. Clearing them takes time only for the groups that were added to.
pub struct Tally {
    sums: Vec<f64>,
    met: Vec<u32>,
    count: usize,
}

impl Tally {
    pub fn new(groups: usize) -> Self {
        Self { sums: vec![0.0; groups], met: vec![0; groups + 1], count: 0 }
    }

    /// `weight` is positive.
    #[inline(always)]
    pub fn add(&mut self, group: u32, weight: impl Into<f64>) {
        let sum = &mut self.sums[group as usize];
        // The group is always written, but is counted only if it is new. A branch here would be unpredictable.
        self.met[self.count] = group;
        self.count += usize::from(*sum == 0.0);
        *sum += weight.into();
    }

    pub fn get(&self, group: u32) -> f64 {
        self.sums[group as usize]
    }

    /// Each group that was added to, with its sum.
    #[inline(always)]
    pub fn sums(&self) -> impl Iterator<Item = (u32, f64)> {
        self.met[..self.count].iter().map(|&group| (group, self.get(group)))
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.met[..std::mem::take(&mut self.count)].iter().for_each(|&group| self.sums[group as usize] = 0.0);
    }
}
