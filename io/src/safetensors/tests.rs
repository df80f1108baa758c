//! Files that the Python package wrote (by `samples/make.py`), whole and damaged.

use super::*;
use crate::tests::{floats, placements};
use std::fs;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/samples/{name}.safetensors"))
}

fn parse(bytes: &[u8]) -> Result<Index, String> {
    Index::read(&mut &bytes[..], bytes.len() as u64)
}

#[test]
fn every_float_loads_in_every_placement() {
    let file = Safetensors::open(&sample("mixed")).unwrap();
    let (mesh, types) = placements([3, 4, 5]);
    let forms = ["f16", "bf16", "f32", "f64"].map(|name| (name, None));
    for (name, shape) in forms.into_iter().chain([("flat", Some(&[3, 4, 5][..]))]) {
        let reader = file.tensor(name, DType::F32, shape).unwrap();
        for ty in &types {
            let array = reader.to_array(&mesh, ty.clone()).unwrap();
            assert_eq!(array.to_host().unwrap().bytes, floats((0..60).map(|i| i as f32)), "{name}");
        }
    }
}

#[test]
fn half_precision_widens_as_numpy_widens_it() {
    let file = Safetensors::open(&sample("mixed")).unwrap();
    for name in ["edges.f16", "edges.bf16"] {
        for dtype in [DType::F32, DType::F64] {
            let read = |name: &str| file.tensor(name, dtype, None).unwrap().to_host().unwrap();
            assert_eq!(read(name), read(&format!("{name}.widened")), "{name} as {dtype}");
        }
    }
}

#[test]
fn arrays_in_any_placement_are_saved_as_the_python_package_saves_them() {
    let folder = tempfile::tempdir().unwrap();
    let (saved, expected) = (folder.path().join("out"), fs::read(sample("native")).unwrap());
    let file = Safetensors::open(&sample("native")).unwrap();
    let (mesh, types) = placements([3, 4, 5]);
    let dtypes = [("a", DType::I64), ("b \"é\"", DType::F32), ("c", DType::Bool)];
    for ty in types {
        let arrays = dtypes.map(|(name, dtype)| {
            let ty = axloom_runtime::ArrayType { dtype, ..ty.clone() };
            (name.to_owned(), file.tensor(name, dtype, None).unwrap().to_array(&mesh, ty).unwrap())
        });
        let mut staging = Staging::default();
        save_safetensors(mesh.ranks(), &mut staging, &saved, &arrays).unwrap();
        staging.commit().unwrap();
        assert_eq!(fs::read(&saved).unwrap(), expected, "{ty:?}");
    }
}

#[test]
fn a_refusal_names_the_tensor_the_file_and_the_cause() {
    let file = Safetensors::open(&sample("mixed")).unwrap();
    let cases = [
        ("f33", DType::F32, None, "such as [\"f16\", \"f32\", \"f64\", \"f8\"]"),
        ("bf16", DType::I32, None, "it holds bfloat16, where i32 is wanted"),
        ("f8", DType::F32, None, "\"F8_E4M3\" is not one that axloom reads"),
        ("flat", DType::F32, Some(&[7, 9][..]), "[60] can't be read as [7, 9]"),
        ("flat", DType::F32, Some(&[1 << 63, 2, 60]), "can't be read as"),
    ];
    for (name, dtype, shape, cause) in cases {
        let message = file.tensor(name, dtype, shape).unwrap_err().message;
        let words = [name, "mixed.safetensors", cause];
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}

#[test]
fn a_header_that_lies_is_refused() {
    let tensor = |name: &str, shape: &str, offsets: &str| {
        format!(r#""{name}":{{"dtype":"F32","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    let with = |second: String| {
        let text = format!("{{{},{second}}}", tensor("a", "[1]", "[0,4]"));
        parse(&[&(text.len() as u64).to_le_bytes(), text.as_bytes(), &[0; 12]].concat())
    };
    assert!(with(tensor("b", "[2]", "[4,12]")).is_ok());
    let cases = [
        ("a", "[2]", "[4,12]", "two tensors are named \"a\""),
        ("b", "[3]", "[0,12]", "at bytes 0..12"),
        ("b", "[1]", "[8,12]", "at bytes 8..12"),
        ("b", "[1]", "[4,0]", "at bytes 4..0"),
        ("b", "[3]", "[4,12]", "promises float32[3]"),
        ("b", "[1]", "[4,8]", "too long"),
        ("b", "[3]", "[4,16]", "truncated"),
        ("b", "[-2]", "[4,12]", "malformed"),
        ("b", "[9223372036854775809,2]", "[4,12]", "over the limit"),
    ];
    for (name, shape, offsets, cause) in cases {
        let message = with(tensor(name, shape, offsets)).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    let good = fs::read(sample("native")).unwrap();
    assert!((0..good.len()).all(|length| parse(&good[..length]).is_err()));
    assert!(parse(&[0xff; 16]).unwrap_err().contains("not a safetensors file"));
}
