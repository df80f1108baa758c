//! Elements as files store them, and their conversion to a dtype.

use axloom_core::{DType, Encoding};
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
            (Some('O'), _) => Err("it is an object array, which holds pickles, not numbers".into()),
            _ => Err(format!(
                "its dtype {descriptor:?} is not bool, an integer, float16, float32, float64, \
                 complex64 or complex128"
            )),
        }
    }

    pub fn descriptor(self) -> String {
        let order = if self.big_endian { '>' } else { '<' };
        format!("{}{}{}", if self.bytes == 1 { '|' } else { order }, self.kind, self.bytes)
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

    /// Fills `to` with the elements in `from`, or names one that doesn't fit `dtype`.
    pub fn convert(self, from: &[u8], dtype: DType, to: &mut [u8]) -> Result<(), String> {
        if dtype == DType::Bool {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = u8::from(*from != 0));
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
                4 => to.copy_from_slice(&(bits as u32).to_ne_bytes()),
                _ => to.copy_from_slice(&bits.to_ne_bytes()),
            }
            imaginary.fill(0);
        }
        Ok(())
    }

    /// The bits of one real number in another type, or its text if it doesn't fit.
    fn convert_part(self, bits: u64, bytes: usize, to: DType) -> Result<u64, String> {
        let spare = 64 - 8 * bytes;
        match (self.kind, bytes, to) {
            ('b', ..) => integer_as(i128::from(bits != 0), to),
            ('i', ..) => integer_as(((bits << spare) as i64 >> spare).into(), to),
            ('u', ..) => integer_as(bits.into(), to),
            ('B', 2, _) => self.convert_part(bits << 16, 4, to),
            (_, 2, _) => self.convert_part(widen_half(bits as u32).into(), 4, to),
            (_, 4, DType::F64) => Ok(f64::from(f32::from_bits(bits as u32)).to_bits()),
            (_, 8, DType::F32) => match f64::from_bits(bits) {
                wide if wide.is_finite() && (wide as f32).is_infinite() => Err(format!("{wide:e}")),
                wide => Ok((wide as f32).to_bits().into()),
            },
            (_, 4, DType::F32) | (_, 8, DType::F64) => Ok(bits),
            _ => Err(format!("the bits {bits:#x}")),
        }
    }
}

/// The bits of an integer in a type that holds it exactly, or else its text.
fn integer_as(value: i128, to: DType) -> Result<u64, String> {
    let (size, sign) = (value.unsigned_abs() as u64, if value < 0 { -1.0 } else { 1.0 });
    let digits = u64::BITS.saturating_sub(size.leading_zeros() + size.trailing_zeros());
    match (to, to.integer_range()) {
        (_, Some((least, most))) if (least..=most).contains(&value) => Ok(value as u64),
        (DType::F32, _) if digits <= f32::MANTISSA_DIGITS => {
            Ok(((sign * size as f64) as f32).to_bits().into())
        }
        (DType::F64, _) if digits <= f64::MANTISSA_DIGITS => Ok((sign * size as f64).to_bits()),
        _ => Err(value.to_string()),
    }
}

/// The bits of an IEEE half-precision number as those of an `f32`.
fn widen_half(half: u32) -> u32 {
    let (sign, exponent, fraction) = (half >> 15, half >> 10 & 0x1f, half & 0x3ff);
    let magnitude = match exponent {
        0 => (fraction as f32 / (1 << 24) as f32).to_bits(),
        0x1f => f32::INFINITY.to_bits() | fraction << 13,
        _ => (exponent + 127 - 15) << 23 | fraction << 13,
    };
    sign << 31 | magnitude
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
