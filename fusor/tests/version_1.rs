//! What commit 2db5224 stored, which is format version 1, opens whole on every available backend.
//!
//! That commit's code wrote the fixtures from the samples below. They are never written again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fusor::io::{self, Archive};
use fusor::prelude::*;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Calls `$check(name, shape, elements)` for each array that the files hold.
macro_rules! each_sample {
    ($check:ident $(, $argument:expr)*) => {{
        $check($($argument,)* "bool", &[2, 2], &[true, false, false, true])?;
        $check($($argument,)* "i8", &[3], &[i8::MIN, -1, i8::MAX])?;
        $check($($argument,)* "i16", &[3], &[i16::MIN, -2, i16::MAX])?;
        $check($($argument,)* "i32", &[2, 3], &[i32::MIN, -3, 0, 1, 2, i32::MAX])?;
        $check($($argument,)* "i64", &[3], &[i64::MIN, -4, i64::MAX])?;
        $check($($argument,)* "u8", &[3], &[0, 1, u8::MAX])?;
        $check($($argument,)* "u16", &[3], &[0, 2, u16::MAX])?;
        $check($($argument,)* "u32", &[3], &[0, 3, u32::MAX])?;
        $check($($argument,)* "u64", &[3], &[0, 4, u64::MAX])?;
        $check($($argument,)* "f16", &[2], &[f16::NEG_ONE, f16::MAX])?;
        $check($($argument,)* "bf16", &[2], &[bf16::EPSILON, bf16::MIN])?;
        $check($($argument,)* "f32", &[1, 3, 1], &[0.1, -2.5, f32::MAX])?;
        $check($($argument,)* "f64", &[3], &[0.1, -2.5, 1e300])?;
        $check($($argument,)* "complex64", &[2], &[Complex::new(0.1_f32, -2.0), Complex::i()])?;
        $check($($argument,)* "complex128", &[2], &[Complex::new(0.1, -1e300), Complex::i()])?;
        $check($($argument,)* "scalar", &[], &[2.5_f32])?;
        $check($($argument,)* "empty", &[0, 3], &[0_i32; 0])?;
    }};
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/files/version_1").join(name)
}

fn on_every_backend(test: impl Fn() -> Outcome) -> Outcome {
    let on = |backend| with_device(&Device::open(backend, 0)?, &test);
    get_available_backends().into_iter().try_for_each(on)
}

#[track_caller]
fn check<T: Element>(array: &DynArray, shape: &[usize], elements: &[T]) -> Outcome {
    assert_eq!(array.device(), get_active_device()?);
    let array = array.to_device(&Device::cpu())?.typed::<T>()?;
    assert_eq!((array.shape(), &array.to_vec()?[..]), (shape, elements));
    Ok(())
}

/// `arrays` is exactly the samples, but for one that its format is `lacking`.
fn check_all(mut arrays: BTreeMap<String, DynArray>, lacking: Option<&str>) -> Outcome {
    fn take<T: Element>(
        arrays: &mut BTreeMap<String, DynArray>,
        lacking: Option<&str>,
        name: &str,
        shape: &[usize],
        elements: &[T],
    ) -> Outcome {
        if lacking == Some(name) { Ok(()) } else { check(&arrays.remove(name).ok_or(name)?, shape, elements) }
    }
    each_sample!(take, &mut arrays, lacking);
    assert!(arrays.is_empty(), "{arrays:?}");
    Ok(())
}

#[test]
fn npy_files_open() -> Outcome {
    fn open<T: Element>(name: &str, shape: &[usize], elements: &[T]) -> Outcome {
        if T::DTYPE == DType::BF16 {
            return Ok(());
        }
        let path = fixture(&format!("{name}.npy"));
        if get_active_device()?.supports(T::DTYPE) {
            check(&io::load_npy::<T>(&path)?.into(), shape, elements)?;
        }
        check(&io::load_npy_dyn(&path)?, shape, elements)
    }
    on_every_backend(|| {
        each_sample!(open);
        Ok(())
    })
}

#[test]
fn archives_open() -> Outcome {
    let one_by_one = |name| {
        let archive = Archive::open(fixture(name))?;
        let load = |member: &io::Member| Ok((member.name.clone(), archive.load_dyn(&member.name)?));
        archive.members().map(load).collect::<Result<_>>()
    };
    on_every_backend(|| {
        for name in ["stored.npz", "compressed.npz"] {
            check_all(io::load_npz(fixture(name))?, Some("bf16"))?;
            check_all(one_by_one(name)?, Some("bf16"))?;
        }
        check_all(io::load_safetensors(fixture("all.safetensors"))?, Some("complex128"))?;
        check_all(one_by_one("all.safetensors")?, Some("complex128"))
    })
}

/// `Array` and `DynArray` wrote the same bytes. JSON names each dtype, and bincode numbers it.
#[test]
fn serialized_arrays_open() -> Outcome {
    type Forms = (serde_json::Value, BTreeMap<String, Vec<u8>>);
    fn open<T: Element>((json, binary): &Forms, name: &str, shape: &[usize], elements: &[T]) -> Outcome {
        let text = json[name].to_string();
        if get_active_device()?.supports(T::DTYPE) {
            check(&serde_json::from_str::<Array<T>>(&text)?.into(), shape, elements)?;
            check(&bincode::deserialize::<Array<T>>(&binary[name])?.into(), shape, elements)?;
        }
        check(&serde_json::from_str(&text)?, shape, elements)?;
        check(&bincode::deserialize(&binary[name])?, shape, elements)
    }
    let forms: Forms = (
        serde_json::from_slice(&fs::read(fixture("arrays.json"))?)?,
        bincode::deserialize(&fs::read(fixture("arrays.bincode"))?)?,
    );
    on_every_backend(|| {
        each_sample!(open, &forms);
        Ok(())
    })
}

/// The expected numbers are those that version 1 drew after it had saved the generator.
#[test]
fn a_saved_generator_goes_on_with_the_same_stream() -> Outcome {
    let saved: Rng = serde_json::from_slice(&fs::read(fixture("rng.json"))?)?;
    assert_eq!(bincode::deserialize::<Rng>(&fs::read(fixture("rng.bincode"))?)?, saved);
    on_every_backend(|| {
        let mut rng = saved.clone();
        assert_eq!(rng.uniform::<f32>([3])?.to_vec()?, [0.59729046, 0.99760526, 0.720552]);
        assert_eq!(rng.integers::<i32>(-1000..1000, [3])?.to_vec()?, [-382, 873, 213]);
        // Normal numbers agree between backends only to rounding.
        let normal = rng.normal::<f32>([3])?.to_vec()?;
        let expected = [-0.66923654, 0.6694384, -1.428619];
        assert!(
            normal.iter().zip(expected).all(|(found, wanted)| (found - wanted).abs() < 1e-5),
            "{normal:?}"
        );
        with_device(&Device::cpu(), || {
            assert_eq!(rng.uniform::<f64>([2])?.to_vec()?, [0.7002247010998176, 0.8135686540636671]);
            assert_eq!(rng.integers::<u64>(..1 << 50, [2])?.to_vec()?, [94290433125287, 638448980854819]);
            Ok(())
        })
    })
}
