//! Archives with members that are no arrays, and what loading and then saving keeps of them.

use std::fs;

use fusor::io::{self, Archive, ArchiveFormat};

use super::files::{File, fixture, run_python};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    scipys_sparse_matrices_load,
    every_member_is_listed_and_the_numeric_ones_load,
    strings_are_read,
    one_member_loads_alone,
    an_npz_keeps_all_that_was_not_changed,
    python_finds_the_other_members_unchanged,
    saving_a_map_never_drops_a_member,
    saving_a_map_keeps_the_order_and_comment,
    members_that_share_a_name_are_kept,
    a_checkpoint_keeps_its_metadata,
    tensors_of_other_types_are_kept,
    eight_bit_floats_widen_exactly_and_save_as_they_were,
    a_file_written_over_is_not_read_by_its_old_listing,
    a_new_archive_saves_in_each_format,
];

fn names(archive: &Archive) -> Vec<&str> {
    archive.members().map(|member| &*member.name).collect()
}

fn has(file: &File, bytes: &[u8]) -> Outcome<bool> {
    Ok(fs::read(file)?.windows(bytes.len()).any(|window| window == bytes))
}

fn scipys_sparse_matrices_load(_: &Context) -> Outcome {
    for (file, format, columns) in
        [(fixture!("csr_matrix.npz"), "csr", "indices"), (fixture!("coo_array.npz"), "coo", "col")]
    {
        let arrays = file.load()?;
        ensure!(!arrays.contains_key("format"));
        check_equal(&arrays["data"].cast::<f32>()?, &[3], &[1.5, -2.0, 3.0])?;
        check_equal(&arrays[columns].typed::<i32>()?, &[3], &[1, 0, 2])?;
        check_equal(&arrays["shape"].cast::<u32>()?, &[2], &[2, 3])?;
        assert_eq!(Archive::open(&file)?.string("format")?, format);
    }
    Ok(())
}

fn every_member_is_listed_and_the_numeric_ones_load(_: &Context) -> Outcome {
    let file = fixture!("mixed.npz");
    let archive = Archive::open(&file)?;
    let listed: Vec<_> = archive.members().map(ToString::to_string).collect();
    let expected = [
        "u: f32 [3]",
        "title: it holds strings, of dtype '<U7'",
        "labels: it holds strings, of dtype '>U3'",
        "when: it holds dates, of dtype '<M8[D]'",
        "table: it holds records, of a structured dtype",
        "wide_table: it holds records, of a structured dtype",
        "nothing: it holds pickled Python objects, of dtype '|O'",
        "precise: it holds elements of a type that fusor lacks, of dtype '<f16'",
        "deep: it has 33 axes, and the limit is 32",
        "fortran: i32 [2, 3, 4]",
        "docs/: it is a folder",
        "fortran~1: it is not a .npy file",
    ];
    assert_eq!(listed, expected);
    assert_eq!(archive.member("labels").and_then(|member| member.shape.clone()), Some(vec![2, 3]));

    let arrays = file.load()?;
    ensure!(arrays.keys().eq(["fortran", "u"]) && fixture!("objects.npz").load()?.keys().eq(["fine"]));
    check_equal(&arrays["fortran"].typed::<i32>()?, &[2, 3, 4], &Vec::from_iter(0..24))?;
    check_error(archive.load_dyn("when"), &["mixed.npz", "\"when\"", "dates"])?;
    check_error(archive.load_dyn("absent"), &["mixed.npz", "\"absent\""])?;
    check_error(archive.load::<i32>("u"), &["mixed.npz", "\"u\"", "f32", "load_dyn"])?;
    check_error(Archive::open(fixture!("scalar.npy")), &["scalar.npy", "load_npy_dyn"])?;
    Ok(())
}

fn strings_are_read(_: &Context) -> Outcome {
    let file = fixture!("mixed.npz");
    let archive = Archive::open(&file)?;
    assert_eq!(archive.string("title")?, "größe 😀");
    assert_eq!(archive.strings("labels")?, ["a", "bb", "", "ccc", "d", "e"]);
    assert_eq!(archive.string("fortran~1")?, "a text with an array's name");
    check_error(archive.string("labels"), &["mixed.npz", "\"labels\"", "6 strings"])?;
    check_error(archive.strings("u"), &["mixed.npz", "no strings in u: f32"])?;

    // The shape of the matrix's format grows into the padding of its header.
    let mut bytes = fs::read(fixture!("coo_array.npz"))?;
    let (old, new) = (b"S3', 'fortran_order': False, 'shape': (), }         ", b"(99999999,), }");
    let at = bytes.windows(old.len()).position(|window| window == old).expect("the fixture has it");
    bytes[at + old.len() - new.len()..][..new.len()].copy_from_slice(new);
    let long = File::with("long.npz", &bytes)?;
    check_error(Archive::open(&long)?.strings("format"), &["\"format\"", "limit is 16777216"])?;
    // Its checksum shows that it is damaged, so it is not passed over.
    long.is_refused(&["\"format\"", "checksum"])
}

