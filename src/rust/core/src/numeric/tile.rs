//! Small matrix products with cells along the vector lanes.
//!
//! A network layer or a block of distances is too small for a general product, which would spend
//! its time packing. Here a block of cells is one `Tile` for each feature, and needs no packing.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

pub const TILE: usize = 64;

/// One feature of `TILE` cells.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Tile(pub [f32; TILE]);

impl Tile {
    pub const ZERO: Self = Self([0.0; TILE]);

    #[inline(always)]
    pub fn update(&mut self, f: impl Fn(f32) -> f32) {
        for value in &mut self.0 {
            *value = f(*value);
        }
    }

    #[inline(always)]
    pub fn update_with(&mut self, other: &Self, f: impl Fn(f32, f32) -> f32) {
        for lane in 0..TILE {
            self.0[lane] = f(self.0[lane], other.0[lane]);
        }
    }

    #[inline(always)]
    pub fn sum(&self) -> f32 {
        let (v, mut sums) = (&self.0, [0.0; 16]);
        for i in 0..16 {
            sums[i] = (v[i] + v[i + 16]) + (v[i + 32] + v[i + 48]);
        }
        for half in [8, 4, 2, 1] {
            for i in 0..half {
                sums[i] += sums[i + half];
            }
        }
        sums[0]
    }

    /// A bit for each lane that is no more than `limit`.
    #[inline(always)]
    pub fn at_most(&self, limit: f32) -> u64 {
        let mut bits = 0;
        for lane in 0..TILE {
            bits |= u64::from(self.0[lane] <= limit) << lane;
        }
        bits
    }

