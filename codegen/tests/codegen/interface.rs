//! Targets, malformed kernels, the texts of the stages, and what is promised of rounding.

use crate::harness::{
    Loaded, Machine, Memory, input, line, line_words, operand, pointwise, push, targets,
};
use axloom_codegen::{Target, compile, llvm, mlir};
use axloom_core::DType::{F32, F64, I32};
use axloom_core::Elementwise::{Add, Exp, Mul, Sin};
use axloom_core::kernel::{Effect, Instr, Kernel, Role};
use axloom_core::{ReduceOp, Scalar};

#[test]
fn an_unknown_cpu_is_refused_by_name() {
    for name in ["pentium-9", "", "help", "x86-64\0"] {
        let error = Target::named(name).unwrap_err();
        assert!(error.starts_with(&format!("unknown CPU `{name}`")), "{error}");
    }
    assert_eq!(Target::named("native"), Ok(Target::host()));
}

#[test]
fn every_listed_cpu_compiles() {
    let error = Target::named("?").unwrap_err();
    for name in error.split_once(" are ").unwrap().1.split(", ") {
        let text = llvm(&[pointwise(Add, &[F32, F32], None)], &Target::named(name).unwrap());
        assert!(text.unwrap().contains("fadd <"), "{name}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn features_follow_the_cpu() {
    let has = |cpu, feature: &str| {
        compile(&[], &Target::named(cpu).unwrap()).unwrap().features.contains(&feature.to_owned())
    };
    assert!(has("znver3", "fma") && !has("znver3", "avx512f") && has("znver4", "avx512vl"));
    assert!(has("x86-64", "sse2") && !has("x86-64", "sse4.1"));
}

#[test]
fn no_kernels_give_no_object() {
    let code = compile(&[], &Target::portable()).unwrap();
    assert_eq!((code.kernels, code.shared_object.len()), (0, 0));
}

#[test]
fn a_malformed_kernel_is_refused() {
    let good = pointwise(Add, &[F32, F32], None);
    let refusal = |spoil: fn(&mut Kernel)| {
        let mut bad = good.clone();
        spoil(&mut bad);
        compile(&[good.clone(), bad], &Target::host()).unwrap_err()
    };
    assert_eq!(
        refusal(|kernel| kernel.operands[1].dtype = I32),
        "kernel 1 is malformed: `%2 = add %0, %1`: `add` does not take [F32, I32]"
    );
    assert!(refusal(|kernel| kernel.body.swap(1, 2)).contains("%1 is not defined before its use"));
    assert!(refusal(|kernel| kernel.operands.truncate(2)).contains("no such operand"));
    assert!(refusal(|kernel| kernel.dims.clear()).contains("1 strides for 0 dimensions"));
}

#[test]
fn the_stages_print_vector_code_with_our_own_functions() {
    let kernels = [pointwise(Exp, &[F32], None)];
    let text = mlir(&kernels, &Target::portable()).unwrap();
    assert!(text.contains("func.func @axloom_kernel_0") && text.contains("scf.for"), "{text}");
    let text = llvm(&kernels, &Target::portable()).unwrap();
    assert!(text.contains("fmul <") && !text.contains("@llvm.exp"), "{text}");
}

#[test]
fn threads_compile_the_same_bytes() {
    let kernels = vec![pointwise(Sin, &[F64], None); 8];
    let run = || compile(&kernels, &Target::host()).unwrap();
    let codes =
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(run)).map(|t| t.join().unwrap()));
    assert!(codes[0] == codes[1] && codes[1] == codes[2]);
}

#[test]
fn a_product_is_rounded_before_it_is_added() {
    let mut kernel = line(Role::Parallel);
    let [x, y] = [(); 2].map(|()| input(&mut kernel, F32));
    let square = push(&mut kernel, Instr::Apply { op: Mul, args: vec![x, x].into() });
    let value = push(&mut kernel, Instr::Apply { op: Add, args: vec![square, y].into() });
    kernel.operands.push(operand(F32, &[1]));
    kernel.effects.push(Effect::Store { operand: 2, value });
    let columns = [4097.0, -16785408.0].map(|value| vec![Scalar::float(F32, value); 35]);
    for target in targets() {
        let got = Loaded::new(std::slice::from_ref(&kernel), &target).map(0, &columns, F32);
        assert_eq!(got, vec![Scalar::zero(F32); 35]);
    }
}

