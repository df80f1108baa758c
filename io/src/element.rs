//! Elements as files store them, and their conversion to a dtype.

use axloom_core::{DType, Encoding, Precision, Scalar};
use std::fmt;

const NATIVE_IS_BIG: bool = cfg!(target_endian = "big");

/// A dtype of numbers in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    /// NumPy's letter: one of `b`, `i`, `u`, `f` and `c`; or `B` for bfloat16.
    kind: char,
    pub bytes: usize,
    big_endian: bool,
}

impl Stored {
    /// Under the names that safetensors files give them.
    pub const SAFETENSORS: [(&str, Stored); 14] = [
        ("BOOL", Stored::little('b', 1)),
        ("I8", Stored::little('i', 1)),
        ("I16", Stored::little('i', 2)),
        ("I32", Stored::little('i', 4)),
        ("I64", Stored::little('i', 8)),
        ("U8", Stored::little('u', 1)),
        ("U16", Stored::little('u', 2)),
        ("U32", Stored::little('u', 4)),
        ("U64", Stored::little('u', 8)),
        ("BF16", Stored::little('B', 2)),
        ("F16", Stored::little('f', 2)),
        ("F32", Stored::little('f', 4)),
        ("F64", Stored::little('f', 8)),
        ("C64", Stored::little('c', 8)),
    ];

    const fn little(kind: char, bytes: usize) -> Stored {
        Stored { kind, bytes, big_endian: false }
    }

    pub fn native(dtype: DType) -> Stored {
        let kind = match dtype.encoding() {
            Encoding::Truth => 'b',
            Encoding::Signed(_) => 'i',
            Encoding::Unsigned(_) => 'u',
            Encoding::Float(Precision::Brain) => 'B',
            Encoding::Float(_) => 'f',
            Encoding::Complex(_) => 'c',
        };
        Stored { kind, bytes: dtype.bytes(), big_endian: NATIVE_IS_BIG }
    }

