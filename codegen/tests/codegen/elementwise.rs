//! Every elementwise operation, on every dtype that it takes.

use crate::harness::{Loaded, pointwise, targets};
use crate::reference::{self, combinations, complex, edges, same};
use axloom_core::DType::{self, *};
use axloom_core::Elementwise::{self, *};
use axloom_core::Scalar;

struct Case {
    op: Elementwise,
    columns: Vec<Vec<Scalar>>,
    constant: Option<Scalar>,
}

/// Runs the cases on each target, and asks `accept` about the operands and result of each row.
fn check(cases: &[Case], accept: impl Fn(Elementwise, &[Scalar], Scalar) -> bool) {
    let kernel = |case: &Case| {
        let dtypes: Vec<_> = case.columns.iter().map(|column| column[0].dtype()).collect();
        pointwise(case.op, &dtypes, case.constant)
    };
    let kernels: Vec<_> = cases.iter().map(kernel).collect();
    for target in targets() {
        let loaded = Loaded::new(&kernels, &target);
        for (index, case) in cases.iter().enumerate() {
            let dtype = kernels[index].operands[case.columns.len()].dtype;
            for (row, got) in loaded.map(index, &case.columns, dtype).into_iter().enumerate() {
                let args = case.columns.iter().map(|column| column[row]).chain(case.constant);
                let (op, args) = (case.op, Vec::from_iter(args));
                assert!(
                    accept(op, &args, got),
                    "{op} of {} {:?} gave {got} on {target:?}",
                    args[0].dtype(),
                    args.iter().map(Scalar::to_string).collect::<Vec<_>>()
                );
            }
        }
    }
}

fn exact(op: Elementwise, args: &[Scalar], got: Scalar) -> bool {
    same(got, reference::apply(op, args))
}

/// Each list of dtypes that `op` takes.
fn signatures(op: Elementwise) -> Vec<Vec<DType>> {
    let lists = |t: DType| {
        let mixed = t.is_complex().then(|| vec![t, t.real()]);
        [vec![t], vec![t, t], vec![Bool, t, t]].into_iter().chain(mixed)
    };
    DType::ALL.into_iter().flat_map(lists).filter(|dtypes| op.result(dtypes).is_some()).collect()
}

fn complex_samples(dtype: DType) -> Vec<Scalar> {
    let parts = [0.0, 0.001, 0.3, -0.6, 0.8, 1.0, -1.0, 2.7, -9.0];
    parts.iter().flat_map(|&re| parts.map(|im| Scalar::complex(dtype, re, im))).collect()
}

fn cases(ops: &[Elementwise], keep: impl Fn(Elementwise, &[DType]) -> bool) -> Vec<Case> {
    let samples = |&t: &DType| if t.is_complex() { complex_samples(t) } else { edges(t) };
    let all = ops.iter().flat_map(|&op| signatures(op).into_iter().map(move |dtypes| (op, dtypes)));
    let case = |(op, dtypes): (_, Vec<_>)| {
        let columns = combinations(&dtypes.iter().map(samples).collect::<Vec<_>>());
        Case { op, columns, constant: None }
    };
    all.filter(|(op, dtypes)| keep(*op, dtypes)).map(case).collect()
}

fn rounds_twice(op: Elementwise, dtypes: &[DType]) -> bool {
    matches!(op, Abs | Sqrt | Mul | Div) && dtypes.iter().all(|dtype| dtype.is_complex())
}

#[test]
fn exact_operations_match_rust() {
    let unary = [Neg, Not, Abs, Sign, Floor, Ceil, Round, Trunc, Sqrt, Real, Imag, Conj];
    let arithmetic = [Add, Sub, Mul, Div, Rem, RemEuclid, Pow, Maximum, Minimum, Complex, Select];
    let logic = [And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, CountOnes, LeadingZeros];
    let ops =
        [&unary[..], &arithmetic, &logic, &DType::ALL.map(Cast), &DType::ALL.map(Bitcast)].concat();
    let keep =
        |op, dtypes: &[DType]| !(rounds_twice(op, dtypes) || op == Pow && dtypes[0].is_inexact());
    check(&cases(&ops, keep), exact);
}

#[test]
fn every_16_bit_float_widens_exactly_and_its_neighbours_round_to_it() {
    let cases = [F16, Bf16].map(|dtype| {
        let all = (0..=u16::MAX).map(|bits| Scalar::from_bytes(dtype, &bits.to_le_bytes()));
        let all = Vec::from_iter(all);
        let between = |pair: &[Scalar]| {
            let middle = f64::midpoint(pair[0].parts().0, pair[1].parts().0) as f32;
            [middle.next_down(), middle, middle.next_up()].map(|it| Scalar::float(F32, it.into()))
        };
        let wide = all.windows(2).step_by(3).flat_map(between).collect();
        [(F32, all), (dtype, wide)].map(|(to, column)| Case {
            op: Cast(to),
            columns: vec![column],
            constant: None,
        })
    });
    check(cases.as_flattened(), exact);
}

