//! Loading and saving.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fusor::{io, untyped};
use pyo3::prelude::*;

use crate::array::Array;
use crate::errors::guarded;

fn of_loaded(loaded: fusor::DynArray) -> Array {
    Array::new(untyped::tensor(loaded))
}

#[pyfunction]
fn load_npy(py: Python<'_>, path: PathBuf) -> PyResult<Array> {
    guarded("load", || Ok(of_loaded(py.detach(|| io::load_npy_dyn(path))?)))
}

#[pyfunction]
fn load_archive(py: Python<'_>, path: PathBuf, is_npz: bool) -> PyResult<BTreeMap<String, Array>> {
    guarded("load", || {
        let members = py.detach(|| if is_npz { io::load_npz(path) } else { io::load_safetensors(path) })?;
        Ok(members.into_iter().map(|(name, own)| (name, of_loaded(own))).collect())
    })
}

#[pyfunction]
fn save_npy(py: Python<'_>, path: PathBuf, array: &Array) -> PyResult<()> {
    guarded("save", || Ok(py.detach(|| io::save_npy(path, &untyped::array(array.read()?)))?))
}

#[pyfunction]
fn save_archive(
    py: Python<'_>,
    path: PathBuf,
    members: Vec<(String, Bound<'_, Array>)>,
    format: &str,
) -> PyResult<()> {
    guarded("save", || {
        let members = members.iter().map(|(name, own)| Ok((name, untyped::array(own.get().read()?))));
        let members = members.collect::<fusor::Result<Vec<_>>>()?;
        Ok(py.detach(|| match format {
            "safetensors" => io::save_safetensors(path, members),
            "compressed" => io::save_npz_compressed(path, members),
            _ => io::save_npz(path, members),
        })?)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module: load_npy, load_archive, save_npy, save_archive)
}
