//! Matrix Market's text: a banner, comments, a line of sizes, and a line for each entry.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use fusor_ops::science::sparse::Csr;
use fusor_ops::{Bounds, Exact, Tensor};

use crate::io::atomic;
use crate::io::fault::{FileFault, reading};
use crate::{DType, Result, get_active_device};

type Parsed<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Pattern,
    Integer,
    Real,
    Complex,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

/// What has been read so far.
struct Matrix {
    /// Whether it lists every element, column by column, without positions.
    is_dense: bool,
    field: Field,
    symmetry: Symmetry,
    dtype: DType,
    shape: Option<[usize; 2]>,
    /// The lines of entries that are still to come.
    missing: u64,
    /// The place of a dense file's next element.
    next: [usize; 2],
    places: [Vec<u32>; 2],
    values: Vec<u8>,
}

fn chosen<T: Copy>(word: Option<&str>, choices: &[(&str, T)]) -> Parsed<T> {
    let found = choices.iter().find(|own| word.is_some_and(|word| word.eq_ignore_ascii_case(own.0)));
    let names = || Vec::from_iter(choices.iter().map(|own| own.0)).join(" or ");
    found.map(|own| own.1).ok_or_else(|| {
        format!("a Matrix Market banner needs {} here, not {:.40?}", names(), word.unwrap_or_default())
    })
}

fn number<T: std::str::FromStr>(word: Option<&str>, what: &str) -> Parsed<T> {
    let word = word.ok_or_else(|| format!("it lacks {what}"))?;
    // Fortran writes 1D+02.
    let parsed = word.parse().or_else(|_| word.replace(['d', 'D'], "e").parse());
    parsed.map_err(|_| format!("{:?} is not {what}", String::from_iter(word.chars().take(40))))
}

impl Matrix {
    fn of_banner(line: &str, wanted: Option<DType>, usual: [DType; 2]) -> Parsed<Self> {
        use {Field::*, Symmetry::*};
        let mut words = line.trim_start_matches(['\u{feff}', '%']).split_whitespace();
        chosen(words.next(), &[("MatrixMarket", ())])?;
        chosen(words.next(), &[("matrix", ())])?;
        let is_dense = chosen(words.next(), &[("coordinate", false), ("array", true)])?;
        let fields = [
            ("real", Real),
            ("double", Real),
            ("integer", Integer),
            ("complex", Complex),
            ("pattern", Pattern),
        ];
        let field = chosen(words.next(), &fields[..fields.len() - usize::from(is_dense)])?;
        let symmetries = [
            ("general", General),
            ("symmetric", Symmetric),
            ("skew-symmetric", Skew),
            ("hermitian", Hermitian),
        ];
        let symmetry = chosen(words.next(), &symmetries)?;
        let dtype = wanted.unwrap_or(if field == Integer {
            DType::I64
        } else {
            usual[usize::from(field == Complex)]
        });
        let next = [usize::from(symmetry == Skew), 0];
        Ok(Self {
            is_dense,
            field,
            symmetry,
            dtype,
            shape: None,
            missing: 0,
            next,
            places: Default::default(),
            values: Vec::new(),
        })
    }

    fn read_line(&mut self, line: &str) -> Parsed<()> {
        let mut words = line.split_whitespace();
        match self.shape {
            None => self.read_sizes(&mut words)?,
            Some(_) if self.missing == 0 => {
                return Err("there are more entries than the file declares".into());
            }
            Some(shape) => self.read_entry(&mut words, shape)?,
        }
        words
            .next()
            .filter(|word| !word.starts_with('%'))
            .map_or(Ok(()), |_| Err("it has too many numbers".into()))
    }

