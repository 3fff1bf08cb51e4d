//! The eigenvalues and vectors of a diagonal matrix plus `z × zᵀ`, which is what two halves leave when they are [joined](crate::halves).
//!
//! Each eigenvalue is a root of `1 + Σ zᵢ² / (poleᵢ - x)`, between two poles. It is kept as its distance from the nearer one, so that
//! its distance from every pole has all its digits. This is the method of Gu and Eisenstat.

/// A step at least halves a root's distance from its pole, or the interval that holds it. Most take five.
const MOST_STEPS: usize = 400;
/// Sums and products run in this many parts, which a compiler can then keep in vectors.
const LANES: usize = 4;

pub struct Secular {
    /// Rising, and distinct.
    pub diagonal: Vec<f64>,
    /// None is 0.
    pub z: Vec<f64>,
    /// Whether the poles are the squares of the diagonal, as for singular values.
    pub is_squared: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Root {
    pole: usize,
    distance: f64,
}

impl Secular {
    /// Each pole, less this one.
    fn gaps(&self, pole: usize) -> Vec<f64> {
        let from = self.diagonal[pole];
        let gap = |&own: &f64| (own - from) * if self.is_squared { own + from } else { 1.0 };
        self.diagonal.iter().map(gap).collect()
    }

    /// The root that follows pole `number`.
    pub fn root(&self, number: usize) -> Root {
        let (mut pole, mut gaps) = (number, self.gaps(number));
        let width = gaps.get(number + 1).copied();
        let mut bounds = [0.0, width.map_or_else(|| self.z.iter().map(|z| z * z).sum(), |width| width / 2.0)];
        let mut distance = bounds[1];
        for step in 0..MOST_STEPS {
            let sides = [0..number + 1, number + 1..gaps.len()]
                .map(|side| sum_and_slope(&self.z[side.clone()], &gaps[side], distance));
            let value = 1.0 + sides[0][0] + sides[1][0];
            if step == 0 && value < 0.0 && width.is_some() {
                (pole, gaps, distance) = (number + 1, self.gaps(number + 1), -distance);
                bounds = [distance, 0.0];
            }
            if value.abs() <= 4.0 * f64::EPSILON * (1.0 - sides[0][0] + sides[1][0]) {
                break;
            }
            bounds[usize::from(value > 0.0)] = distance;
            // Each side is taken for a constant and one pole, with the same value and slope here.
            let ([_, near_slope], [_, far_slope]) = (sides[pole - number], sides[1 - (pole - number)]);
            let far = width.map_or(0.0, |width| if pole == number { width } else { -width });
            let near_weight = near_slope * distance * distance;
            let constant = value + near_slope * distance - far_slope * (far - distance);
            let guess = match width {
                None => near_weight / constant,
                Some(_) => {
                    far * share_of_gap(constant * far, near_weight, far_slope * (far - distance).powi(2))
                }
            };
            let next =
                if bounds[0] < guess && guess < bounds[1] { guess } else { (bounds[0] + bounds[1]) / 2.0 };
            if (guess - distance).abs() <= f64::EPSILON * distance.abs() || bounds.contains(&next) {
                break;
            }
            distance = next;
        }
        Root { pole, distance }
    }

    /// The eigenvalue, or singular value.
    pub fn value(&self, Root { pole, distance }: Root) -> f64 {
        let near = self.diagonal[pole];
        if self.is_squared { (near * near + distance).sqrt() } else { near + distance }
    }

    /// An element of the `z` for which these are the exact `roots`. With it, their vectors are orthogonal however close they are.
    pub fn fitted_z(&self, roots: &[Root], at: usize) -> f64 {
        let mut gaps = self.gaps(at);
        let distances = Vec::from_iter(roots.iter().map(|root| gaps[root.pole] + root.distance));
        gaps[at] = 1.0;
        let square: f64 = distances.iter().zip(&gaps).map(|(distance, gap)| distance / gap).product();
        square.abs().sqrt().copysign(self.z[at])
    }

    /// The eigenvector of a root, at any length.
    pub fn vector(&self, root: Root, fitted_z: &[f64]) -> Vec<f64> {
        self.gaps(root.pole).iter().zip(fitted_z).map(|(gap, z)| z / (gap - root.distance)).collect()
    }
}

/// `Σ z² / (gap - x)`, and its derivative.
fn sum_and_slope(z: &[f64], gaps: &[f64], x: f64) -> [f64; 2] {
    let (mut sums, mut slopes) = ([0.0; LANES], [0.0; LANES]);
    let mut add = |z: &[f64], gaps: &[f64]| {
        for (lane, (z, gap)) in z.iter().zip(gaps).enumerate() {
            let ratio = z / (gap - x);
            (sums[lane], slopes[lane]) = (sums[lane] + z * ratio, slopes[lane] + ratio * ratio);
        }
    };
    let ((whole_z, last_z), (whole_gaps, last_gaps)) = (z.as_chunks::<LANES>(), gaps.as_chunks::<LANES>());
    whole_z.iter().zip(whole_gaps).for_each(|(z, gaps)| add(z, gaps));
    add(last_z, last_gaps);
    [sums, slopes].map(|parts| parts.iter().sum())
}

/// The `t` between 0 and 1 at which `constant - near / t + far / (1 - t)` is 0.
fn share_of_gap(constant: f64, near: f64, far: f64) -> f64 {
    let (linear, root) = (constant + near + far, ((constant - near + far).powi(2) + 4.0 * near * far).sqrt());
    if linear > 0.0 { 2.0 * near / (linear + root) } else { (linear - root) / (2.0 * constant) }
}
