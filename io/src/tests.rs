//! Files that NumPy wrote (by `samples/make.py`), whole and damaged.

use super::*;
use axloom_core::{AxisSharding, DType, HostTensor, MeshShape};
use axloom_runtime::{ArrayType, Mesh, Result};
use std::fs;
use std::path::{Path, PathBuf};

/// The ending `.npy` may be left out.
pub(super) fn sample(name: &str) -> PathBuf {
    let ending = if name.contains('.') { "" } else { ".npy" };
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/samples/{name}{ending}"))
}

fn read(name: &str, dtype: DType) -> Result<HostTensor> {
    NpyReader::open(&sample(name), dtype)?.to_host()
}

pub(super) fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_ne_bytes).collect()
}

/// Arrays of a shape on a 2×7 mesh, split in every way; some blocks are empty.
pub(super) fn placements(shape: [u64; 3]) -> (Mesh, Vec<ArrayType>) {
    let mesh = MeshShape::new(vec![("a".into(), 2), ("b".into(), 7)]).unwrap();
    let placed = |choice: usize| {
        let names = ["x", "y", "z"].map(String::from);
        let mut ty = ArrayType::replicated(DType::F32, names.into_iter().zip(shape));
        for (mesh_axis, axis) in [(0, choice / 4), (1, choice % 4)] {
            if let Some(AxisSharding { mesh, .. }) = ty.layout.shardings.get_mut(axis) {
                mesh.push(mesh_axis);
            }
        }
        ty
    };
    (Mesh::threads(mesh).unwrap(), (0..16).map(placed).collect())
}

#[test]
fn every_form_loads_in_every_placement_and_is_saved_as_numpy_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    let (saved, expected) = (folder.path().join("out.npy"), fs::read(sample("version1")).unwrap());
    let (mesh, types) = placements([3, 4, 5]);
    let exact = "version1 version2 version3 fortran big_endian stored.npz:count deflated.npz:count \
                 zip64.npz:count mixed.safetensors:f32";
    let converted = "float16 float64 stored.npz:w.é deflated.npz:w.é zip64.npz:w.é";
    for name in exact.split(' ').chain(converted.split(' ')) {
        let reader = NpyReader::open(&sample(name), DType::F32).unwrap();
        assert_eq!(reader.note().is_some(), converted.contains(name));
        for ty in &types {
            let array = reader.to_array(&mesh, ty.clone()).unwrap();
            assert_eq!(array.to_host().unwrap().bytes, floats((0..60).map(|i| i as f32)), "{name}");
            let mut staging = Staging::default();
            save_array(&mut staging, &saved, &array).unwrap();
            staging.commit().unwrap();
            assert_eq!(fs::read(&saved).unwrap(), expected, "{array:?}");
        }
    }
}

#[test]
fn a_file_larger_than_the_buffer_loads_in_every_placement() {
    let folder = tempfile::tempdir().unwrap();
    let (path, shape) = (folder.path().join("large.npy"), [3, 41, 2500]);
    let bytes = floats((0..shape.iter().product()).map(|i: u64| i as f32));
    let tensor = HostTensor { dtype: DType::F32, shape: shape.to_vec(), bytes };
    let mut staging = Staging::default();
    save_host(&mut staging, &path, &tensor).unwrap();
    staging.commit().unwrap();
    let (reader, (mesh, types)) = (NpyReader::open(&path, DType::F32).unwrap(), placements(shape));
    for ty in types {
        assert!(reader.to_array(&mesh, ty).unwrap().to_host().unwrap() == tensor);
    }
}

#[test]
fn a_member_larger_than_the_buffer_streams_into_any_block() {
    let (shape, expected) = ([3, 41, 2500], floats((0..3 * 41 * 2500).map(|i| (i % 251) as f32)));
    let reader = NpyReader::open(&sample("large.npz"), DType::F32).unwrap();
    let (mesh, types) = placements(shape);
    for ty in types.into_iter().step_by(2) {
        let array = reader.to_array(&mesh, ty).unwrap();
        assert!(array.to_host().unwrap().bytes == expected);
    }
}

#[test]
fn a_member_is_picked_by_the_path_or_by_its_purpose() {
    let open = |path: &str, parameter, field| {
        let file = NpyReader::open_for(Purpose { parameter, field }, &sample(path), DType::F32);
        file.map(|file| file.note().unwrap_or(format!("{:?}", file.shape())))
            .unwrap_or_else(|e| e.message)
    };
    let cases = [
        ("stored.npz", Some("scalar"), None, "[]"),
        ("stored.npz:count", Some("scalar"), None, "[3, 4, 5]"),
        ("stored.npz", Some("w"), Some("é"), "\"w.é\" in"),
        ("stored.npz:w", Some("other"), Some("é"), "\"w.é\" in"),
        ("stored.npz", Some("w"), Some("count"), "[3, 4, 5]"),
        ("large.npz", Some("w"), None, "[3, 41, 2500]"),
        ("large.npz", Some("w"), Some("b"), "it holds the arrays [\"arr_0\"], but no \"b\""),
        ("large.npz:w", None, None, "but no \"w\""),
        ("stored.npz", None, None, "\"w.é\"]; name one as FILE:NAME"),
        ("version1.npy:w", None, None, "it holds one array"),
        ("deflated.npz:objects", None, None, "deflated.npz: it is an object array"),
    ];
    for (path, parameter, field, words) in cases {
        assert!(open(path, parameter, field).contains(words), "{}", open(path, parameter, field));
    }
    assert_eq!(read("zip64.npz:scalar", DType::F32).unwrap().bytes, floats([2.5]));
    assert_eq!(read("zip64.npz:empty", DType::F32).unwrap().shape, [2, 0, 3]);
}