fn one_member_loads_alone(cx: &Context) -> Outcome {
    let (small, large) = (Array::<i32>::arange(0, 3, 1)?, Array::<i32>::ones([1 << 18])?);
    for format in [ArchiveFormat::Npz, ArchiveFormat::Safetensors] {
        let (file, mut archive) = (File::with("both", b"")?, Archive::new(format));
        archive.insert("large", &large)?;
        archive.insert("small", &small)?;
        archive.save(&file)?;
        let (loaded, counts) = cx.count(|| {
            let archive = Archive::open(&file)?;
            archive.save(&file)?;
            Ok(archive.load::<i32>("small")?)
        })?;
        ensure!(counts.peak < 4096 && counts.downloaded == 0, "{counts:?}");
        check_same(&loaded, &small)?;
    }
    Ok(())
}

/// Doubles the array `u` of the archive in `file`, in place.
fn double(file: &File) -> Outcome<Archive> {
    let mut archive = Archive::open(file)?;
    archive.insert("u", &(archive.load::<f32>("u")? * 2.0))?;
    archive.save(file)?;
    Ok(archive)
}

fn an_npz_keeps_all_that_was_not_changed(_: &Context) -> Outcome {
    let file = fixture!("mixed.npz");
    let (original, mut changed, saved) = (Archive::open(&file)?, double(&file)?, Archive::open(&file)?);
    ensure!(saved.members().eq(original.members()) && has(&file, b"a comment")?);
    assert_eq!(saved.format(), ArchiveFormat::NpzCompressed);
    check_equal(&saved.load::<f32>("u")?, &[3], &[3.0, -4.0, 600.0])?;
    assert_eq!(saved.strings("labels")?, original.strings("labels")?);

    // It still reads the file that its own save has replaced.
    ensure!(changed.remove("when").is_some() && changed.remove("when").is_none());
    changed.insert("added", &changed.load_dyn("fortran")?)?;
    changed.save(&file)?;
    let saved = Archive::open(&file)?;
    ensure!(saved.members().eq(changed.members()) && saved.member("when").is_none());
    check_equal(&saved.load::<i32>("added")?, &[2, 3, 4], &Vec::from_iter(0..24))
}

fn python_finds_the_other_members_unchanged(_: &Context) -> Outcome {
    let file = File::with("new.npz", &fs::read(fixture!("mixed.npz"))?)?;
    fs::copy(&file, file.folder.path().join("old.npz"))?;
    double(&file)?;
    run_python("kept", file.folder.path())
}

fn saving_a_map_never_drops_a_member(_: &Context) -> Outcome {
    for (file, lost) in [
        (fixture!("csr_matrix.npz"), &["\"format\"", "strings"][..]),
        (fixture!("mixed.npz"), &["\"title\"", "\"when\"", "\"table\"", "\"nothing\"", "\"deep\""]),
        (fixture!("with_extras.npz"), &["notes.txt"]),
        (fixture!("appended.npz"), &["\"u~1\"", "same name"]),
    ] {
        let (before, arrays) = (fs::read(&file)?, file.load()?);
        for result in [
            io::save_npz(&file, &arrays),
            io::save_npz_compressed(&file, &arrays),
            io::save_safetensors(&file, &arrays),
        ] {
            check_error(result, &[lost, &[".npz", "Archive", "delete"]].concat())?;
        }
        ensure!(fs::read(&file)? == before && file.folder.path().read_dir()?.count() == 1);
    }
    let checkpoint = fixture!("every_dtype.safetensors");
    check_error(io::save_npz(&checkpoint, &checkpoint.load()?), &["__metadata__"])?;

    // What could not have been loaded is replaced.
    let cut = File::with("cut.npz", &fs::read(fixture!("mixed.npz"))?[..500])?;
    io::save_npz(&cut, [("a", &Array::scalar(1_i32)?)])?;
    check_equal(&cut.load()?["a"].typed::<i32>()?, &[], &[1])
}

fn saving_a_map_keeps_the_order_and_comment(_: &Context) -> Outcome {
    let file = fixture!("ordered.npz");
    let mut arrays = file.load()?;
    arrays.insert("b".into(), arrays["a"].clone());
    arrays.remove("y");
    io::save_npz(&file, &arrays)?;
    assert_eq!(names(&Archive::open(&file)?), ["z", "a", "b"]);
    ensure!(has(&file, b"a comment")?);
    Ok(())
}

fn members_that_share_a_name_are_kept(_: &Context) -> Outcome {
    let file = fixture!("appended.npz");
    let arrays = file.load()?;
    ensure!(arrays.keys().eq(["u"]));
    check_equal(&arrays["u"].typed::<i32>()?, &[1], &[3])?;
    let archive = Archive::open(&file)?;
    archive.save(&file)?;
    let saved = file.load()?;
    for (name, value) in [("u", 3), ("u~1", 1), ("u~2", 2)] {
        check_equal(&archive.load::<i32>(name)?, &[1], &[value])?;
        check_equal(&saved[name].typed::<i32>()?, &[1], &[value])?;
    }
    Ok(())
}

