//! `.npy`, `.npz` and safetensors. `fixtures/files/files.py` made the fixtures, and reads ours back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fusor::io;
use tempfile::TempDir;

use crate::prelude::*;

macro_rules! fixture {
    ($name:literal) => {
        File::with($name, include_bytes!(concat!("../../fixtures/files/", $name)))?
    };
}
pub(super) use fixture;

/// A file alone in a folder of its own.
pub(super) struct File {
    pub path: PathBuf,
    pub folder: TempDir,
}

impl File {
    pub fn with(name: &str, bytes: &[u8]) -> Outcome<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        fs::write(&path, bytes)?;
        Ok(Self { path, folder })
    }

    /// A version 1 `.npy` with this header.
    pub fn npy(header: &str, elements: &[u8]) -> Outcome<Self> {
        let length = (header.len() as u16).to_le_bytes();
        Self::with("made.npy", &[b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), elements].concat())
    }

    pub fn safetensors(header: &str, elements: &[u8]) -> Outcome<Self> {
        Self::with(
            "made.safetensors",
            &[&(header.len() as u64).to_le_bytes(), header.as_bytes(), elements].concat(),
        )
    }

    /// Loads it by its extension.
    pub fn load(&self) -> Result<BTreeMap<String, DynArray>> {
        match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("npz") => io::load_npz(&self.path),
            Some("safetensors") => io::load_safetensors(&self.path),
            _ => Ok([(String::new(), io::load_npy_dyn(&self.path)?)].into()),
        }
    }

    /// Loading it is a `Format` error that names it and says `words`.
    #[track_caller]
    pub fn is_refused(&self, words: &[&str]) -> Outcome {
        let error = check_error(self.load(), &[words, &[&self.path.display().to_string()]].concat())?;
        ensure!(matches!(error, Error::Format { .. }), "{error:?}");
        Ok(())
    }
}