    /// From a descriptor such as `<f4`.
    pub fn parse(descriptor: &str) -> Result<Stored, String> {
        let big_endian =
            descriptor.starts_with('>') || (NATIVE_IS_BIG && !descriptor.starts_with('<'));
        let mut code = descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor).chars();
        match (code.next(), code.as_str().parse()) {
            (Some(kind @ 'b'), Ok(bytes @ 1))
            | (Some(kind @ ('i' | 'u')), Ok(bytes @ (1 | 2 | 4 | 8)))
            | (Some(kind @ 'f'), Ok(bytes @ (2 | 4 | 8)))
            | (Some(kind @ 'c'), Ok(bytes @ (8 | 16))) => Ok(Stored { kind, bytes, big_endian }),
            // NumPy has no letter for bfloat16, so `ml_dtypes` saves it as two raw bytes.
            (Some('V'), Ok(bytes @ 2)) => Ok(Stored { kind: 'B', bytes, big_endian }),
            (Some('O'), _) => Err("it is an object array, which holds pickles, not numbers".into()),
            _ => Err(format!(
                "its dtype {descriptor:?} is not bool, an integer, float16, bfloat16, float32, \
                 float64, complex64 or complex128"
            )),
        }
    }

    pub fn descriptor(self) -> String {
        let order = if self.big_endian { '>' } else { '<' };
        let kind = if self.kind == 'B' { 'V' } else { self.kind };
        format!("{}{kind}{}", if self.bytes == 1 { '|' } else { order }, self.bytes)
    }

    /// Whether it is `dtype`, but perhaps for its byte order.
    pub fn is(self, dtype: DType) -> bool {
        Stored { big_endian: NATIVE_IS_BIG, ..self } == Stored::native(dtype)
    }

    /// Whether its bytes need no conversion. A `bool` may be stored as any byte but 0.
    pub fn is_native(self, dtype: DType) -> bool {
        self == Stored::native(dtype) && dtype != DType::Bool
    }

    /// 0 for booleans, and then integers, reals and complex numbers.
    pub fn level(self) -> Option<usize> {
        ["b", "iu", "fB", "c"].iter().position(|kinds| kinds.contains(self.kind))
    }

    /// Each of booleans, integers, reals and complex numbers converts to its own and later kinds.
    pub fn converts_to(self, dtype: DType) -> bool {
        self.level() <= Stored::native(dtype).level()
    }

    pub fn check_converts_to(self, dtype: DType) -> Result<(), String> {
        let remedy = "that could lose information, so convert it with `astype`";
        let refusal = || format!("it holds {self}, where {dtype} is wanted; {remedy}");
        self.converts_to(dtype).then_some(()).ok_or_else(refusal)
    }

    /// Fills `to` with the elements in `from`, or names one that doesn't fit `dtype`.
    pub fn convert(self, from: &[u8], dtype: DType, to: &mut [u8]) -> Result<(), String> {
        if dtype == DType::Bool {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = u8::from(*from != 0));
            return Ok(());
        }
        if self.convert_in_vectors(from, dtype, to) {
            return Ok(());
        }
        let (real, parts) = (dtype.real(), if self.kind == 'c' { 2 } else { 1 });
        let (part, stride) = (self.bytes / parts, dtype.bytes() / parts);
        for (from, to) in from.chunks_exact(part).zip(to.chunks_exact_mut(stride)) {
            let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
            let bits = match self.big_endian {
                true => from.iter().fold(0, append),
                false => from.iter().rev().fold(0, append),
            };
            let bits = self.convert_part(bits, part, real).map_err(|value| {
                format!("it holds the value {value}, which doesn't fit {dtype}")
            })?;
            let (to, imaginary) = to.split_at_mut(real.bytes());
            match to.len() {
                1 => to[0] = bits as u8,
                2 => to.copy_from_slice(&(bits as u16).to_ne_bytes()),
                4 => to.copy_from_slice(&(bits as u32).to_ne_bytes()),
                _ => to.copy_from_slice(&bits.to_ne_bytes()),
            }
            imaginary.fill(0);
        }
        Ok(())
    }

    /// The conversions that NumPy's defaults call for. It is false for any other, and if a value may not fit.
    fn convert_in_vectors(self, from: &[u8], dtype: DType, to: &mut [u8]) -> bool {
        let narrowed = |bytes| {
            let wide = f64::from_ne_bytes(bytes);
            (wide as f32, (wide as f32).is_finite() | !wide.is_finite())
        };
        let real = |(value, fits): (f32, bool)| (value.to_ne_bytes(), fits);
        let complex = |(value, fits): (f32, bool)| (u64::from(value.to_bits()).to_le_bytes(), fits);
        match (self.kind, self.bytes, dtype) {
            _ if self.big_endian || NATIVE_IS_BIG => false,
            ('f', 8, DType::F32) | ('c', 16, DType::Cf32) => {
                each(from, to, |it| real(narrowed(it)))
            }
            ('f', 8, DType::Cf32) => each(from, to, |it| complex(narrowed(it))),
            ('f', 4, DType::Cf32) => each(from, to, |it| complex((f32::from_ne_bytes(it), true))),
            ('f', 4, DType::F64) | ('c', 8, DType::Cf64) => {
                each(from, to, |it| (f64::from(f32::from_ne_bytes(it)).to_ne_bytes(), true))
            }
            ('i', 8, DType::I32) => each(from, to, |bytes| {
                let wide = i64::from_ne_bytes(bytes);
                ((wide as i32).to_ne_bytes(), i64::from(wide as i32) == wide)
            }),
            _ => false,
        }
    }

    /// The bits of one real number in another type, or its text if it doesn't fit.
    fn convert_part(self, bits: u64, bytes: usize, to: DType) -> Result<u64, String> {
        let spare = 64 - 8 * bytes;
        let from = match (self.kind, bytes) {
            ('b', _) => return integer_as(i128::from(bits != 0), to),
            ('i', _) => return integer_as(((bits << spare) as i64 >> spare).into(), to),
            ('u', _) => return integer_as(bits.into(), to),
            ('B', _) => Precision::Brain,
            (_, 2) => Precision::Half,
            (_, 4) => Precision::Single,
            _ => Precision::Double,
        };
        let (value, to) =
            (from.decode(bits), to.precision().ok_or_else(|| format!("the bits {bits:#x}"))?);
        let bits = to.encode(value);
        if value.is_finite() && to.decode(bits).is_infinite() {
            Err(format!("{value:e}"))
        } else {
            Ok(bits)
        }
    }
}

/// Converts every number, with no branch, and says whether all fit.
fn each<const FROM: usize, const TO: usize>(
    from: &[u8],
    to: &mut [u8],
    convert: impl Fn([u8; FROM]) -> ([u8; TO], bool),
) -> bool {
    from.as_chunks().0.iter().zip(to.as_chunks_mut().0).fold(true, |all_fit, (from, to)| {
        let (converted, fits) = convert(*from);
        *to = converted;
        all_fit & fits
    })
}

/// The bits of an integer in a type that holds it exactly, or else its text.
fn integer_as(value: i128, to: DType) -> Result<u64, String> {
    let exact = match to.precision() {
        Some(precision) => Some(precision.round_integer(value))
            .filter(|&near| near as i128 == value)
            .map(|it| precision.encode(it)),
        None => (Scalar::int(to, value).as_int() == Some(value)).then_some(value as u64),
    };
    exact.ok_or_else(|| value.to_string())
}

/// As NumPy names it.
impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = match self.kind {
            'b' => return f.write_str("bool"),
            'i' => "int",
            'u' => "uint",
            'f' => "float",
            'B' => "bfloat",
            _ => "complex",
        };
        write!(f, "{family}{}", 8 * self.bytes)
    }
}
