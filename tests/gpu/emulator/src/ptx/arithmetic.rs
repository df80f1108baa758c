//! The instructions that compute one register from others.

use super::Type;
use std::cmp::Ordering::{self, Equal, Greater, Less};

pub type Function = Box<dyn Fn([u64; 4]) -> u64 + Send>;

pub fn to_float(ty: Type, bits: u64) -> f64 {
    match ty.bits() {
        16 => half::f16::from_bits(bits as u16).into(),
        32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// An `f64` has bits enough that rounding twice changes no sum, product, quotient or root.
pub fn from_float(ty: Type, value: f64) -> u64 {
    match ty.bits() {
        // An `f32` has bits enough for the same to hold of these.
        16 => half::f16::from_f32(value as f32).to_bits().into(),
        32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

pub fn to_integer(ty: Type, bits: u64) -> i128 {
    match ty {
        Type::Signed(_) => (ty.extend(bits) as i64).into(),
        _ => ty.extend(bits).into(),
    }
}

/// `name` is the opcode, less its types.
pub fn function(name: &[&str], types: &[Type]) -> Option<Function> {
    let ty = *types.first()?;
    Some(match (name, ty) {
        (["mov"] | ["cvta", "to", "global"] | ["cvta", "global"], _) => {
            Box::new(move |[a, ..]| ty.extend(a))
        }
        (["selp"], _) => Box::new(move |[a, b, picks, _]| if picks & 1 != 0 { a } else { b }),
        (["setp", relation], _) => compare(relation, ty)?,
        (["cvt", rounding @ ..], _) => convert(rounding, ty, *types.get(1)?)?,
        (_, Type::Float(_)) => float(name, ty)?,
        _ => integer(name, ty)?,
    })
}

fn compare(relation: &str, ty: Type) -> Option<Function> {
    let unordered = relation.len() == 3 && relation != "num";
    let accepted: &[Ordering] = match relation.trim_end_matches('u') {
        "eq" => &[Equal],
        "ne" => &[Less, Greater],
        "lt" => &[Less],
        "le" => &[Less, Equal],
        "gt" => &[Greater],
        "ge" => &[Greater, Equal],
        "num" => &[Less, Equal, Greater],
        "nan" => &[],
        _ => return None,
    };
    Some(Box::new(move |[a, b, ..]| {
        let order = match ty {
            Type::Float(_) => to_float(ty, a).partial_cmp(&to_float(ty, b)),
            _ => Some(to_integer(ty, a).cmp(&to_integer(ty, b))),
        };
        order.map_or(unordered, |order| accepted.contains(&order)).into()
    }))
}

fn convert(rounding: &[&str], to: Type, from: Type) -> Option<Function> {
    let round: fn(f64) -> f64 = match rounding {
        [] | ["rn"] => |x| x,
        ["rzi"] => f64::trunc,
        ["rmi"] => f64::floor,
        ["rpi"] => f64::ceil,
        ["rni"] => f64::round_ties_even,
        _ => return None,
    };
    Some(Box::new(move |[a, ..]| match (from, to) {
        (Type::Float(_), Type::Float(_)) => from_float(to, round(to_float(from, a))),
        (Type::Float(_), _) => {
            let least = if let Type::Signed(bits) = to { -1 << (bits - 1) } else { 0 };
            (round(to_float(from, a)) as i128).clamp(least, least + (1 << to.bits()) - 1) as u64
        }
        (_, Type::Float(32)) => (to_integer(from, a) as f32).to_bits().into(),
        (_, Type::Float(_)) => from_float(to, to_integer(from, a) as f64),
        _ => to.extend(from.extend(a)),
    }))
}

/// Without `rn`, the driver could fuse a product with a sum, so those forms are refused.
fn float(name: &[&str], ty: Type) -> Option<Function> {
    let apply: fn(f64, f64, f64) -> f64 = match name {
        ["add", "rn"] => |a, b, _| a + b,
        ["sub", "rn"] => |a, b, _| a - b,
        ["mul", "rn"] => |a, b, _| a * b,
        ["div", "rn"] => |a, b, _| a / b,
        ["fma", "rn"] if ty.bits() == 32 => |a, b, c| (a as f32).mul_add(b as f32, c as f32).into(),
        ["fma", "rn"] => f64::mul_add,
        ["rcp", "rn"] => |a, _, _| a.recip(),
        ["sqrt", "rn"] => |a, _, _| a.sqrt(),
        ["abs"] => |a, _, _| a.abs(),
        ["neg"] => |a, _, _| -a,
        ["copysign"] => |sign, magnitude, _| magnitude.copysign(sign),
        ["max"] => |a, b, _| if a == b && a.is_sign_positive() { a } else { b.max(a) },
        ["min"] => |a, b, _| if a == b && a.is_sign_negative() { a } else { b.min(a) },
        _ => return None,
    };
    Some(Box::new(move |[a, b, c, _]| {
        from_float(ty, apply(to_float(ty, a), to_float(ty, b), to_float(ty, c)))
    }))
}

fn integer(name: &[&str], ty: Type) -> Option<Function> {
    let bits = ty.bits();
    macro_rules! exact {
        ($result:expr, |$a:ident, $b:pat_param, $raw:pat_param| $body:expr) => {
            Box::new(move |raw: [u64; 4]| {
                let ($a, $b, $raw) = (to_integer(ty, raw[0]), to_integer(ty, raw[1]), raw);
                Type::Unsigned($result).extend($body as u64)
            })
        };
    }
    Some(match name {
        ["add"] => exact!(bits, |a, b, _| a + b),
        ["sub"] => exact!(bits, |a, b, _| a - b),
        ["neg"] => exact!(bits, |a, _, _| -a),
        ["abs"] => exact!(bits, |a, _, _| a.unsigned_abs()),
        ["min"] => exact!(bits, |a, b, _| a.min(b)),
        ["max"] => exact!(bits, |a, b, _| a.max(b)),
        ["and"] => exact!(bits, |a, b, _| a & b),
        ["or"] => exact!(bits, |a, b, _| a | b),
        ["xor"] => exact!(bits, |a, b, _| a ^ b),
        ["not"] => exact!(bits, |a, _, _| !a),
        ["div"] => exact!(bits, |a, b, _| a.checked_div(b).unwrap_or(-1)),
        ["rem"] => exact!(bits, |a, b, _| a.checked_rem(b).unwrap_or(-1)),
        ["mul", "lo"] => exact!(bits, |a, b, _| a.wrapping_mul(b)),
        ["mul", "hi"] => exact!(bits, |a, b, _| a.wrapping_mul(b) >> bits),
        ["mul", "wide"] => exact!(2 * bits, |a, b, _| a * b),
        ["mad", "lo"] => exact!(bits, |a, b, raw| a.wrapping_mul(b).wrapping_add(raw[2].into())),
        ["mad", "wide"] => exact!(2 * bits, |a, b, raw| a * b + i128::from(raw[2])),
        ["shl"] => exact!(bits, |a, _, raw| a << (raw[1] as u32).min(bits)),
        ["shr"] => exact!(bits, |a, _, raw| a >> (raw[1] as u32).min(bits)),
        ["clz"] => exact!(32, |a, _, _| a.leading_zeros() + bits - 128),
        ["popc"] => exact!(32, |a, _, _| a.count_ones()),
        ["shf", "l", "wrap"] => exact!(32, |a, b, raw| (b << 32 | a) << (raw[2] & 31) >> 32),
        ["shf", "r", "wrap"] => exact!(32, |a, b, raw| (b << 32 | a) >> (raw[2] & 31)),
        ["bfe"] => exact!(bits, |a, _, raw| {
            let (field, len) = ((a >> (raw[1] & 255).min(64)) as u64, raw[2] as u32);
            if let Type::Signed(_) = ty { Type::Signed(len) } else { Type::Unsigned(len) }
                .extend(field)
        }),
        ["bfi"] => exact!(bits, |a, b, raw| {
            let mask = ((1 << raw[3]) - 1) << raw[2];
            b & !mask | a << raw[2] & mask
        }),
        ["prmt"] => exact!(32, |a, b, raw| {
            let byte = |at: u64| {
                let pick = raw[2] >> (4 * at) & 15;
                let byte = ((b << 32 | a) >> (8 * (pick & 7))) as i8;
                u64::from(if pick < 8 { byte } else { byte >> 7 } as u8) << (8 * at)
            };
            (0..4).map(byte).sum::<u64>()
        }),
        _ => return None,
    })
}