    fn read_sizes<'a>(&mut self, words: &mut impl Iterator<Item = &'a str>) -> Parsed<()> {
        let [height, width]: [u32; 2] =
            [number(words.next(), "a number of rows")?, number(words.next(), "a number of columns")?];
        if self.symmetry != Symmetry::General && height != width {
            return Err(format!("a matrix of {height} by {width} cannot be symmetric"));
        }
        let all = u64::from(height) * u64::from(width);
        self.missing = match self.symmetry {
            _ if !self.is_dense => number(words.next(), "a number of entries")?,
            Symmetry::General => all,
            Symmetry::Skew => (all - u64::from(height)) / 2,
            _ => (all + u64::from(height)) / 2,
        };
        self.shape = Some([height as usize, width as usize]);
        Ok(())
    }

    fn read_entry<'a>(&mut self, words: &mut impl Iterator<Item = &'a str>, shape: [usize; 2]) -> Parsed<()> {
        let mut position = |name: &str, len: usize| match number::<usize>(words.next(), name)? {
            own if (1..=len).contains(&own) => Ok(own - 1),
            own => Err(format!("{own} is not {name} from 1 to {len}")),
        };
        let [row, column] = if self.is_dense {
            self.next
        } else {
            [position("a row", shape[0])?, position("a column", shape[1])?]
        };
        let top = if self.symmetry == Symmetry::General {
            0
        } else {
            column + 1 + usize::from(self.symmetry == Symmetry::Skew)
        };
        self.next = if row + 1 < shape[0] { [row + 1, column] } else { [top, column + 1] };
        self.missing -= 1;
        let value = match self.field {
            Field::Pattern => Exact::Integer(1),
            Field::Integer => Exact::Integer(number(words.next(), "an integer")?),
            Field::Real => Exact::Real(number(words.next(), "a value")?),
            Field::Complex => Exact::Complex(
                number(words.next(), "a real part")?,
                number(words.next(), "an imaginary part")?,
            ),
        };
        self.push([row, column], value)?;
        let mirrored = match (self.symmetry, value) {
            (Symmetry::General, _) => return Ok(()),
            _ if row == column => return Ok(()),
            (Symmetry::Skew, Exact::Integer(own)) => Exact::Integer(own.saturating_neg()),
            (Symmetry::Skew, Exact::Real(own)) => Exact::Real(-own),
            (Symmetry::Skew, Exact::Complex(re, im)) => Exact::Complex(-re, -im),
            (Symmetry::Hermitian, Exact::Complex(re, im)) => Exact::Complex(re, -im),
            _ => value,
        };
        self.push([column, row], mirrored)
    }

    fn push(&mut self, place: [usize; 2], value: Exact) -> Parsed<()> {
        let holds = |whole: i128| {
            Bounds::of_dtype(self.dtype)
                .map(Bounds::ends)
                .is_none_or(|[least, most]| (least..=most).contains(&whole))
        };
        let fits = match value {
            Exact::Complex(_, im) if im != 0.0 => self.dtype.is_complex(),
            _ if self.dtype.is_inexact() => true,
            Exact::Integer(own) => holds(own),
            _ => value.real().fract() == 0.0 && holds(value.real() as i128),
        };
        if !fits {
            return Err(format!("{} cannot hold its value", self.dtype));
        }
        let bytes = &value.to_bytes(self.dtype)[..self.dtype.size()];
        if !self.is_dense || bytes.iter().any(|&byte| byte != 0) {
            self.places.iter_mut().zip(place).for_each(|(list, index)| list.push(index as u32));
            self.values.extend(bytes);
        }
        Ok(())
    }
}

/// With no type `wanted`, it is `i64`, or the widest real or complex type that the device has.
pub fn load(path: &Path, wanted: Option<DType>) -> Result<Csr> {
    read(path, &mut BufReader::new(reading(path, |file, _| Ok(file))?), wanted)
}

/// Errors call the `source` by `path`.
pub fn read(path: &Path, source: &mut dyn BufRead, wanted: Option<DType>) -> Result<Csr> {
    let device = get_active_device()?.0;
    let is_wide = device.check_dtype(DType::F64).is_ok();
    let usual = if is_wide { [DType::F64, DType::Complex128] } else { [DType::F32, DType::Complex64] };
    let mut parse = || {
        let mut matrix: Option<Matrix> = None;
        for (number, bytes) in (1_u64..).zip(source.split(b'\n')) {
            let bytes = bytes?;
            // Old comments are in Latin-1.
            let line = String::from_utf8_lossy(&bytes);
            let outcome = match &mut matrix {
                _ if line.trim().is_empty() => Ok(()),
                None => Matrix::of_banner(line.trim(), wanted, usual).map(|own| matrix = Some(own)),
                Some(_) if line.trim_start().starts_with('%') => Ok(()),
                Some(matrix) => matrix.read_line(&line),
            };
            outcome.map_err(|reason| FileFault::format(format_args!("line {number}: {reason}")))?;
        }
        match matrix {
            Some(own @ Matrix { shape: Some(shape), missing: 0, .. }) => Ok((own, shape)),
            Some(Matrix { missing: missing @ 1.., .. }) => {
                Err(FileFault::format(format_args!("it is truncated: {missing} entries are missing")))
            }
            _ => Err(FileFault::format("it ends before its line of sizes")),
        }
    };
    let (matrix, shape) = parse().map_err(|fault| fault.at(path))?;
    let list = |dtype: DType, bytes: &[u8]| Tensor::upload(device, dtype, &[matrix.places[0].len()], bytes);
    let [rows, columns] = matrix.places.each_ref().map(|own| list(DType::U32, bytemuck::cast_slice(own)));
    Csr::from_triplets(shape, &rows?, &columns?, &list(matrix.dtype, &matrix.values)?)
}

/// As general coordinates.
pub fn save(path: &Path, matrix: &Csr) -> Result<()> {
    let (Csr { shape: [height, width], columns, values, .. }, rows) =
        (matrix.with_values(&matrix.values)?, matrix.rows()?);
    let (dtype, count) = (values.dtype(), values.len());
    let (mut places, mut bytes) = ([vec![0_u32; count], vec![0; count]], vec![0; values.bytes()]);
    [rows, columns]
        .iter()
        .zip(&mut places)
        .try_for_each(|(list, target)| list.download(bytemuck::cast_slice_mut(target)))?;
    values.download(&mut bytes)?;
    atomic::replace(path, |file| {
        let field = if dtype.is_integer() {
            "integer"
        } else if dtype.is_complex() {
            "complex"
        } else {
            "real"
        };
        writeln!(file, "%%MatrixMarket matrix coordinate {field} general\n{height} {width} {count}")?;
        for (at, element) in bytes.chunks(dtype.size()).enumerate() {
            write!(file, "{} {} ", places[0][at] + 1, places[1][at] + 1)?;
            match Exact::from_bytes(dtype, element) {
                Exact::Integer(own) => writeln!(file, "{own}")?,
                Exact::Complex(re, im) => writeln!(file, "{re:e} {im:e}")?,
                own => writeln!(file, "{:e}", own.real())?,
            }
        }
        Ok(())
    })
}