impl AsRef<Path> for File {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// Runs a command of `files.py` on `folder`. `FUSOR_PYTHON` names an interpreter that has NumPy and
/// safetensors; `cargo xtask test --setup` makes one.
pub(super) fn run_python(command: &str, folder: &Path) -> Outcome {
    let Some(python) = std::env::var_os("FUSOR_PYTHON") else { return skip("FUSOR_PYTHON is not set") };
    let script = fixture!("files.py");
    let output = Command::new(python).arg(&script.path).arg(command).arg(folder).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn require_every_dtype(context: &Context) -> Outcome {
    DType::ALL.iter().try_for_each(|&dtype| context.require(dtype))
}

/// Holds an array to `sample` of `files.py`, whose dtype code starts `name`.
pub(super) fn check_sample(name: &str, array: &DynArray) -> Outcome {
    let (kind, size) = name.split(' ').next().unwrap_or_default().split_at(1);
    let dtype = array.dtype();
    ensure!(dtype.size().to_string() == size, "{name} is {dtype}");
    ensure!(dtype.to_string().to_lowercase().starts_with(kind), "{name} is {dtype}");
    let value = |i: u8| match kind {
        "b" => Complex::new(f64::from(i.is_multiple_of(3)), 0.0),
        "c" => Complex::new(i.into(), -f64::from(i + 1)),
        _ => Complex::new(i.into(), 0.0),
    };
    let wide = array.to_device(&Device::cpu())?.cast::<Complex<f64>>()?;
    check_equal(&wide, &[2, 3, 4], &(0..24).map(value).collect::<Vec<_>>())
}

pub(super) fn check_edges(arrays: &BTreeMap<String, DynArray>) -> Outcome {
    check_equal(&arrays["u"].typed::<f32>()?, &[3], &[1.5, -2.0, 300.0])?;
    check_equal(&arrays["scalar"].typed::<f32>()?, &[], &[2.5])?;
    check_equal(&arrays["a/empty"].typed::<i32>()?, &[0, 3], &[])
}

fn every_dtype_byte_order_layout_and_version_loads(_: &Context) -> Outcome {
    let arrays = fixture!("every_layout.npz").load()?;
    assert_eq!(arrays.len(), 14 * 4);
    arrays.iter().try_for_each(|(name, array)| check_sample(name, array))
}

fn numpys_npy_files_load(context: &Context) -> Outcome {
    let big_endian = io::load_npy::<f32>(fixture!("big_endian.npy"))?;
    assert_eq!(big_endian.device(), context.device());
    check_equal(&(big_endian + 1.0), &[3], &[2.5, -1.0, 301.0])?;
    check_equal(&io::load_npy::<f32>(fixture!("scalar.npy"))?, &[], &[2.5])?;
    check_equal(
        &io::load_npy::<i32>(fixture!("fortran_big_endian.npy"))?,
        &[2, 3, 4],
        &Vec::from_iter(0..24),
    )?;
    let python_2 = File::npy("{'descr': '|b1', 'fortran_order': False, 'shape': (1L, 3L), }", &[0, 1, 255])?;
    check_equal(&io::load_npy::<bool>(&python_2)?.cast::<i32>()?, &[1, 3], &[0, 1, 1])
}

fn numpys_npz_files_load(_: &Context) -> Outcome {
    for file in [fixture!("stored.npz"), fixture!("compressed.npz"), fixture!("with_extras.npz")] {
        let arrays = file.load()?;
        ensure!(arrays.keys().eq(["a/empty", "scalar", "u"]));
        check_edges(&arrays)?;
    }
    Ok(())
}

fn pythons_safetensors_load(_: &Context) -> Outcome {
    let mut arrays = fixture!("every_dtype.safetensors").load()?;
    check_edges(&arrays)?;
    arrays.retain(|_, array| array.ndim() == 3);
    assert_eq!(arrays.len(), 13);
    arrays.iter().try_for_each(|(name, array)| check_sample(name, array))
}

fn views_survive_every_format(_: &Context) -> Outcome {
    let view = Array::from_vec(Vec::from_iter(0..6), [2, 3])?.t();
    let files = [File::with("a.npy", b"")?, File::with("a.npz", b"")?, File::with("a.safetensors", b"")?];
    io::save_npy(&files[0], &view)?;
    io::save_npz(&files[1], [("", &view)])?;
    io::save_safetensors(&files[2], [("", &view)])?;
    files
        .iter()
        .try_for_each(|file| check_equal(&file.load()?[""].typed::<i32>()?, &[3, 2], &[0, 3, 1, 4, 2, 5]))?;

    let narrow = Array::from_vec(vec![bf16::from_f32(-1.5), bf16::MAX], [2])?;
    io::save_safetensors(&files[2], [("w", &narrow)])?;
    check_same(&files[2].load()?["w"].typed()?, &narrow)
}

fn an_array_of_several_chunks_survives(context: &Context) -> Outcome {
    context.require_large()?;
    let (file, len) = (File::with("long.npy", b"")?, (9 << 20) + 3);
    io::save_npy(&file, &Array::<u32>::arange(0, len, 1)?.flip(0)?)?;
    let (loaded, counts) = context.count(|| Ok(io::load_npy::<u32>(&file)?))?;
    ensure!(counts.peak < u64::from(len) * 6, "{counts:?}");
    check_equal(&loaded, &[len as usize], &Vec::from_iter((0..len).rev()))?;

    // Each row is longer than a chunk, and the view is never copied whole.
    let view = loaded.slice(s![3..])?.reshape([-1, 1, 3])?.t();
    let ((), counts) = context.count(|| Ok(io::save_npy(&file, &view)?))?;
    ensure!(counts.peak < u64::from(len) * 2, "{counts:?}");
    check_same(&io::load_npy(&file)?, &view)
}

fn python_reads_ours_back(_: &Context) -> Outcome {
    let mut samples = fixture!("every_layout.npz").load()?;
    samples.retain(|name, _| name.ends_with(" > F"));
    let view = samples["i4 > F"].typed::<i32>()?.slice(s![..;-1, 1.., ..;2])?.permute([2, 1, 0])?;
    let broadcast = Array::scalar(7_u8)?.broadcast_to([2, 3])?;
    let (scalar, empty) = (Array::scalar(2.0_f32)? + 0.5, Array::<f32>::zeros([0, 3])?);
    let special = Array::from_vec(vec![f32::NAN, -0.0, f32::INFINITY], [3])?;
    let mut arrays: Vec<(&str, &dyn AnyArray)> = vec![
        ("view", &view),
        ("broadcast", &broadcast),
        ("scalar", &scalar),
        ("empty", &empty),
        ("größe", &special),
    ];
    arrays
        .extend(samples.iter().map(|(name, array)| (name.trim_end_matches(" > F"), array as &dyn AnyArray)));

    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    arrays.iter().try_for_each(|&(name, array)| io::save_npy(folder.join(format!("{name}.npy")), array))?;
    io::save_npz(folder.join("stored.npz"), arrays.clone())?;
    io::save_npz_compressed(folder.join("compressed.npz"), arrays.clone())?;
    io::save_safetensors(folder.join("all.safetensors"), arrays.into_iter().filter(|pair| pair.0 != "c16"))?;
    run_python("check", folder)
}

fn numpys_other_spellings_of_a_dtype_load(_: &Context) -> Outcome {
    let npy = |descr: &str, elements: &[u8]| {
        File::npy(&format!(r#"{{"shape": (1,), "fortran_order": False, "descr": "{descr}"}}"#), elements)
    };
    for descr in ["f4", "=f4", "|f4", "f", "=f", "float32", "single"] {
        check_equal(&io::load_npy::<f32>(npy(descr, &1.5_f32.to_ne_bytes())?)?, &[1], &[1.5])?;
    }
    check_equal(&io::load_npy::<i16>(npy(">h", &[1, 2])?)?, &[1], &[258])?;
    for (descr, dtype) in [
        ("?", DType::Bool),
        ("b", DType::I8),
        ("b1", DType::Bool),
        ("<u1", DType::U8),
        ("B", DType::U8),
        ("=i8", DType::I64),
        ("uint16", DType::U16),
        ("d", DType::F64),
        ("c8", DType::Complex64),
        ("D", DType::Complex128),
    ] {
        assert_eq!(io::load_npy_dyn(npy(descr, &[0; 16])?)?.dtype(), dtype);
    }
    Ok(())
}

fn a_file_of_several_arrays_is_not_replaced_by_its_first(_: &Context) -> Outcome {
    let both = [fs::read(fixture!("big_endian.npy"))?, fs::read(fixture!("scalar.npy"))?].concat();
    let file = File::with("both.npy", &both)?;
    check_error(io::save_npy(&file, &io::load_npy_dyn(&file)?), &["both.npy", "several arrays", "delete"])?;
    assert_eq!(fs::read(&file)?, both);
    Ok(())
}

fn other_dtypes_are_refused(_: &Context) -> Outcome {
    fixture!("objects.npy").is_refused(&["Python objects"])?;
    for descr in ["O", "|O4", "|O8", "object"] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ()}}");
        File::npy(&header, &[])?.is_refused(&["Python objects"])?;
    }
    fixture!("no_arrays.npz").is_refused(&["no array", "notes.txt", "Archive"])?;
    fixture!("records.npy").is_refused(&["structured"])?;
    fixture!("strings.npy").is_refused(&["<U2"])?;
    for dtype in ["<M8[ns]", "<m8[s]", "<f16", "|S3", "|V2"] {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': (1,)}}");
        File::npy(&header, &[0; 16])?.is_refused(&[dtype])?;
    }
    File::safetensors(r#"{"w":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}}"#, &[0])?
        .is_refused(&["\"w\"", "F4"])?;
    check_error(io::load_npy::<i32>(fixture!("scalar.npy")), &["scalar.npy", "i32", "f32", "load_npy_dyn"])?;
    check_error(io::load_npy_dyn(fixture!("stored.npz")), &["stored.npz", "load_npz"])?;
    Ok(())
}

fn a_file_cut_anywhere_is_refused(context: &Context) -> Outcome {
    for file in [fixture!("big_endian.npy"), fixture!("compressed.npz"), fixture!("every_dtype.safetensors")]
    {
        let bytes = fs::read(&file)?;
        for len in (0..bytes.len()).rev().step_by(context.size(37, 1)) {
            fs::write(&file, &bytes[..len])?;
            file.is_refused(&["truncated"])?;
        }
    }
    Ok(())
}

fn a_damaged_archive_never_gives_other_values(_: &Context) -> Outcome {
    for file in [fixture!("stored.npz"), fixture!("compressed.npz")] {
        let bytes = fs::read(&file)?;
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x44;
            fs::write(&file, damaged)?;
            match file.load() {
                Ok(arrays) if arrays.contains_key("u") => {
                    check_equal(&arrays["u"].typed::<f32>()?, &[3], &[1.5, -2.0, 300.0])?
                }
                Ok(_) => {}
                Err(error) => ensure!(error.to_string().contains(".npz"), "{error}"),
            }
        }
    }
    Ok(())
}

fn false_claims_are_refused_without_allocating_them(context: &Context) -> Outcome {
    let npy = |shape: &str| {
        File::npy(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"), &[0; 8])
    };
    let tensor = |shape: &str, end: u64| {
        File::safetensors(
            &format!(r#"{{"w":{{"dtype":"U8","shape":{shape},"data_offsets":[0,{end}]}}}}"#),
            &[0; 8],
        )
    };
    let ((), counts) = context.count(|| {
        npy("(3,)")?.is_refused(&["claims 12 bytes", "8 follow"])?;
        npy("(100000, 100000)")?.is_refused(&["claims 40000000000 bytes"])?;
        npy("(4294967296, 4294967296)")?.is_refused(&["claims more"])?;
        npy("(0, 18446744073709551615)")?.is_refused(&["too large"])?;
        npy("(-1,)")?.is_refused(&["whole numbers"])?;
        npy(&format!("({})", "1,".repeat(33)))?.is_refused(&["33 axes"])?;
        npy(&"(".repeat(4000))?.is_refused(&["damaged"])?;
        File::with("long.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}")?
            .is_refused(&["claims 4294967295 bytes"])?;
        File::with("new.npy", b"\x93NUMPY\x04\x00")?.is_refused(&["version is 4.0"])?;
        File::with("text.npy", b"1,2,3\n")?.is_refused(&["not a .npy"])?;

        tensor("[1099511627776]", 1 << 40)?.is_refused(&["claims 1099511627776 bytes"])?;
        tensor("[4]", 4)?.is_refused(&["damaged", "8 follow"])?;
        tensor("[9]", 8)?.is_refused(&["damaged"])?;
        tensor("[4294967296,4294967296]", 8)?.is_refused(&["damaged"])?;
        File::with("long.safetensors", &[0xff; 16])?.is_refused(&["claims 18446744073709551615"])?;

        // The first member's shape grows into the padding of its header.
        let mut archive = fs::read(fixture!("stored.npz"))?;
        let (old, new) = (b"(3,), }         ", b"(3000000000,), }");
        let at = archive.windows(old.len()).position(|window| window == old).expect("the fixture has it");
        archive[at..][..new.len()].copy_from_slice(new);
        File::with("claim.npz", &archive)?.is_refused(&["\"u\"", "claims 12000000000 bytes"])
    })?;
    assert_eq!(counts.peak, 0);
    Ok(())
}

fn paths_that_are_not_files_are_errors(_: &Context) -> Outcome {
    let (folder, a) = (tempfile::tempdir()?, Array::scalar(1.0_f32)?);
    let missing = folder.path().join("nowhere/a.npy");
    for result in [
        io::load_npy::<f32>(&missing).map(drop),
        io::load_npz(&missing).map(drop),
        io::save_npy(&missing, &a),
    ] {
        let error = check_error(result, &["nowhere"])?;
        ensure!(matches!(error, Error::Io { kind: std::io::ErrorKind::NotFound, .. }), "{error:?}");
    }
    check_error(io::load_safetensors(&folder), &["directory"])?;
    check_error(io::save_npy(&folder, &a), &["directory"])?;
    Ok(())
}

fn a_failed_save_leaves_the_old_file(context: &Context) -> Outcome {
    require_every_dtype(context)?;
    let file = File::with("kept", b"old")?;
    let (fine, narrow) = (Array::<f32>::ones([4])?, Array::<bf16>::ones([4])?);
    check_error(io::save_npy(&file, &narrow), &["kept", "bf16"])?;
    check_error(io::save_npz(&file, [("a", &fine as &dyn AnyArray), ("b", &narrow)]), &["\"b\"", "bf16"])?;
    check_error(io::save_npz(&file, [("a", &fine), ("a", &fine)]), &["two arrays"])?;
    check_error(io::save_npz(&file, [("a".repeat(1 << 16), &fine)]), &["65531"])?;
    check_error(io::save_safetensors(&file, [("__metadata__", &fine)]), &["reserves"])?;
    check_error(
        io::save_safetensors(&file, [("z", &Array::<Complex<f64>>::zeros([1])?)]),
        &["Complex<f64>"],
    )?;

    // This one fails only after the first array has been written.
    let (device, large) = (context.device(), Array::<f32>::arange(0.0, 1e6, 1.0)?);
    device.set_memory_limit(device.stats().bytes_live + (1 << 20));
    let results = [
        io::save_safetensors(&file, [("a", &fine), ("b", &large)]),
        io::save_npz(&file, [("a", &fine), ("b", &large)]),
    ];
    device.set_memory_limit(u64::MAX);
    ensure!(results.iter().all(|result| matches!(result, Err(Error::OutOfMemory { .. }))), "{results:?}");

    assert_eq!(fs::read(&file)?, b"old");
    assert_eq!(file.folder.path().read_dir()?.count(), 1);
    Ok(())
}

fn a_save_keeps_links_and_permissions(_: &Context) -> Outcome {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let (file, a) = (File::with("real.npy", b"old")?, Array::scalar(3_i32)?);
        let (link, fresh) = (file.folder.path().join("link.npy"), file.folder.path().join("fresh.npy"));
        io::save_npy(&fresh, &a)?;
        assert_eq!(fresh.metadata()?.permissions(), file.path.metadata()?.permissions());
        symlink("real.npy", &link)?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640))?;
        io::save_npy(&link, &a)?;
        ensure!(link.is_symlink() && file.path.metadata()?.permissions().mode() & 0o777 == 0o640);
        check_same(&io::load_npy(&file)?, &a)?;

        fs::remove_file(&file)?;
        io::save_npy(&link, &a)?;
        ensure!(link.is_symlink(), "a link to no file must stay too");
        check_same(&io::load_npy(&file)?, &a)
    }
    #[cfg(not(unix))]
    skip("not Unix")
}

pub const CASES: &[Case] = cases![
    every_dtype_byte_order_layout_and_version_loads,
    numpys_npy_files_load,
    numpys_npz_files_load,
    pythons_safetensors_load,
    views_survive_every_format,
    an_array_of_several_chunks_survives,
    python_reads_ours_back,
    numpys_other_spellings_of_a_dtype_load,
    a_file_of_several_arrays_is_not_replaced_by_its_first,
    other_dtypes_are_refused,
    a_file_cut_anywhere_is_refused,
    a_damaged_archive_never_gives_other_values,
    false_claims_are_refused_without_allocating_them,
    paths_that_are_not_files_are_errors,
    a_failed_save_leaves_the_old_file,
    a_save_keeps_links_and_permissions,
];
