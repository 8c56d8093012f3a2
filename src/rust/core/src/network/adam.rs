//! Adam (Kingma and Ba, 2015), with weight decay added to the gradient as PyTorch's does.

use crate::numeric::vectorised;

const MEAN_DECAY: f64 = 0.9;
const SQUARE_DECAY: f64 = 0.999;
const EPSILON: f32 = 1e-8;

pub struct Adam {
    learning_rate: f64,
    weight_decay: f32,
    means: Vec<f32>,
    squares: Vec<f32>,
    /// Each of the two decay rates, raised to the number of steps taken. Adam's bias corrections need them.
    remaining: (f64, f64),
}

impl Adam {
    pub fn new(parameters: usize, learning_rate: f64, weight_decay: f32) -> Self {
        Self {
            learning_rate,
            weight_decay,
            means: vec![0.0; parameters],
            squares: vec![0.0; parameters],
            remaining: (1.0, 1.0),
        }
    }

    /// Takes a step at `pace` times the learning rate.
    pub fn step(&mut self, parameters: &mut [f32], gradient: &[f32], pace: f64) {
        // Values that decay for ever would go subnormal, which is slow on many processors.
        let flush = |x: f32| if x.abs() < 1e-30 { 0.0 } else { x };
        self.remaining =
            ((self.remaining.0 * MEAN_DECAY).max(1e-30), (self.remaining.1 * SQUARE_DECAY).max(1e-30));
        let rate = (pace * self.learning_rate / (1.0 - self.remaining.0)) as f32;
        let correction = (1.0 / (1.0 - self.remaining.1)) as f32;
        let (weight_decay, moments) = (self.weight_decay, self.means.iter_mut().zip(&mut self.squares));
        vectorised(
            #[inline(always)]
            || {
                for ((parameter, slope), (mean, square)) in parameters.iter_mut().zip(gradient).zip(moments) {
                    let slope = slope + weight_decay * *parameter;
                    *mean = flush(*mean + (1.0 - MEAN_DECAY) as f32 * (slope - *mean));
                    *square = flush(*square + (1.0 - SQUARE_DECAY) as f32 * (slope * slope - *square));
                    *parameter = flush(*parameter - rate * *mean / ((*square * correction).sqrt() + EPSILON));
                }
            },
        );
    }
}
