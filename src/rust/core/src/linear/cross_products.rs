//! Reduces the data of a mixed model to cross-products once, so that the optimiser never reads a cell.
//!
//! The random term with the most levels is the *leading* term. The model's other *columns* are the indicators
//! of the other random terms, followed by the fixed effects. Each column is split into its mean in each level
//! of the leading term, and its deviations from those means.

use std::ops::Range;

use faer::{Mat, MatRef};

use super::Factor;
use crate::cells::{Expression, Moments};
use crate::numeric::dense::{add_product, centre_columns, column, product, scale_rows};
use crate::numeric::{starts, sum_to};
use crate::parallel::largest_first;

/// The cross-products that depend only on the design, and so are the same for every response.
pub struct CrossProducts {
    /// The number of observations in each level of the leading term.
    pub sizes: Vec<f64>,
    /// The mean of each column in each leading level, as levels × columns.
    pub means: Mat<f64>,
    /// Cross-products of the columns' deviations from those means.
    pub within: Mat<f64>,
    /// The columns of each other random term. The fixed effects follow them.
    pub terms: Vec<Range<usize>>,
    /// False when the model has no random term, and one level stands in for it.
    pub has_leading: bool,
}

/// One response, or several that share their variance components.
pub struct Response {
    /// The mean of each response in each leading level, as levels × responses.
    pub means: Mat<f64>,
    /// Cross-products of the deviations from the leading levels' means, as columns × responses.
    pub within_cross: Mat<f64>,
    pub within_squares: f64,
}

/// A mixed model whose observations are cells. It can reduce any number of responses to cross-products.
pub struct MixedModel {
    pub design: CrossProducts,
    leading: Factor,
    others: Vec<Factor>,
    /// The fixed effects less their means over the leading levels.
    fixed_deviations: Mat<f64>,
}

/// The cross-products of many responses, one for each gene. Each matrix has a row for each gene.
pub struct Responses {
    means: Mat<f64>,
    within_cross: Mat<f64>,
    within_squares: Vec<f64>,
    /// Each gene's `Σ y²`. `variation` is the same sum after the gene's mean is subtracted.
    squares: Vec<f64>,
    pub variation: Vec<f64>,
}

impl Responses {
    pub fn count(&self) -> usize {
        self.squares.len()
    }

    /// Whether the gene differs between cells by more than rounding.
    pub fn varies(&self, gene: usize) -> bool {
        self.variation[gene] > 1e-13 * self.squares[gene]
    }

    pub fn get(&self, gene: usize) -> Response {
        Response {
            means: self.means.subrows(gene, 1).transpose().to_owned(),
            within_cross: self.within_cross.subrows(gene, 1).transpose().to_owned(),
            within_squares: self.within_squares[gene],
        }
    }
}

impl MixedModel {
    /// `fixed` has full rank and starts with an intercept. Its other columns are centred here.
    pub fn new(fixed: MatRef<f64>, random: &[Factor]) -> Self {
        let count = fixed.nrows();
        // A term with one level is the intercept, and one with a level per cell is the residual.
        let order = largest_first(&random.iter().map(|term| term.levels).collect::<Vec<_>>());
        let mut others: Vec<Factor> = order
            .into_iter()
            .map(|at| random[at].clone())
            .filter(|term| (2..count).contains(&term.levels))
            .collect();
        let has_leading = !others.is_empty();
        let leading =
            if has_leading { others.remove(0) } else { Factor { codes: vec![0; count], levels: 1 } };
        let bounds = starts(others.iter().map(|term| term.levels));
        let terms: Vec<Range<usize>> = bounds.windows(2).map(|own| own[0]..own[1]).collect();
        let indicators = bounds[terms.len()];
        let columns = indicators + fixed.ncols();

        let sizes = leading.sizes();
        let mut means = Mat::zeros(leading.levels, columns);
        let mut within = Mat::zeros(columns, columns);
        for (at, &level) in leading.codes.iter().enumerate() {
            let own = || others.iter().zip(&terms).map(|(term, range)| range.start + term.codes[at]);
            for column in own() {
                means[(level, column)] += 1.0 / sizes[level];
                own().for_each(|row| within[(row, column)] += 1.0);
            }
        }
        let totals = scale_rows(means.as_ref(), &sizes);
        add_product(within.as_mut(), -1.0, totals.transpose(), means.as_ref());

        let (fixed_means, fixed_deviations) = leading.split(centred_design(fixed).as_ref());
        means.get_mut(.., indicators..).copy_from(fixed_means);
        for (term, rows) in others.iter().zip(&terms) {
            let cross = term.sums(fixed_deviations.as_ref());
            within.get_mut(indicators.., rows.clone()).copy_from(cross.transpose());
            within.get_mut(rows.clone(), indicators..).copy_from(cross);
        }
        add_product(
            within.get_mut(indicators.., indicators..),
            1.0,
            fixed_deviations.transpose(),
            fixed_deviations.as_ref(),
        );
        Self {
            design: CrossProducts { sizes, means, within, terms, has_leading },
            leading,
            others,
            fixed_deviations,
        }
    }