fn a_checkpoint_keeps_its_metadata(_: &Context) -> Outcome {
    let (file, copy) = (fixture!("every_dtype.safetensors"), File::with("copy.safetensors", b"")?);
    let original = Archive::open(&file)?;
    assert_eq!(original.metadata()["format"], "np");
    original.save(&copy)?;
    double(&file)?;
    io::save_safetensors(&file, &file.load()?)?;
    for file in [&file, &copy] {
        let saved = Archive::open(file)?;
        ensure!(saved.metadata() == original.metadata() && has(file, br#""__metadata__":{"format":"np"}"#)?);
        ensure!(original.members().all(|member| saved.member(&member.name) == Some(member)));
        check_equal(&saved.load::<u16>("u2")?, &[2, 3, 4], &Vec::from_iter(0..24))?;
    }
    check_equal(&file.load()?["u"].typed::<f32>()?, &[3], &[3.0, -4.0, 600.0])
}

fn tensors_of_other_types_are_kept(_: &Context) -> Outcome {
    let header = r#"{
        "packed": {"dtype": "F4", "shape": [6], "data_offsets": [0, 3]},
        "newer": {"dtype": "F128", "shape": [1], "data_offsets": [3, 19], "extra": 7},
        "u": {"dtype": "F32", "shape": [], "data_offsets": [19, 23]}}"#;
    let file = File::safetensors(header, &[&b"abc0123456789ABCDEF"[..], &1.5_f32.to_le_bytes()].concat())?;
    let arrays = file.load()?;
    ensure!(arrays.keys().eq(["u"]));
    check_error(io::save_safetensors(&file, &arrays), &["\"packed\"", "F4", "\"newer\"", "F128", "Archive"])?;
    double(&file)?;
    ensure!(fs::read(&file)?.ends_with(&[&b"0123456789ABCDEF"[..], &3_f32.to_le_bytes(), b"abc"].concat()));
    ensure!(has(&file, br#""extra":7"#)?);
    assert_eq!(names(&Archive::open(&file)?), ["newer", "u", "packed"]);
    Ok(())
}

fn eight_bit_floats_widen_exactly_and_save_as_they_were(_: &Context) -> Outcome {
    let (file, copy) = (fixture!("float8.safetensors"), File::with("copy.safetensors", b"")?);
    let (arrays, codes) = (file.load()?, Vec::from_iter(0..=u8::MAX));
    let bits = |array: &DynArray| -> Result<Vec<_>> {
        let values = array.to_device(&Device::cpu())?.cast::<f32>()?.to_vec()?;
        Ok(values.into_iter().map(|value| (!value.is_nan()).then(|| value.to_bits())).collect())
    };
    for (name, saved_as, dtype) in [
        ("e4m3fn", "F8_E4M3", DType::F16),
        ("e5m2", "F8_E5M2", DType::F16),
        ("e4m3fnuz", "F8_E4M3FNUZ", DType::F16),
        ("e5m2fnuz", "F8_E5M2FNUZ", DType::F16),
        ("e8m0fnu", "F8_E8M0", DType::BF16),
    ] {
        assert_eq!(arrays[name].dtype(), dtype);
        assert_eq!(bits(&arrays[name])?, bits(&arrays[&format!("{name} as f32")])?, "{name}");
        io::save_safetensors(&copy, [(name, &arrays[name])])?;
        ensure!(
            has(&copy, format!("{saved_as:?}").as_bytes())? && fs::read(&copy)?.ends_with(&codes),
            "{name}"
        );
    }
    io::save_safetensors(&copy, [("wide", &arrays["e5m2"].typed::<f16>()?)])?;
    ensure!(has(&copy, b"\"F16\"")?);
    Ok(())
}

fn a_file_written_over_is_not_read_by_its_old_listing(_: &Context) -> Outcome {
    let (file, other) = (fixture!("every_dtype.safetensors"), fs::read(fixture!("float8.safetensors"))?);
    let archive = Archive::open(&file)?;
    fs::write(&file, &other)?;
    check_error(archive.load_dyn("u"), &["every_dtype.safetensors", "changed"])?;
    check_error(archive.save(&file), &["changed"])?;
    ensure!(fs::read(&file)? == other);
    Ok(())
}

fn a_new_archive_saves_in_each_format(_: &Context) -> Outcome {
    let (file, a) = (File::with("any", b"")?, Array::<i32>::arange(0, 3, 1)?);
    for format in [ArchiveFormat::Npz, ArchiveFormat::NpzCompressed, ArchiveFormat::Safetensors] {
        let mut archive = Archive::new(format);
        archive.save(&file)?;
        assert_eq!(Archive::open(&file)?.members().len(), 0);
        archive.insert("a", &a)?;
        check_error(archive.load_dyn("b"), &["load_dyn", "\"b\""])?;
        archive.save(&file)?;
        let saved = Archive::open(&file)?;
        assert_eq!(saved.format(), format);
        check_same(&saved.load("a")?, &a)?;

        archive.metadata_mut().insert("format".into(), "pt".into());
        if format == ArchiveFormat::Safetensors {
            archive.save(&file)?;
            assert_eq!(Archive::open(&file)?.metadata(), archive.metadata());
        } else {
            check_error(archive.save(&file), &["__metadata__"])?;
        }
    }
    Ok(())
}