#[test]
fn a_damaged_archive_never_gives_other_values() {
    let folder = tempfile::tempdir().unwrap();
    let expected = read("version1", DType::F32).unwrap();
    for name in ["stored.npz", "deflated.npz", "zip64.npz"] {
        let (good, mut refused) = (fs::read(sample(name)).unwrap(), 0);
        let read = |bytes: &[u8]| {
            fs::write(folder.path().join(name), bytes).unwrap();
            NpyReader::open(&folder.path().join(format!("{name}:count")), DType::F32)?.to_host()
        };
        let cut_short = read(&good[..good.len() - 30]).unwrap_err().message;
        assert!(
            cut_short.contains(&format!("{name}: the zip archive is truncated")),
            "{cut_short}"
        );
        for at in 0..good.len() {
            let mut bad = good.clone();
            bad[at] ^= 4;
            match read(&bad) {
                Ok(tensor) => assert_eq!(tensor, expected, "byte {at} of {name}"),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 200, "{refused}");
    }
}

#[test]
fn scalars_empty_arrays_and_other_dtypes_load() {
    let scalar = read("scalar", DType::F32).unwrap();
    assert_eq!((scalar.shape, scalar.bytes), (vec![], floats([2.5])));
    assert_eq!(read("empty", DType::F32).unwrap().shape, [2, 0, 3]);
    assert_eq!(read("bool", DType::Bool).unwrap().bytes, [1, 0]);
    assert_eq!(read("complex128", DType::Cf32).unwrap().bytes, floats([1.0, 2.0, -0.0, -3.5]));
    assert_eq!(
        read("uint8", DType::I32).unwrap().bytes,
        [0i32, 200].map(i32::to_ne_bytes).concat()
    );
    let negative: Vec<u8> = (0..60i32).flat_map(|i| (-i).to_ne_bytes()).collect();
    assert_eq!(read("int64", DType::I32).unwrap().bytes, negative);
}

#[test]
fn a_refusal_names_the_file_and_the_cause() {
    let cases = [
        ("huge_integer", DType::I32, "1099511627776, which doesn't fit i32"),
        ("int64", DType::U64, "-1, which doesn't fit u64"),
        ("huge_float", DType::F32, "1e300, which doesn't fit f32"),
        ("float64", DType::I64, "it holds float64, where i64 is wanted"),
        ("complex128", DType::F64, "it holds complex128, where f64 is wanted"),
        ("objects", DType::F32, "object array"),
        ("records", DType::F32, "records"),
        ("text", DType::F32, "\"<U1\""),
        ("missing", DType::F32, "No such file"),
    ];
    for (name, dtype, cause) in cases {
        let message = read(name, dtype).unwrap_err().message;
        assert!(message.contains(&format!("{name}.npy")) && message.contains(cause), "{message}");
    }
    let reader = NpyReader::open(&sample("version1"), DType::F32).unwrap();
    assert!(reader.check_rank(&["x"]).unwrap_err().message.contains("has rank 3, and f32[x]"));
}

#[test]
fn a_damaged_header_is_refused_or_read_without_a_panic() {
    let good = fs::read(sample("version1")).unwrap();
    let parse = |bytes: &[u8]| header::Header::read(&mut &bytes[..], bytes.len() as u64);
    for length in 6..good.len() {
        assert!(parse(&good[..length]).unwrap_err().contains("truncated"), "{length}");
    }
    let text = |shape: &str| {
        let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}");
        parse(&[&good[..8], &[text.len() as u8, 0], text.as_bytes(), &[0; 8]].concat())
    };
    assert!(text("(2,)").is_ok());
    assert!(text("(1,)").unwrap_err().contains("too long"));
    assert!(text("(-2,)").unwrap_err().contains("malformed"));
    assert!(text("(4294967296, 4294967296, 0)").unwrap_err().contains("over the limit"));
    for (at, byte) in (0..128).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
        let mut bad = good.clone();
        bad[at] = byte;
        if let Ok(header) = parse(&bad) {
            let data = header.shape.iter().product::<u64>() * header.element.bytes as u64;
            assert_eq!(header.offset + data, good.len() as u64);
        }
    }
}

