//! NumPy's names for element types: the `descr` `<f4` of a `.npy` header is a little-endian `f32`.

use std::ffi::c_long;

use super::elements::ByteOrder;
use crate::DType;

/// Each type's code, which NumPy itself writes, and the other spellings that it reads.
const NUMBERS: [(DType, &str, &[&str]); 14] = [
    (DType::Bool, "b1", &["?", "bool", "bool_"]),
    (DType::I8, "i1", &["b", "int8", "byte"]),
    (DType::I16, "i2", &["h", "int16", "short"]),
    (DType::I32, "i4", &["i", "int32", "intc"]),
    (DType::I64, "i8", &["q", "int64", "longlong"]),
    (DType::U8, "u1", &["B", "uint8", "ubyte"]),
    (DType::U16, "u2", &["H", "uint16", "ushort"]),
    (DType::U32, "u4", &["I", "uint32", "uintc"]),
    (DType::U64, "u8", &["Q", "uint64", "ulonglong"]),
    (DType::F16, "f2", &["e", "float16", "half"]),
    (DType::F32, "f4", &["f", "float32", "single"]),
    (DType::F64, "f8", &["d", "float64", "double", "float"]),
    (DType::Complex64, "c8", &["F", "complex64", "csingle"]),
    (DType::Complex128, "c16", &["D", "complex128", "cdouble", "complex"]),
];

pub(super) enum Descr {
    Number(DType),
    /// Strings of up to `len` characters, which take `unit` bytes each: 1, or 4 in UTF-32.
    String {
        len: usize,
        unit: usize,
    },
    /// What it holds instead, as a plural noun.
    Other(&'static str),
}

/// NumPy's code for `dtype`, without a byte order.
pub(super) fn code(dtype: DType) -> Option<&'static str> {
    NUMBERS.iter().find(|number| number.0 == dtype).map(|number| number.1)
}

pub(super) fn parse(descr: &str) -> (Descr, ByteOrder) {
    let (order, name) = match descr.split_at_checked(1) {
        Some(("<", name)) => (ByteOrder::Little, name),
        Some((">", name)) => (ByteOrder::Big, name),
        Some(("=" | "|", name)) => (ByteOrder::NATIVE, name),
        _ => (ByteOrder::NATIVE, descr),
    };
    // These have the reading machine's size, in NumPy too.
    let name = match name {
        "l" | "long" => &format!("i{}", size_of::<c_long>()),
        "L" | "ulong" => &format!("u{}", size_of::<c_long>()),
        "p" | "n" | "int" | "int_" | "intp" => &format!("i{}", size_of::<usize>()),
        "P" | "N" | "uint" | "uintp" => &format!("u{}", size_of::<usize>()),
        other => other,
    };
    if let Some(number) = NUMBERS.iter().find(|number| number.1 == name || number.2.contains(&name)) {
        return (Descr::Number(number.0), order);
    }
    let (kind, size) =
        name.split_at(name.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(name.len()));
    let descr = match (kind, size.parse()) {
        ("S" | "a", Ok(len)) => Descr::String { len, unit: 1 },
        ("U", Ok(len)) => Descr::String { len, unit: 4 },
        ("O" | "object", _) => Descr::Other("pickled Python objects"),
        ("M" | "datetime", _) => Descr::Other("dates"),
        ("m" | "timedelta", _) => Descr::Other("durations"),
        ("V" | "void", _) => Descr::Other("raw bytes"),
        _ => Descr::Other("elements of a type that fusor lacks"),
    };
    (descr, order)
}
