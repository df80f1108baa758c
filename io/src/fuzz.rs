//! Mutates the sample files. Each mutant is refused with its name, or reads alike whole and in blocks.
//!
//! `AXLOOM_FUZZ_SECONDS=600` runs for that long, and `AXLOOM_FUZZ_SEED` picks other mutants.

use super::NpyReader;
use super::tests::sample;
use axloom_core::{DType, MeshShape, limits};
use axloom_runtime::{ArrayType, Mesh, Result};
use fastrand::Rng;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

const QUICK_MUTANTS: usize = 5000;
/// Each file, or member, with a dtype that reads it.
const SEEDS: [(&str, DType); 18] = [
    ("version1.npy", DType::F32),
    ("version2.npy", DType::F64),
    ("version3.npy", DType::F32),
    ("float16.npy", DType::F32),
    ("float64.npy", DType::F32),
    ("int64.npy", DType::I32),
    ("complex128.npy", DType::Cf32),
    ("bool.npy", DType::Bool),
    ("scalar.npy", DType::F32),
    ("empty.npy", DType::F32),
    ("stored.npz:count", DType::F32),
    ("stored.npz:empty", DType::F32),
    ("deflated.npz:w.é", DType::F32),
    ("zip64.npz:count", DType::F64),
    ("zip64.npz:scalar", DType::F32),
    ("mixed.safetensors:bf16", DType::F32),
    ("native.safetensors:a", DType::I32),
    ("native.safetensors:c", DType::Bool),
];
const WORDS: &str = "0 1 -1 60 1,1, 0,4294967296, 288230376151711744 18446744073709551615 1e9 L ( ) [ ] { } \
                     , : ' \" \\ True False None <c16 >u2 |b1 <f2 |O F16 C64 U64 é \u{0}";
const NUMBERS: [u64; 8] = [0, 1, 0x7fff, 0xffff, 0xffff_ffff, 1 << 40, 1 << 63, u64::MAX];

fn file_of(seed: &str) -> &str {
    seed.split(':').next().unwrap()
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    // Headers come first, and a zip's directory last.
    let near = random.usize(..bytes.len().clamp(1, 400));
    let at =
        [near, bytes.len().saturating_sub(near), random.usize(..=bytes.len())][random.usize(..3)];
    let stretch = |length: usize| at..bytes.len().min(at + length);
    let word = WORDS.split(' ').nth(random.usize(..WORDS.split(' ').count())).unwrap().as_bytes();
    let (old, new) = match random.usize(..10) {
        0 => (stretch(1 << random.usize(..12)), Vec::new()),
        1 => (stretch(0), word.to_vec()),
        2..4 => (stretch(word.len()), word.to_vec()),
        4..6 => {
            let (number, width) = (NUMBERS[random.usize(..NUMBERS.len())], 2 << random.usize(..3));
            (stretch(width), number.to_le_bytes()[..width].to_vec())
        }
        6 => (stretch(1), vec![random.u8(..)]),
        // A number in the text becomes a word, at the cost of the padding that follows.
        _ => {
            let find = |from: usize, wanted: fn(&u8) -> bool| {
                Some(from + bytes[from..].iter().position(wanted)?)
            };
            let Some(digit) = find(at, u8::is_ascii_digit) else { return };
            let padding =
                bytes[digit..].windows(word.len()).position(|it| it.iter().all(|&b| b == b' '));
            if let Some(spaces) = padding.map(|offset| digit + offset) {
                bytes.drain(spaces..spaces + word.len() - 1);
            }
            (digit..digit + 1, word.to_vec())
        }
    };
    bytes.splice(old, new);
}

fn read_both_ways(path: &Path, dtype: DType, mesh: &Mesh, random: &mut Rng) -> Result<()> {
    let reader = NpyReader::open(path, dtype)?;
    let (whole, shape) = (reader.to_host()?, reader.shape());
    if shape.len() > limits::RANK || shape.iter().any(|&size| size > limits::AXIS_SIZE) {
        return Ok(());
    }
    let axes = shape.iter().enumerate().map(|(axis, &size)| (format!("x{axis}"), size));
    let mut ty = ArrayType::replicated(dtype, axes);
    if let Some(sharding) = ty.layout.shardings.get_mut(random.usize(..=shape.len())) {
        sharding.mesh.push(0);
    }
    assert!(reader.to_array(mesh, ty).unwrap().to_host().unwrap() == whole);
    Ok(())
}

#[test]
fn no_mutant_panics_or_reads_two_ways() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    let end = setting("AXLOOM_FUZZ_SECONDS").map(|it| Instant::now() + Duration::from_secs(it));
    let mut random = Rng::with_seed(setting("AXLOOM_FUZZ_SEED").unwrap_or(0));
    let mesh = Mesh::with_threads(MeshShape::new(vec![("a".into(), 3)]).unwrap(), 1).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let originals = SEEDS.map(|(seed, _)| fs::read(sample(file_of(seed))).unwrap());
    let (mut tried, mut read) = (0, 0);
    while end.map_or(tried < QUICK_MUTANTS, |end| Instant::now() < end) {
        let chosen = random.usize(..SEEDS.len());
        let ((seed, dtype), mut bytes) = (SEEDS[chosen], originals[chosen].clone());
        let file = file_of(seed);
        (0..random.usize(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        fs::write(folder.path().join(file), &bytes).unwrap();
        let attempt = || read_both_ways(&folder.path().join(seed), dtype, &mesh, &mut random);
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)) {
            Ok(Ok(())) => read += 1,
            Ok(Err(refusal)) => assert!(refusal.message.contains(file), "{refusal}"),
            Err(_) => panic!("a panic, for mutant {tried} of {seed}: {}", bytes.escape_ascii()),
        }
        fs::remove_file(folder.path().join(file)).unwrap();
        tried += 1;
    }
    println!("{tried} mutants, of which {read} were read");
    assert!(read * 10 > tried && read * 10 < tried * 9, "{read} of {tried} mutants were read");
}