    /// Computes the cross-products of every gene, with each gene as one response.
    pub fn reduce(&self, expression: &Expression) -> Responses {
        let CrossProducts { sizes, means: column_means, terms, .. } = &self.design;
        let (genes, indicators) = (expression.genes(), self.design.indicators());
        let Moments { mut means, squares, .. } = expression.group_moments(&self.leading.members());

        let mut within_cross = Mat::zeros(genes, column_means.ncols());
        for (term, columns) in self.others.iter().zip(terms) {
            let sums = scale_rows(expression.group_means(&term.members()).transpose(), &term.sizes());
            within_cross.get_mut(.., columns.clone()).copy_from(sums.transpose());
        }
        let totals = scale_rows(column_means.get(.., ..indicators), sizes);
        add_product(within_cross.get_mut(.., ..indicators), -1.0, means.as_ref(), totals.as_ref());
        within_cross.get_mut(.., indicators..).copy_from(expression.combine(self.fixed_deviations.as_ref()));

        let weighted_squares =
            |means: &Mat<f64>, gene: usize| sum_to(sizes.len(), |j| sizes[j] * means[(gene, j)].powi(2));
        let within_squares: Vec<f64> =
            (0..genes).map(|gene| (squares[gene] - weighted_squares(&means, gene)).max(0.0)).collect();
        // The intercept would absorb a gene's mean anyway, so it is subtracted here to keep precision.
        let overall = product(means.as_ref(), column(sizes));
        let share = Mat::full(1, sizes.len(), 1.0 / self.design.observations());
        add_product(means.as_mut(), -1.0, overall.as_ref(), share.as_ref());
        let variation =
            (0..genes).map(|gene| within_squares[gene] + weighted_squares(&means, gene)).collect();
        Responses { means, within_cross, within_squares, squares, variation }
    }
}

/// The same model, with every column but the intercept centred.
fn centred_design(fixed: MatRef<f64>) -> Mat<f64> {
    let mut centred = fixed.to_owned();
    centre_columns(&mut centred);
    centred.col_mut(0).fill(1.0);
    centred
}

impl CrossProducts {
    /// Returns three things for this variance ratio of the leading term: the precision of each level's mean,
    /// `Z₁'WF` and `F'WF`. Here `Z₁` holds that term's indicators, `F` holds the other columns, and `W` is
    /// the inverse of that term's part of the covariance.
    pub fn under_leading(&self, ratio: f64) -> (Vec<f64>, Mat<f64>, Mat<f64>) {
        let precision: Vec<f64> = self.sizes.iter().map(|n| n / (1.0 + ratio * n)).collect();
        let leading_cross = scale_rows(self.means.as_ref(), &precision);
        let mut cross = self.within.clone();
        add_product(cross.as_mut(), 1.0, self.means.transpose(), leading_cross.as_ref());
        (precision, leading_cross, cross)
    }

    pub fn indicators(&self) -> usize {
        self.terms.last().map_or(0, |term| term.end)
    }

    pub fn observations(&self) -> f64 {
        self.sizes.iter().sum()
    }

    /// The number of levels of each random term, the leading one first.
    pub fn levels(&self) -> impl Iterator<Item = usize> {
        let leading = self.has_leading.then_some(self.sizes.len());
        leading.into_iter().chain(self.terms.iter().map(Range::len))
    }
}
