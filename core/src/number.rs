//! Numbers as people type them, in flags and in environment variables.

use crate::{DType, Precision, Scalar};

/// A number's text, which is known to be well formed. It is rounded only once its dtype is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number {
    /// In decimal, as Rust's floats read it.
    real: String,
    imaginary: Option<String>,
}

impl Number {
    /// Takes forms such as `-1.5e3`, `1_000`, `0x2A`, `inf` and `(1+2j)`, in either case.
    pub fn parse(text: &str) -> Option<Number> {
        let text = text.trim().to_lowercase().replace('−', "-");
        let text = text.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(&text);
        if let Some(real) = decimal(text) {
            return Some(Number { real, imaginary: None });
        }
        // Of the signs, only the one between the two terms leaves a number on each side.
        let splits = text.match_indices(['+', '-']).map(|(at, _)| text.split_at(at));
        splits.chain([("0", text)]).find_map(|(first, second)| {
            [(first, second), (second, first)].into_iter().find_map(|(real, imaginary)| {
                let factor = imaginary.trim().strip_suffix(['i', 'j'])?.trim();
                let unit = if matches!(factor, "" | "+" | "-") { "1" } else { "" };
                let imaginary = Some(decimal(&format!("{factor}{unit}"))?);
                Some(Number { real: decimal(real)?, imaginary })
            })
        })
    }

    /// A number of bytes, such as `4e9`, `4GB` or `512MiB`. As in Slurm, `4G` is `4GiB`.
    pub fn bytes(text: &str) -> Option<u64> {
        let text = text.trim().to_lowercase();
        let plain = || Number::parse(text.strip_suffix('b')?)?.whole();
        let scaled = || {
            let (number, unit) = text.split_at(text.rfind(['k', 'm', 'g', 't', 'p'])?);
            let base = if matches!(&unit[1..], "" | "i" | "ib") { 1024f64 } else { 1000.0 };
            let power = "kmgtp".find(&unit[..1]).filter(|_| base == 1024.0 || &unit[1..] == "b")?;
            let bytes = Number::parse(number)?.real()? * base.powi(power as i32 + 1);
            Number::parse(&bytes.round().to_string())?.whole()
        };
        Number::parse(&text).map_or_else(|| plain().or_else(scaled), |number| number.whole())
    }

    /// Its exact value, if that is a whole number which `T` holds.
    pub fn whole<T: TryFrom<i128>>(&self) -> Option<T> {
        let (mantissa, exponent) = self.real.split_once('e').unwrap_or((&self.real, "0"));
        let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{before}{after}");
        let significant = digits.trim_end_matches('0');
        let value = if matches!(significant, "" | "+" | "-") {
            0
        } else {
            let zeros = (digits.len() - significant.len()) as i64 - after.len() as i64;
            let power = u32::try_from(exponent.parse::<i64>().ok()?.checked_add(zeros)?).ok()?;
            significant.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(power)?)?
        };
        value.try_into().ok().filter(|_| self.imaginary.is_none())
    }

    /// The nearest `f64`, unless it is complex or overflows.
    pub fn real(&self) -> Option<f64> {
        self.to(DType::F64).map(|value| value.parts().0)
    }

    /// Its value in a dtype, if that holds it. A float rounds it, but not to an infinity.
    pub fn to(&self, dtype: DType) -> Option<Scalar> {
        if let Some((least, most)) = dtype.integer_range() {
            let value = self.whole().filter(|value| (least..=most).contains(value))?;
            return Some(Scalar::int(dtype, value));
        }
        let round = |text: &str| {
            let value = match dtype.precision()? {
                Precision::Single => text.parse::<f32>().map(f64::from),
                Precision::Double => text.parse(),
                narrow @ (Precision::Half | Precision::Brain) => {
                    text.parse().map(|it| narrow.round(it))
                }
            };
            value.ok().filter(|value| !value.is_infinite() || text.contains("inf"))
        };
        let imaginary = self
            .imaginary
            .as_deref()
            .map_or(Some(0.0), |text| round(text).filter(|_| dtype.is_complex()));
        Some(Scalar::complex(dtype, round(&self.real)?, imaginary?))
    }
}

/// A real number in lower case, without its underscores and in base 10.
fn decimal(text: &str) -> Option<String> {
    let text = text.trim();
    let (sign, size) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let size =
        Some(size.trim()).filter(|size| !size.starts_with(['+', '-', '_']))?.replace('_', "");
    let mut bases = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter();
    let size = match bases.find_map(|(prefix, base)| Some((size.strip_prefix(prefix)?, base))) {
        Some((digits, _)) if digits.starts_with('+') => return None,
        Some((digits, base)) => u128::from_str_radix(digits, base).ok()?.to_string(),
        None => size,
    };
    size.parse::<f64>().is_ok().then(|| format!("{sign}{size}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_is_exact_in_any_spelling() {
        let whole = |text| Number::parse(text).and_then(|number| number.whole::<i128>());
        for text in
            ["1000", "1e3", "1_000", "0x3E8", " +1.0E+03 ", "10000e-1", "0b11_1110_1000", "(1000.)"]
        {
            assert_eq!(whole(text), Some(1000), "{text}");
        }
        assert_eq!(whole("9.007199254740993e15"), Some((1 << 53) + 1));
        assert_eq!([whole("−0x10"), whole("-0.0"), whole("0x1e")], [-16, 0, 30].map(Some));
        for text in [
            "1.5", "1e-1", "1e40", "inf", "nan", "1j", "", "-", "1 000", "1,000", "--1", "0x", "_1",
        ] {
            assert_eq!(whole(text), None, "{text}");
        }
    }

    #[test]
    fn a_number_is_rounded_once_into_its_dtype() {
        let to = |text, dtype| Number::parse(text)?.to(dtype).map(Scalar::parts);
        for text in ["(1+2j)", "1 + 2i", "2J+1", "1e0+20e-1j"] {
            assert_eq!(to(text, DType::Cf32), Some((1.0, 2.0)), "{text}");
        }
        assert_eq!(to("-j", DType::Cf64), Some((0.0, -1.0)));
        // Through `f64` this would be a tie, and round down.
        assert_eq!(to("16777217.000000001", DType::F32), Some((16777218.0, 0.0)));
        assert_eq!(to("-Inf", DType::F32), Some((f64::NEG_INFINITY, 0.0)));
        for (text, dtype) in
            [("1e39", DType::F32), ("1+2j", DType::F64), ("-1", DType::U32), ("2", DType::Bool)]
        {
            assert_eq!(to(text, dtype), None, "{text}");
        }
    }

    #[test]
    fn bytes_take_units() {
        let spellings = [
            ("4G", 4 << 30),
            ("4 GiB", 4 << 30),
            ("4gb", 4_000_000_000),
            ("0.5k", 512),
            ("0x1B", 27),
            ("8B", 8),
        ];
        spellings
            .iter()
            .for_each(|&(text, bytes)| assert_eq!(Number::bytes(text), Some(bytes), "{text}"));
        ["G", "-1G", "4Gx", "1.5", "1e30"]
            .iter()
            .for_each(|text| assert_eq!(Number::bytes(text), None));
    }
}
