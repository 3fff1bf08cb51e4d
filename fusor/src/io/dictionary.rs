//! Reads and writes the Python dictionary in the header of a `.npy` file.
//!
//! An array of numbers needs only strings, truths and one tuple of integers. So nothing nests, and no
//! general parser of Python is needed.

use std::fmt;

/// `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}`.
#[derive(Debug, PartialEq)]
pub(super) struct Dictionary {
    pub descr: String,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
}

/// What is wrong with a text.
type Cause = &'static str;

const NO_DICTIONARY: Cause = "it is not a dictionary with one shape";

impl Dictionary {
    /// Other keys are passed over. The product of the extents fits in 64 bits, even without the zeros.
    pub fn parse(text: &str) -> Result<Self, Cause> {
        let mut text = Text(text);
        let (mut descr, mut is_fortran, mut shape) = (None, None, None);
        text.expect('{')?;
        while !text.take('}') {
            let key = text.string().ok_or(NO_DICTIONARY)?;
            text.expect(':')?;
            match key {
                "descr" => descr = Some(text.string().ok_or("its descr is not a string")?),
                "fortran_order" => is_fortran = Some(truth(text.word())?),
                "shape" if shape.is_none() => shape = Some(extents(text.tuple().ok_or(NO_DICTIONARY)?)?),
                "shape" => return Err(NO_DICTIONARY),
                _ if text.string().is_some() || !text.word().is_empty() => {}
                _ => return Err(NO_DICTIONARY),
            }
            if !text.take(',') {
                text.expect('}')?;
                break;
            }
        }
        match (descr, is_fortran, shape) {
            _ if !text.0.trim().is_empty() => Err(NO_DICTIONARY),
            (Some(descr), Some(is_fortran), Some(shape)) => {
                Ok(Self { descr: descr.into(), is_fortran, shape })
            }
            _ => Err("it lacks a descr, a fortran_order or a shape"),
        }
    }
}

impl fmt::Display for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.is_fortran { "True" } else { "False" };
        write!(f, "{{'descr': '{}', 'fortran_order': {order}, 'shape': (", self.descr)?;
        self.shape.iter().try_for_each(|extent| write!(f, "{extent}, "))?;
        f.write_str("), }")
    }
}

fn truth(word: &str) -> Result<bool, Cause> {
    match word {
        "True" => Ok(true),
        "False" => Ok(false),
        _ => Err("its fortran_order is neither True nor False"),
    }
}

/// `items` is what stands between the brackets of a tuple.
fn extents(items: &str) -> Result<Vec<usize>, Cause> {
    let items = items.trim();
    // Python 2 wrote `(3L, 4L)`.
    let extent = |item: &str| item.trim().trim_end_matches('L').parse().ok();
    let shape: Option<Vec<usize>> = items.split_terminator(',').map(extent).collect();
    let fits = |shape: &Vec<usize>| {
        shape.iter().try_fold(1_u64, |product, &extent| product.checked_mul(extent.max(1) as u64)).is_some()
    };
    match shape.filter(fits) {
        // `(3)` is a number.
        Some(shape) if shape.len() == 1 && !items.ends_with(',') => Err(NO_DICTIONARY),
        Some(shape) => Ok(shape),
        None => Err("its shape is not of whole numbers, or claims more than a file can hold"),
    }
}

/// What is left to read. Spaces may come before anything.
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn take(&mut self, sign: char) -> bool {
        self.0.trim_start().strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, sign: char) -> Result<(), Cause> {
        self.take(sign).then_some(()).ok_or(NO_DICTIONARY)
    }

    fn between(&mut self, open: char, close: char) -> Option<&'a str> {
        let inside;
        (inside, self.0) = self.0.trim_start().strip_prefix(open)?.split_once(close)?;
        Some(inside)
    }

    /// No key or dtype of numbers has an escape, so those are left as they are.
    fn string(&mut self) -> Option<&'a str> {
        self.between('\'', '\'').or_else(|| self.between('"', '"'))
    }

    fn tuple(&mut self) -> Option<&'a str> {
        self.between('(', ')')
    }

    /// A name or a number, which may be empty.
    fn word(&mut self) -> &'a str {
        let (text, word) = (self.0.trim_start(), |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c));
        self.0 = text.trim_start_matches(word);
        &text[..text.len() - self.0.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_is_read_and_no_part_of_it() {
        for (shape, is_fortran) in [(vec![], false), (vec![7], true), (vec![0, 3, 2], false)] {
            let dictionary = Dictionary { descr: "<M8[ns]".into(), is_fortran, shape };
            let text = dictionary.to_string();
            assert_eq!(Dictionary::parse(&text), Ok(dictionary));
            assert!((0..text.len()).all(|len| Dictionary::parse(&text[..len]).is_err()));
        }
    }

    #[test]
    fn other_writers_spellings_are_read() {
        let expected = Ok(Dictionary { descr: "<f4".into(), is_fortran: true, shape: vec![2, 3] });
        for text in [
            "{'descr':'<f4','fortran_order':True,'shape':(2,3)}",
            " { \"shape\" : ( 2L , 3L , ) ,\n\"descr\" : '<f4' , 'fortran_order' : True , }  \n",
            "{'by': 'a, b}', 'descr': '<f4', 'fortran_order': True, 'scale': -1.5, 'shape': (2, 3)}",
        ] {
            assert_eq!(Dictionary::parse(text), expected, "{text}");
        }
    }

    #[test]
    fn what_numpy_refuses_is_refused() {
        for shape in ["(3)", "(,)", "(2,,3)", "(2 3)", "(2.0,)", "((2,),)", "[2]", "(2,)}", "(2,) 'a': 1"] {
            let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}");
            assert!(Dictionary::parse(&text).is_err(), "{text}");
        }
        assert!(Dictionary::parse("{'descr': '<f4', 'fortran_order': 0, 'shape': ()}").is_err());
    }
}