#[test]
fn abandoned_results_leave_the_folder_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let earlier = folder.path().join("earlier.npy");
    fs::write(&earlier, "earlier").unwrap();
    let (tensor, mut staging) = (read("scalar", DType::F32).unwrap(), Staging::default());
    save_host(&mut staging, &earlier, &tensor).unwrap();
    save_host(&mut staging, &folder.path().join("no/such/folder.npy"), &tensor).unwrap_err();
    drop(staging);
    assert_eq!(fs::read(&earlier).unwrap(), b"earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

fn saved(folder: &Path, dtype: DType, shape: &[u64], bytes: Vec<u8>) -> PathBuf {
    let (path, mut staging) = (folder.join("saved.npy"), Staging::default());
    save_host(&mut staging, &path, &HostTensor { dtype, shape: shape.to_vec(), bytes }).unwrap();
    staging.commit().unwrap();
    path
}

#[test]
fn a_lower_kind_is_read_unless_an_integer_would_change() {
    assert_eq!(read("uint8", DType::F32).unwrap().bytes, floats([0.0, 200.0]));
    assert_eq!(read("bool", DType::Cf32).unwrap().bytes, floats([1.0, 0.0, 0.0, 0.0]));
    assert_eq!(read("scalar", DType::Cf32).unwrap().bytes, floats([2.5, 0.0]));
    let folder = tempfile::tempdir().unwrap();
    let as_float = |value: i64, dtype| {
        let path = saved(folder.path(), DType::I64, &[], value.to_ne_bytes().into());
        NpyReader::open(&path, dtype).unwrap().to_host().map(|tensor| tensor.bytes)
    };
    assert_eq!(as_float(-(1 << 24), DType::F32).unwrap(), floats([-16777216.0]));
    assert_eq!(as_float(i64::MIN, DType::F32).unwrap(), floats([i64::MIN as f32]));
    for (value, dtype) in
        [((1 << 24) + 1, DType::F32), (-(1 << 53) - 1, DType::F64), (i64::MAX, DType::Cf64)]
    {
        let message = as_float(value, dtype).unwrap_err().message;
        assert!(message.contains(&format!("{value}, which doesn't fit {dtype}")), "{message}");
    }
}

#[test]
fn no_placement_costs_more_system_calls_or_bytes() {
    let counters = || {
        let text = fs::read_to_string("/proc/thread-self/io").unwrap();
        let value = |name| text.lines().find_map(|it| it.strip_prefix(name)?.parse::<u64>().ok());
        ["rchar: ", "syscr: ", "syscw: "].map(|name| value(name).unwrap())
    };
    let (folder, shape) = (tempfile::tempdir().unwrap(), [20_000, 7, 4]);
    let bytes = floats((0..shape.iter().product()).map(|i: u64| i as f32));
    let path = saved(folder.path(), DType::F32, &shape, bytes);
    let (original, (mesh, types)) = (fs::read(&path).unwrap(), placements(shape));
    for ty in types {
        let (before, mut staging) = (counters(), Staging::default());
        let array = NpyReader::open(&path, DType::F32).unwrap().to_array(&mesh, ty).unwrap();
        save_array(&mut staging, &path, &array).unwrap();
        let [read, reads, writes] = [0, 1, 2].map(|nth| counters()[nth] - before[nth]);
        assert!(read < original.len() as u64 * 11 / 10 && reads + writes < 1000, "{array:?}");
        staging.commit().unwrap();
        assert!(fs::read(&path).unwrap() == original, "{array:?}");
    }
}

#[test]
fn a_sharded_checkpoint_is_read_through_its_index() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(sample("mixed.safetensors"), folder.path().join("1.SAFETENSORS")).unwrap();
    fs::copy(sample("mixed.safetensors"), folder.path().join("2.safetensors")).unwrap();
    let read = |map: &str, path: &str| {
        let index = format!("\u{feff}{{\"metadata\": {{}}, \"weight_map\": {{{map}}}}}");
        fs::write(folder.path().join("index.json"), index).unwrap();
        NpyReader::open(&folder.path().join(path), DType::F32)?.to_host().map(|it| it.bytes)
    };
    let both = r#""f32": "2.safetensors", "bf16": "1.SAFETENSORS""#;
    for path in ["index.json:f32", "1.SAFETENSORS:f32"] {
        assert_eq!(read(both, path).unwrap(), floats((0..60).map(|i| i as f32)));
    }
    let faults = [
        (r#""f32": "3.safetensors""#, "3.safetensors: No such file"),
        (r#""lost": "2.safetensors""#, "which lacks it"),
        (r#""f32": 3"#, "not the index of a sharded checkpoint"),
    ];
    for (map, cause) in faults {
        assert!(read(map, "index.json").unwrap_err().message.contains(cause), "{cause}");
    }
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("store/u")).unwrap();
    let files: [(&str, &[u8]); 4] = [
        ("a.dat", b"\x89HDF\r\n\x1a\n"),
        ("b.NC", b"\x89HDF\r\n\x1a\n"),
        ("c", b"CDF\x01"),
        ("store/zarr.json", b"{}"),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let zarr = ["store", "store/u", "store:u"].map(|path| (path, "Zarr"));
    for (path, format) in
        [("a.dat:/rho", "HDF5"), ("b.NC", "NetCDF"), ("c", "NetCDF")].iter().chain(&zarr)
    {
        let message = NpyReader::open(&folder.path().join(path), DType::F32).unwrap_err().message;
        assert!(message.contains(format), "{message}");
    }
}
