use axloom_core::{DType, HostTensor, MeshShape};
use axloom_dsl::{Bindings, Instance, Program};
use axloom_ir::Function;
use axloom_ir::interpret;

/// Expands `main`, with every mesh axis of size 2. An error comes as its text.
pub fn instantiate(source: &str) -> Result<Instance, String> {
    let program = Program::from_source("test.axl", source).map_err(|errors| errors.to_string())?;
    let mesh = MeshShape::new(program.mesh_axes().iter().map(|axis| (axis.clone(), 2)).collect())?;
    let bindings = Bindings { mesh, ..Bindings::default() };
    let instance = program.instantiate("main", &bindings).map_err(|errors| errors.to_string())?;
    instance.function.verify().unwrap_or_else(|fault| panic!("{fault}\n{}", instance.function));
    Ok(instance)
}

pub fn expand(source: &str) -> Function {
    instantiate(source).unwrap_or_else(|error| panic!("{error}")).function
}

/// Runs a function whose parameters and results are all `f64`.
pub fn try_run(function: &Function, arguments: &[&[f64]]) -> Result<Vec<Vec<f64>>, String> {
    let ports = function.params.iter().zip(&function.body.params).zip(arguments);
    let arguments = ports.map(|((port, &value), data)| HostTensor {
        dtype: DType::F64,
        shape: port
            .axes
            .iter()
            .filter_map(|(axis, _)| function.ty(value).shape.size(axis))
            .collect(),
        bytes: data.iter().flat_map(|number| number.to_ne_bytes()).collect(),
    });
    let results = interpret::run(function, &arguments.collect::<Vec<_>>())?;
    let numbers = |tensor: &HostTensor| {
        assert_eq!(tensor.dtype, DType::F64);
        tensor.bytes.as_chunks().0.iter().map(|bytes| f64::from_ne_bytes(*bytes)).collect()
    };
    Ok(results.iter().map(numbers).collect())
}

pub fn run(function: &Function, arguments: &[&[f64]]) -> Vec<Vec<f64>> {
    try_run(function, arguments).unwrap_or_else(|error| panic!("{error}\n{function}"))
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    let close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= tolerance * (1.0 + b.abs());
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(close),
        "{what}\n   found {found:?}\nexpected {expected:?}"
    );
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }

    /// Numbers between -1 and 1.
    pub fn numbers(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.below(1 << 30) as f64 / f64::from(1 << 29) - 1.0).collect()
    }
}