    #[inline(always)]
    fn vectors<S: Simd>(&self) -> &[S::f32s] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Defines a function that is compiled for each instruction set, and picks one when called.
/// Its body gets the set as its first argument. All that it calls must be `#[inline(always)]`.
macro_rules! with_simd {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<$life:lifetime>($simd:ident, $($arg:ident: $type:ty),* $(,)?) -> $out:ty $body:block) => {
        $(#[$meta])*
        $vis fn $name<$life>($($arg: $type),*) -> $out {
            struct Call<$life> { $($arg: $type),* }
            impl<$life> pulp::WithSimd for Call<$life> {
                type Output = $out;
                #[inline(always)]
                fn with_simd<S: pulp::Simd>(self, $simd: S) -> $out {
                    let Call { $($arg),* } = self;
                    $body
                }
            }
            pulp::Arch::new().dispatch(Call { $($arg),* })
        }
    };
}
pub(crate) use with_simd;

/// `out[r] = starts[r] + Σᵢ rows[r][i] * inputs[i]`
#[inline(always)]
pub fn weighted_sums<S: Simd, const R: usize>(
    simd: S,
    rows: [&[f32]; R],
    starts: [f32; R],
    inputs: &[Tile],
    out: &mut [Tile],
) {
    if S::REGISTER_COUNT >= 32 {
        weighted_sums_by::<S, R, 4>(simd, rows, starts, inputs, out);
    } else {
        weighted_sums_by::<S, R, 2>(simd, rows, starts, inputs, out);
    }
}

/// Holds `R × V` sums in registers.
#[inline(always)]
fn weighted_sums_by<S: Simd, const R: usize, const V: usize>(
    simd: S,
    mut rows: [&[f32]; R],
    starts: [f32; R],
    inputs: &[Tile],
    out: &mut [Tile],
) {
    for row in &mut rows {
        *row = &row[..inputs.len()];
    }
    for part in 0..TILE / S::F32_LANES / V {
        let mut sums = [[simd.splat_f32s(0.0); V]; R];
        for r in 0..R {
            sums[r] = [simd.splat_f32s(starts[r]); V];
        }
        for (i, input) in inputs.iter().enumerate() {
            let values = &input.vectors::<S>()[part * V..][..V];
            for r in 0..R {
                let weight = simd.splat_f32s(rows[r][i]);
                for v in 0..V {
                    sums[r][v] = simd.mul_add_e_f32s(weight, values[v], sums[r][v]);
                }
            }
        }
        for r in 0..R {
            bytemuck::cast_slice_mut(&mut out[r].0)[part * V..][..V].copy_from_slice(&sums[r]);
        }
    }
}

/// Each block of `out` becomes `starts + matrix * ` that block of `inputs`. `matrix` is by rows.
#[inline(always)]
pub fn affine<S: Simd>(simd: S, matrix: &[f32], starts: &[f32], inputs: &[Tile], out: &mut [Tile]) {
    let (height, width) = (starts.len(), matrix.len() / starts.len());
    let row = |r: usize| &matrix[r * width..];
    for (inputs, out) in inputs.chunks_exact(width).zip(out.chunks_exact_mut(height)) {
        let mut r = 0;
        // Five rows keep more sums in flight than four, and the default layers come in fives.
        while height.is_multiple_of(5) && r < height {
            let starts = [starts[r], starts[r + 1], starts[r + 2], starts[r + 3], starts[r + 4]];
            let rows = [row(r), row(r + 1), row(r + 2), row(r + 3), row(r + 4)];
            weighted_sums(simd, rows, starts, inputs, &mut out[r..]);
            r += 5;
        }
        while r + 4 <= height {
            let starts = [starts[r], starts[r + 1], starts[r + 2], starts[r + 3]];
            weighted_sums(simd, [row(r), row(r + 1), row(r + 2), row(r + 3)], starts, inputs, &mut out[r..]);
            r += 4;
        }
        if r + 2 <= height {
            weighted_sums(simd, [row(r), row(r + 1)], [starts[r], starts[r + 1]], inputs, &mut out[r..]);
            r += 2;
        }
        if r < height {
            weighted_sums(simd, [row(r)], [starts[r]], inputs, &mut out[r..]);
        }
    }
}

/// `out[r][c] = Σ left[r] * right[c]` over all cells, for blocks of `height` and `width` features.
#[inline(always)]
pub fn inner_products<S: Simd>(simd: S, left: (&[Tile], usize), right: (&[Tile], usize), out: &mut [f32]) {
    if S::REGISTER_COUNT >= 32 && left.1 > 2 && right.1 > 2 {
        if left.1.is_multiple_of(5) {
            inner_products_by::<S, 5, 4>(simd, left, right, out);
        } else {
            inner_products_by::<S, 4, 5>(simd, left, right, out);
        }
    } else if left.1.is_multiple_of(4) && right.1 > 2 {
        inner_products_by::<S, 4, 3>(simd, left, right, out);
    } else if right.1 > 2 {
        inner_products_by::<S, 2, 5>(simd, left, right, out);
    } else {
        inner_products_by::<S, 5, 2>(simd, left, right, out);
    }
}

/// Holds `R × C` sums in registers. At an edge the last feature is repeated, which is simpler
/// than a smaller kernel.
#[inline(always)]
fn inner_products_by<S: Simd, const R: usize, const C: usize>(
    simd: S,
    (left, height): (&[Tile], usize),
    (right, width): (&[Tile], usize),
    out: &mut [f32],
) {
    for top in (0..height).step_by(R) {
        let rows: [usize; R] = std::array::from_fn(|r| (top + r).min(height - 1));
        for first in (0..width).step_by(C) {
            let columns: [usize; C] = std::array::from_fn(|c| (first + c).min(width - 1));
            let mut sums = [[simd.splat_f32s(0.0); C]; R];
            for (left, right) in left.chunks_exact(height).zip(right.chunks_exact(width)) {
                let left: [&Tile; R] = std::array::from_fn(|r| &left[rows[r]]);
                let right: [&Tile; C] = std::array::from_fn(|c| &right[columns[c]]);
                for v in 0..TILE / S::F32_LANES {
                    for r in 0..R {
                        for c in 0..C {
                            let (a, b) = (left[r].vectors::<S>()[v], right[c].vectors::<S>()[v]);
                            sums[r][c] = simd.mul_add_e_f32s(a, b, sums[r][c]);
                        }
                    }
                }
            }
            for r in 0..R {
                for c in 0..C {
                    out[rows[r] * width + columns[c]] = simd.reduce_sum_f32s(sums[r][c]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<S: Simd>(simd: S) {
        let value = |at: usize| (at * 37 % 11) as f32 - 5.0;
        let inputs: Vec<Tile> =
            (0..10).map(|t| Tile(std::array::from_fn(|lane| value(t * TILE + lane)))).collect();
        let (matrix, starts): (Vec<f32>, Vec<f32>) =
            ((0..35).map(value).collect(), (3..10).map(value).collect());
        let mut out = vec![Tile::ZERO; 14];
        affine(simd, &matrix, &starts, &inputs, &mut out);
        let mut products = [0.0; 35];
        inner_products(simd, (&out, 7), (&inputs, 5), &mut products);

        let cells = || (0..2).flat_map(|block| (0..TILE).map(move |lane| (block, lane)));
        for r in 0..7 {
            for (block, lane) in cells() {
                let sum: f32 = (0..5).map(|c| matrix[r * 5 + c] * inputs[block * 5 + c].0[lane]).sum();
                assert_eq!(out[block * 7 + r].0[lane], starts[r] + sum);
            }
            for c in 0..5 {
                let sum: f32 =
                    cells().map(|(b, lane)| out[b * 7 + r].0[lane] * inputs[b * 5 + c].0[lane]).sum();
                assert_eq!(products[r * 5 + c], sum);
            }
        }
    }

    #[test]
    fn products_are_right_on_every_instruction_set_at_hand() {
        check(pulp::Scalar::new());
        #[cfg(target_arch = "x86_64")]
        {
            pulp::x86::V3::try_new().into_iter().for_each(check);
            pulp::x86::V4::try_new().into_iter().for_each(check);
        }
    }
}
