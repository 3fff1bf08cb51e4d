//! SciPy's sparse .npz: the members `format`, `shape` and `data`, and the indices of that format.

use std::path::Path;

use fusor_core::error;
use fusor_ops::science::sparse::Csr;
use fusor_ops::{Exact, Tensor};

use crate::io::member::MemberData;
use crate::io::{Archive, atomic, npz};
use crate::{DType, DynArray, Error, Result, get_active_device};

/// With no type `wanted`, it has the file's.
pub fn load(path: &Path, wanted: Option<DType>) -> Result<Csr> {
    load_from(path, &Archive::open(path)?, wanted)
}

/// Errors call the `archive` by `path`.
pub fn load_from(path: &Path, archive: &Archive, wanted: Option<DType>) -> Result<Csr> {
    read(archive, wanted).map_err(|cause| match cause {
        Error::InvalidArgument { reason, .. } => error::format(path, reason),
        Error::ShapeMismatch { .. } | Error::InvalidAxis { .. } => error::format(path, cause),
        other => other,
    })
}

fn read(archive: &Archive, wanted: Option<DType>) -> Result<Csr> {
    let damaged = |reason: String| error::invalid(error::UNNAMED, reason);
    let member = |name: &str| archive.load_dyn(name).map(|own| own.tensor);
    let (format, extents, stored) = (archive.string("format")?, archive.load_dyn("shape")?, member("data")?);
    let extents = Vec::from_iter(extents.cast::<i64>()?.to_vec()?.into_iter().map(usize::try_from));
    let [Ok(height), Ok(width)] = extents[..] else {
        return Err(damaged("its `shape` is not that of a matrix".into()));
    };
    let (own, dtype) = (stored.dtype(), wanted.unwrap_or(stored.dtype()));
    if own != dtype && !(own.is_inexact() && dtype.is_inexact() && own.is_complex() == dtype.is_complex()) {
        return Err(damaged(format!("it holds {own}, not {dtype}")));
    }
    let (shape, values) = ([height, width], &stored.try_cast(dtype)?);
    match &*format {
        "csr" => Csr::new(shape, &member("indptr")?, &member("indices")?, values),
        "csc" => Csr::new([width, height], &member("indptr")?, &member("indices")?, values)?.transpose(),
        "coo" => Csr::from_triplets(shape, &member("row")?, &member("col")?, values),
        "dia" => Csr::from_diagonals(shape, &member("offsets")?, values),
        _ => Err(damaged(format!("its format is {format:?}; save what SciPy's `tocsr()` gives"))),
    }
}

/// In the format `csr`.
pub fn save(path: &Path, matrix: &Csr, is_compressed: bool) -> Result<()> {
    let matrix = matrix.with_values(&matrix.values)?;
    let device = get_active_device()?.0.host();
    let shape =
        Tensor::upload(device, DType::I64, &[2], bytemuck::bytes_of(&matrix.shape.map(|len| len as i64)))?;
    // Without this, SciPy makes one of its old `csr_matrix`es.
    let is_array = Tensor::upload(device, DType::Bool, &[], &Exact::Bool(true).to_bytes(DType::Bool)[..1])?;
    let is_small =
        matrix.shape.into_iter().chain([matrix.columns.len()]).all(|len| i32::try_from(len).is_ok());
    let signed = |list: &Tensor| list.cast(if is_small { DType::I32 } else { DType::I64 });
    let array = |tensor: Tensor| MemberData::Inserted(DynArray::new(tensor));
    let members = [
        ("indices", &array(signed(&matrix.columns))),
        ("indptr", &array(signed(&matrix.row_starts))),
        ("format", &MemberData::Word("csr")),
        ("shape", &array(shape)),
        ("data", &array(matrix.values.clone())),
        ("_is_array", &array(is_array)),
    ];
    atomic::replace(path, |file| npz::write(file, &members, &[], is_compressed, None))
}