#[test]
fn integer_constants_divide_and_raise_like_variables() {
    let mut cases = Vec::new();
    for (op, dtype) in [Div, Rem, RemEuclid, Pow]
        .into_iter()
        .flat_map(|op| [I8, U8, I16, U16, I32, U32, I64, U64].map(|t| (op, t)))
    {
        for value in [0, -1, 7, -6, 128, dtype.integer_range().unwrap().0] {
            let constant = Some(Scalar::int(dtype, value));
            cases.push(Case { op, columns: vec![edges(dtype)], constant });
        }
    }
    check(&cases, exact);
}

#[test]
fn float_remainders_are_exact_next_to_multiples() {
    let mut random = fastrand::Rng::with_seed(1);
    let cases = [F32, F64].map(|dtype| {
        let divisors: Vec<_> =
            (0..4000).map(|_| Scalar::float(dtype, random.f64() * 9.0)).collect();
        let multiple = |y: &Scalar| Scalar::float(dtype, y.parts().0 * f64::from(random.i16(..)));
        Case {
            op: Rem,
            columns: vec![divisors.iter().map(multiple).collect(), divisors],
            constant: None,
        }
    });
    check(&cases, exact);
}

fn close(got: Scalar, expected: num_complex::Complex64) -> bool {
    let tolerance = if got.dtype().real() == F32 { 1e-6 } else { 2e-14 };
    (complex(got) - expected).norm() <= tolerance * expected.norm()
}

#[test]
fn complex_functions_match_num_complex() {
    let ops = [Abs, Sqrt, Exp, Log, Sin, Cos, Tan, Sinh, Cosh, Tanh, Sech2, Mul, Div, Pow];
    let mut cases = cases(&ops, |_, dtypes| dtypes.iter().all(|dtype| dtype.is_complex()));
    for (dtype, exponent) in [(Cf32, 2), (Cf32, 0), (Cf64, -3), (Cf64, 5)] {
        let constant = Some(Scalar::int(dtype, exponent));
        cases.push(Case { op: Pow, columns: vec![complex_samples(dtype)], constant });
    }
    check(&cases, |op, args, got| {
        let expected = complex(reference::apply(op, args));
        let cancels = op == Log && (complex(got) - expected).norm() < 3e-16;
        if expected.is_finite() {
            close(got, expected) || cancels
        } else {
            !complex(got).is_finite()
        }
    });
}

/// The values are from mpmath, with 60 digits.
#[test]
fn complex_expm1_log1p_and_rsqrt_keep_their_precision() {
    const TINY: f64 = 1.0 / (1 << 30) as f64;
    let rows = [
        (Expm1, (TINY, -3.0 * TINY), (9.313225711460316e-10, -2.7939677264485208e-9)),
        (Log1p, (TINY, -3.0 * TINY), (9.313225780849255e-10, -2.7939677212443503e-9)),
        (Expm1, (0.125, 0.1875), (0.1132881149201271, 0.21122260737272266)),
        (Log1p, (0.125, 0.1875), (0.13148252275044067, 0.16514867741462683)),
        (Expm1, (-1.5, 2.5), (-1.1787593032388795, 0.13353718535828998)),
        (Log1p, (-0.75, 2.5), (0.9212658973007392, 1.4711276743037347)),
        (Rsqrt, (-0.75, 2.5), (0.3694852980628556, -0.4965995656500953)),
    ];
    let cases = rows.map(|(op, (re, im), _)| {
        let columns = [Cf32, Cf64].map(|dtype| vec![vec![Scalar::complex(dtype, re, im)]]);
        columns.map(|columns| Case { op, columns, constant: None })
    });
    check(cases.as_flattened(), |op, args, got| {
        let (.., (re, im)) =
            rows.iter().find(|row| (row.0, row.1) == (op, args[0].parts())).unwrap();
        close(got, num_complex::Complex64::new(*re, *im))
    });
}

