use fusor::Number;
use fusor::sparse::{Csr, load_matrix_market, load_npz, save_matrix_market, save_npz};

use super::scattered;
use crate::prelude::*;

pub fn files_round_trip(_: &Context) -> Outcome {
    let (folder, a) = (tempfile::tempdir()?, scattered::<f32>([7, 5], 12, 8)?.0.scale(0.1)?);
    let [npz, market] = ["a.npz", "a.mtx"].map(|name| folder.path().join(name));
    save_npz(&npz, &a)?;
    save_matrix_market(&market, &a)?;
    check_same(&load_npz(&npz)?.to_dense()?, &a.to_dense()?)?;
    check_same(&load_matrix_market(&market)?.to_dense()?, &a.to_dense()?)?;
    check_error(load_npz::<i32>(&npz), &["a.npz", "f32, not i32"])?;
    check_error(load_matrix_market::<f32>(&npz), &["a.npz", "line 1"]).map(drop)
}

fn loaded<T: Number>(text: &[u8]) -> Result<Csr<T>> {
    let file = tempfile::NamedTempFile::new().map_err(Error::other)?;
    std::fs::write(&file, text).map_err(Error::other)?;
    load_matrix_market(&file)
}

pub fn matrix_market_loads_as_people_save_it(_: &Context) -> Outcome {
    let files: [(&[u8], [f32; 4]); 6] = [
        (b"%%MatrixMarket matrix coordinate real general\n2 2 3\n1 2 1.5\n2 1 -2e0\n1 2 1", [0.0, 2.5, -2.0, 0.0]),
        (b"\xef\xbb\xbf%%MatrixMarket Matrix Coordinate Real Symmetric\r\n% M\xfcller\r\n\r\n 2  2\t2\r\n1 1 1.0D+01\r\n2 1 +3\r\n\r\n", [10.0, 3.0, 3.0, 0.0]),
        (b"%MatrixMarket matrix coordinate pattern symmetric\n%\n2 2 1\n2 1\n% the end\n", [0.0, 1.0, 1.0, 0.0]),
        (b"%%MatrixMarket matrix coordinate integer skew-symmetric\n2 2 1\n2 1 4\n", [0.0, -4.0, 4.0, 0.0]),
        (b"%%MatrixMarket matrix array real general\n2 2\n1\n2\n0\n4\n", [1.0, 0.0, 2.0, 4.0]),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 0\n", [0.0; 4]),
    ];
    files.iter().try_for_each(|(text, expected)| check_equal(&loaded(text)?.to_dense()?, &[2, 2], expected))
}

pub fn a_damaged_matrix_market_file_names_its_line(_: &Context) -> Outcome {
    let files = [
        ("2 2 1\n3 1 1\n", "line 3: 3 is not a row from 1 to 2"),
        ("2 2 1\n% a note\n1 0 1\n", "line 4: 0 is not a column"),
        ("2 2 1\n1 1\n", "line 3: it lacks a value"),
        ("2 2 1\n1 1 1,5\n", "line 3: \"1,5\" is not a value"),
        ("2 2 1\n1 1 1 1\n", "line 3: it has too many"),
        ("2 2 1\n1 1 1.5\n", "line 3: u8 cannot hold"),
        ("2 2 1\n1 1 256\n", "line 3: u8 cannot hold"),
        ("2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more entries"),
        ("2 2 99999999999\n1 1 1\n", "truncated: 99999999998"),
        ("99999999999 2 0\n", "line 2"),
        ("", "ends before"),
    ];
    for (body, reason) in files {
        let text = format!("%%MatrixMarket matrix coordinate real general\n{body}");
        let error = check_error(loaded::<u8>(text.as_bytes()), &[reason])?;
        ensure!(matches!(error, Error::Format { .. }), "{error:?}");
    }
    Ok(())
}
