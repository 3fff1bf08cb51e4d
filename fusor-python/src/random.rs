//! The stream behind a `Generator`.

use fusor_ops::science::Replace;
use fusor_ops::{Draw, Generator};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::array::Array;
use crate::device;
use crate::dtype::Named;
use crate::errors::guarded;
use crate::operations::{In, wide};

#[pyclass(module = "fusor._native", frozen)]
pub struct Stream(pub Mutex<Generator>);

#[pymethods]
impl Stream {
    #[new]
    fn new(seed: u64, draws: u64) -> Self {
        Self(Mutex::new(Generator::new(seed, draws)))
    }

    fn __getnewargs__(&self) -> (u64, u64) {
        let own = self.0.lock();
        (own.seed, own.draws)
    }

    fn stream(&self, index: u64) -> Self {
        Self(Mutex::new(self.0.lock().stream(index)))
    }

    fn advance(&self) -> PyResult<()> {
        guarded("spawn", || Ok(self.0.lock().advance(1)?))
    }

    /// The `parameters` are arrays of `dtype`, and the `whole` numbers are whatever else the law takes.
    fn draw(
        &self,
        law: &str,
        dtype: Named,
        shape: Vec<usize>,
        parameters: Vec<In>,
        whole: Vec<i128>,
    ) -> PyResult<Array> {
        guarded("random", || {
            let given = |at: usize| &parameters[at].0;
            let replace = || if whole[0] == 1 { Replace::Yes } else { Replace::No };
            let make = |draw: Draw<'_>| match law {
                "uniform" => draw.uniform(),
                "normal" => draw.normal(),
                "integers" => draw.integers([whole[0], whole[1]]),
                "permutation" => draw.permutation(shape[0]).map(wide),
                "choice" => draw.choice(given(0), shape[0], replace(), parameters.get(1).map(|own| &own.0)),
                "exponential" => draw.exponential(given(0)),
                "gamma" => draw.gamma(given(0), given(1)),
                "beta" => draw.beta(given(0), given(1)),
                "poisson" => draw.poisson(given(0)).map(wide),
                "binomial" => draw.binomial(whole[0] as u32, given(0)).map(wide),
                "multivariate_normal" => draw.multivariate_normal(given(0), given(1)),
                _ => unreachable!("there is no law {law}"),
            };
            let device = parameters.first().map_or_else(device::active, |first| Ok(first.0.device()))?;
            Ok(Array::result(self.0.lock().draw(device, dtype.0, &shape, make)?))
        })
    }
}