#[test]
fn complex_values_at_the_ends_of_the_range_keep_their_precision() {
    let mut cases = Vec::new();
    for (dtype, scale) in [(Cf32, 125), (Cf32, -140), (Cf64, 1021), (Cf64, -1060)] {
        let at =
            |re, im| vec![Scalar::complex(dtype, libm::scalbn(re, scale), libm::scalbn(im, scale))];
        cases.push(Case { op: Div, columns: vec![at(2.0, -6.0), at(6.0, 6.0)], constant: None });
        cases.extend([Abs, Sqrt, Log].map(|op| Case {
            op,
            columns: vec![at(3.0, 4.0)],
            constant: None,
        }));
    }
    check(&cases, |op, args, got| {
        let scale = args[0].parts().0 / 3.0;
        let (re, im) = match op {
            Div => (-1.0 / 3.0, -2.0 / 3.0),
            Abs => (5.0 * scale, 0.0),
            Sqrt => (2.0 * scale.sqrt(), scale.sqrt()),
            _ => (5f64.ln() + scale.ln(), 4f64.atan2(3.0)),
        };
        close(got, num_complex::Complex64::new(re, im))
    });
}

/// The known answers of Random123 for Threefry-2x32-20: key, counter, result.
#[test]
fn threefry_gives_the_published_words() {
    const ROWS: [[u32; 6]; 3] = [
        [0, 0, 0, 0, 0x6b200159, 0x99ba4efe],
        [u32::MAX, u32::MAX, u32::MAX, u32::MAX, 0x1cb996fc, 0xbb002be7],
        [0x13198a2e, 0x03707344, 0x243f6a88, 0x85a308d3, 0xc4923a9c, 0x483df7a0],
    ];
    let word = |word: u32| Scalar::int(U32, word.into());
    let columns: Vec<_> = (0..4).map(|at| ROWS.map(|row| word(row[at])).to_vec()).collect();
    let cases =
        [0, 1].map(|half| Case { op: Threefry(half), columns: columns.clone(), constant: None });
    check(&cases, |op, args, got| {
        let row = ROWS.iter().find(|row| word(row[0]) == args[0]).unwrap();
        got == word(row[if op == Threefry(0) { 4 } else { 5 }])
    });
}

#[test]
fn rows_that_expect_subnormals_round_as_the_others_do() {
    use crate::harness::{Machine, Memory, line, operand, push};
    use axloom_core::abi::Slots;
    use axloom_core::kernel::{Dim, Effect, Instr, Role};
    const ROWS: usize = 40;
    const ROW: usize = 37;
    let mut kernel = line(Role::Parallel);
    kernel.dims.push(Dim { role: Role::Parallel, fixed: Some(ROW as u64) });
    kernel.operands = vec![operand(F32, &[ROW as i64, 1]); 4];
    kernel.operands[0].optional = true;
    let args =
        [0, 1].map(|operand| push(&mut kernel, Instr::Load { operand, indices: [][..].into() }));
    for (operand, op) in [(2, Mul), (3, Div)] {
        let value = push(&mut kernel, Instr::Apply { op, args: args[..].into() });
        kernel.effects.push(Effect::Store { operand, value });
    }
    // Stretches of ordinary rows lie between those whose numbers straddle the least normal one.
    let mut rng = fastrand::Rng::with_seed(1);
    let tiny = |nth| {
        if nth / ROW % 13 < 6 { rng.u32(..1 << 25) } else { rng.u32(0x3e00_0000..0x4100_0000) }
    };
    let x = Vec::from_iter((0..ROWS * ROW).map(tiny).map(f32::from_bits));
    let y = Vec::from_iter(x.iter().map(|_| 3.0 * rng.f32() - 1.5));
    let column = |of: &dyn Fn(f32, f32) -> f32| {
        Vec::from_iter(x.iter().zip(&y).map(|(&x, &y)| Scalar::float(F32, of(x, y).into())))
    };
    for machine in targets().into_iter().filter(|it| matches!(it, Machine::Cpu(_))) {
        let inputs = [column(&|x, _| x), column(&|_, y| y)];
        let memories = [0, 1, 0, 0].map(|nth| Memory::of(&inputs[nth], true));
        let slots = Slots::new(2, [0; 4]);
        let mut words = vec![0; slots.words()];
        (words[slots.extent(0)], words[slots.extent(1)]) = (ROWS as i64, ROW as i64);
        (0..4).for_each(|nth| words[slots.pointer(nth)] = memories[nth].address(0));
        Loaded::new(std::slice::from_ref(&kernel), &machine).call(0, &words);
        assert!(memories[2].values() == column(&|x, y| x * y), "{machine:?}");
        assert!(memories[3].values() == column(&|x, y| x / y), "{machine:?}");
    }
    for (cpu, widens) in [("skylake", true), ("znver3", false)] {
        let Ok(target) = axloom_codegen::Target::named(cpu) else { continue };
        let text = axloom_codegen::llvm(std::slice::from_ref(&kernel), &target).unwrap();
        assert_eq!(text.contains("fmul <8 x double>"), widens, "{text}");
    }
}