/// Folds `f32`s that lie `stride` apart.
fn fold(reduce_op: ReduceOp, stride: i64) -> Kernel {
    let mut kernel = line(Role::Reduced);
    let value = input(&mut kernel, F32);
    kernel.operands = vec![operand(F32, &[stride]), operand(F32, &[0])];
    kernel.effects.push(Effect::Reduce { operand: 1, value, reduce_op });
    kernel
}

#[test]
fn a_sum_of_a_hundred_million_terms_is_rounded_once() {
    let kernel = fold(ReduceOp::Sum, 0);
    for target in targets().into_iter().filter(|target| matches!(target, Machine::Cpu(_))) {
        let mut elements = [0.1f32, 0.0];
        let words =
            line_words(100_000_000, elements.each_mut().map(|element| &raw mut *element as i64));
        Loaded::new(std::slice::from_ref(&kernel), &target).call(0, &words);
        assert_eq!(elements[1], (f64::from(0.1f32) * 1e8) as f32);
    }
}

#[test]
fn a_hundred_million_products_are_summed_in_short_runs_and_lose_only_a_last_bit() {
    let mut kernel = fold(ReduceOp::Sum, 0);
    let value = push(&mut kernel, Instr::Apply { op: Mul, args: vec![0, 0].into() });
    kernel.effects = vec![Effect::Reduce { operand: 1, value, reduce_op: ReduceOp::Sum }];
    let text = mlir(std::slice::from_ref(&kernel), &Target::portable()).unwrap();
    assert!(
        text.lines().any(|line| line.contains("arith.addf") && line.contains("xf32>")),
        "{text}"
    );
    for target in targets().into_iter().filter(|target| matches!(target, Machine::Cpu(_))) {
        let mut elements = [0.3f32, 0.0];
        let words =
            line_words(100_000_001, elements.each_mut().map(|element| &raw mut *element as i64));
        Loaded::new(std::slice::from_ref(&kernel), &target).call(0, &words);
        let exact = f64::from(0.3f32 * 0.3) * 100_000_001.0;
        assert!((f64::from(elements[1]) / exact - 1.0).abs() < f32::EPSILON.into(), "{elements:?}");
    }
}

#[test]
fn a_kernel_prints_as_its_loops_operands_body_and_effects() {
    let lines = [
        "kernel(d0: parallel) {",
        "  m0: f32 strides(1)",
        "  m1: f32 strides(1)",
        "  %0 = load m0",
        "  %1 = 0.5: f32",
        "  %2 = mul %0, %1",
        "  m1 = %2",
        "}",
    ];
    assert_eq!(pointwise(Mul, &[F32], Some(Scalar::float(F32, 0.5))).to_string(), lines.join("\n"));
}

#[test]
fn a_kernel_may_write_over_what_it_reads() {
    let kernel = pointwise(Mul, &[F32], Some(Scalar::float(F32, 3.0)));
    for target in targets() {
        let multiples =
            |factor: i128| Vec::from_iter((0..37).map(|it| Scalar::int(F32, factor * it)));
        let elements = Memory::of(&multiples(1), true);
        let words = line_words(37, [elements.address(0); 2]);
        Loaded::new(std::slice::from_ref(&kernel), &target).call(0, &words);
        assert_eq!(elements.values(), multiples(3));
    }
}

#[test]
fn a_maximum_or_minimum_passes_on_a_nan_from_any_lane() {
    let kernels = [ReduceOp::Max, ReduceOp::Min].map(|reduce_op| fold(reduce_op, 1));
    for loaded in targets().iter().map(|target| Loaded::new(&kernels, target)) {
        for (kernel, at) in (0..70).flat_map(|at| [(0, at), (1, at)]) {
            let mut elements = [Scalar::int(F32, 1); 70];
            elements[at] = Scalar::float(F32, f64::NAN);
            let [elements, result] =
                [&elements[..], &[Scalar::zero(F32)]].map(|it| Memory::of(it, true));
            loaded.call(kernel, &line_words(70, [elements.address(0), result.address(0)]));
            assert!(result.values()[0].parts().0.is_nan(), "kernel {kernel} lost the NaN at {at}");
        }
    }
}
