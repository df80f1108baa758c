//! Integer operations that are more than one instruction. None of them can trap.

use super::never_negative;
use crate::ir::{Elem, Value};
use crate::math::by_squaring;

/// Whether it is a constant that no dividend traps on. LLVM divides by those with a multiplication.
fn is_harmless(divisor: Value<'_>) -> bool {
    divisor.as_int().is_some_and(|known| known != 0 && known != -1)
}

pub fn div<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    if is_harmless(y) {
        return x / y;
    }
    let negates = if x.elem().is_signed() { y.eq(-1) } else { x.builder.bool(false) };
    let divisor = y.unless(y.eq(0) | negates, 1);
    let quotient = match x.elem().bits() {
        // CPUs divide vectors of floats only, and a wider float has bits enough to truncate rightly.
        ..32 => (x.to(Elem::F32) / divisor.to(Elem::F32)).to(x.elem()),
        32 => (x.to(Elem::F64) / divisor.to(Elem::F64)).to(x.elem()),
        _ => x / divisor,
    };
    quotient.unless(negates, -x).unless(y.eq(0), 0)
}

pub fn rem<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    if is_harmless(y) { x % y } else { (x - div(x, y) * y).unless(y.eq(0), 0) }
}

pub fn rem_euclid<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    match y.as_int() {
        Some(known @ 1..) if known.count_ones() == 1 => x & (known - 1),
        _ if x.elem().is_signed() => never_negative(rem(x, y), y),
        _ => rem(x, y),
    }
}

pub fn pow<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    match y.as_int() {
        Some(0) => return x.lit(1),
        Some(known @ 1..) => return by_squaring(x, known as u64, |a, b| a * b),
        _ => {}
    }
    let b = x.builder;
    // One iteration for each bit that any lane's exponent has.
    let exponent = y.at_least(0).unsigned();
    let mut all = exponent;
    while !all.is_scalar() {
        let [low, high] = all.halves();
        all = low | high;
    }
    let trip_count = all.lit(i64::from(y.elem().bits())) - all.unary("math.ctlz");
    let lanes = x.ty.lanes.max(y.ty.lanes);
    let initial = [x.lit(1).splat(lanes), x, exponent];
    let state = b.fold((b.index(0), trip_count.to(Elem::I64), 1), &initial, |_, state| {
        let (power, square, bits) = (state[0], state[1], state[2]);
        vec![power.unless((bits & 1).ne(0), power * square), square * square, bits >> 1]
    });
    state[0].unless(y.lt(0), 0)
}

/// Threefry-2x32 with 20 rounds, of J. Salmon and others, "Parallel random numbers: as easy as 1,
/// 2, 3" (2011).
pub fn threefry<'b>(key: [Value<'b>; 2], counter: [Value<'b>; 2]) -> [Value<'b>; 2] {
    const ROTATIONS: [[i64; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    const PARITY: i64 = 0x1BD1_1BDA;
    let keys = [key[0], key[1], key[0] ^ key[1] ^ PARITY];
    let (mut x0, mut x1) = (counter[0] + keys[0], counter[1] + keys[1]);
    for group in 0..5 {
        for rotation in ROTATIONS[group % 2] {
            x0 = x0 + x1;
            x1 = x1.rotate_left(rotation) ^ x0;
        }
        x0 = x0 + keys[(group + 1) % 3];
        x1 = x1 + (keys[(group + 2) % 3] + (group as i64 + 1));
    }
    [x0, x1]
}
