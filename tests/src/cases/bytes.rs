//! Loading the bytes of a file, with no file system.

use fusor::io::{self, Archive};
use fusor::sparse;

use super::files::{check_edges, check_sample};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    a_npy_loads,
    archives_load,
    an_archive_is_listed_and_saved,
    sparse_matrices_load,
    damaged_bytes_are_refused
];

macro_rules! bytes {
    ($name:literal) => {
        &include_bytes!(concat!("../../fixtures/files/", $name))[..]
    };
}

fn a_npy_loads(_: &Context) -> Outcome {
    let header = b"\x93NUMPY\x01\x00\x3a\x00{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }";
    let bytes = [&header[..], &[0, 1, 0, 2, 1, 0, 255, 255]].concat();
    check_equal(&io::load_npy_bytes::<i16>(&bytes)?, &[2, 2], &[1, 256, 2, -1])?;
    check_equal(&io::load_npy_dyn_bytes(&bytes)?.cast::<f32>()?, &[2, 2], &[1.0, 256.0, 2.0, -1.0])?;
    check_error(io::load_npy_bytes::<f32>(&bytes), &["<bytes>", "i16"]).map(drop)
}

fn archives_load(_: &Context) -> Outcome {
    let arrays = io::load_npz_bytes(bytes!("every_layout.npz"))?;
    assert_eq!(arrays.len(), 14 * 4);
    arrays.iter().try_for_each(|(name, array)| check_sample(name, array))?;
    check_edges(&io::load_npz_bytes(bytes!("stored.npz").to_vec())?)?;
    check_edges(&io::load_npz_bytes(bytes!("compressed.npz"))?)?;
    check_edges(&io::load_safetensors_bytes(bytes!("every_dtype.safetensors"))?)
}

fn an_archive_is_listed_and_saved(_: &Context) -> Outcome {
    for bytes in [bytes!("compressed.npz"), bytes!("every_dtype.safetensors")] {
        let archive = Archive::from_bytes(bytes)?;
        ensure!(archive.member("a/empty").is_some());
        for _ in 0..2 {
            check_equal(&archive.load::<f32>("u")?, &[3], &[1.5, -2.0, 300.0])?;
            check_equal(&archive.load::<f32>("scalar")?, &[], &[2.5])?;
        }
        if cfg!(target_family = "wasm") {
            ensure!(matches!(archive.save("saved"), Err(Error::Io { .. })));
        } else {
            let folder = tempfile::tempdir()?;
            archive.save(folder.path().join("saved"))?;
            let saved = Archive::open(folder.path().join("saved"))?;
            check_equal(&saved.load::<f32>("u")?, &[3], &[1.5, -2.0, 300.0])?;
        }
    }
    Ok(())
}

fn sparse_matrices_load(_: &Context) -> Outcome {
    let text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 10\n2 1 3\n";
    check_equal(&sparse::load_matrix_market_bytes(text)?.to_dense()?, &[2, 2], &[10.0_f32, 3.0, 3.0, 0.0])?;
    check_error(
        sparse::load_matrix_market_bytes::<f32>(text.replace("2 1 3", "3 1 3")),
        &["<bytes>", "line 4"],
    )?;
    let bytes = bytes!("csr_matrix.npz");
    check_same(
        sparse::load_npz_bytes::<f32>(bytes)?.values(),
        &Archive::from_bytes(bytes)?.load_dyn("data")?.cast()?,
    )
}

fn damaged_bytes_are_refused(_: &Context) -> Outcome {
    type Load = fn(&'static [u8]) -> Result<()>;
    let formats: [(&[u8], Load); 4] = [
        (bytes!("big_endian.npy"), |bytes| io::load_npy_dyn_bytes(bytes).map(drop)),
        (bytes!("compressed.npz"), |bytes| io::load_npz_bytes(bytes).map(drop)),
        (bytes!("every_dtype.safetensors"), |bytes| io::load_safetensors_bytes(bytes).map(drop)),
        (bytes!("stored.npz"), |bytes| Archive::from_bytes(bytes).map(drop)),
    ];
    for (bytes, load) in formats {
        for len in (0..bytes.len() - 2).step_by(7) {
            let error = check_error(load(&bytes[..len]), &["<bytes>"])?;
            ensure!(matches!(error, Error::Format { .. }), "{len} bytes give {error:?}");
        }
    }
    // Sizes that wrap round in 32 bits.
    for shape in ["4294967297,", "65536, 65536", "1073741825,"] {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}");
        let bytes = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[0; 4]].concat();
        ensure!(io::load_npy_dyn_bytes(bytes).is_err(), "the shape ({shape}) loads from 4 bytes");
    }
    Ok(())
}
