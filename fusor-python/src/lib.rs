//! The native half of the Python package: the array, its indexing and ufuncs, and a door to each operation on `Tensor`.
//!
//! The other half, in `python/fusor`, gives those operations NumPy's and SciPy's arguments. Type promotion and writes through
//! views exist only here, since Rust's arrays have neither.

mod array;
mod convert;
mod device;
mod dlpack;
mod dtype;
mod errors;
mod files;
mod index;
mod methods;
mod operations;
mod random;
mod transforms;
mod ufunc;
mod ufunc_table;
mod views;

use pyo3::prelude::*;

/// Adds functions of a Rust module to a Python one.
macro_rules! add_functions {
    ($module:ident: $($function:path),* $(,)?) => {{
        $($module.add_function(pyo3::wrap_pyfunction!($function, $module)?)?;)*
        Ok(())
    }};
}
use add_functions;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_RANK", fusor_core::ir::MAX_RANK)?;
    module.add_class::<random::Stream>()?;
    let parts = [
        convert::register,
        device::register,
        dlpack::register,
        dtype::register,
        errors::register,
        files::register,
        index::register,
        methods::register,
        operations::register,
        transforms::register,
        ufunc::register,
        views::register,
    ];
    parts.iter().try_for_each(|register| register(module))
}
