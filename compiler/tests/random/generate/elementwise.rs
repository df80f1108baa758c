//! Elementwise operations, structs, and tensors that are made from nothing.

use super::axes::{self, Axes, replaced};
use super::operands::{INTEGERS, is_number, is_ordered, is_wide};
use super::{Generator, Mode, Var};
use crate::case::{Fill, Item, list};
use axloom_core::DType;

/// What a form does to the error of a float.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Keeps,
    Rounds,
    /// It may only see exact operands.
    Jumps,
}

/// The dtypes that it takes, the one that it gives, and forms in which `A` and `B` stand for
/// operands, `R` for a real one, and `C` for a condition.
type Family = (fn(DType) -> bool, fn(DType) -> DType, Effect, &'static [&'static str]);

const fn same(dtype: DType) -> DType {
    dtype
}

const fn truth(_: DType) -> DType {
    DType::Bool
}

const COMPARISONS: &[&str] = &["A < B", "A <= B", "A > B", "A >= B", "A == B", "A != B"];

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    (|_| true, same, Effect::Keeps, &["select(C, A, B)", "select(C, B, A)"]),
    (is_number, same, Effect::Rounds, &[
        "A + B", "A + B", "A - B", "A * B", "A * B", "A * A", "A * B + A", "A + 1", "2 * A",
        "A * 1 + 0", "select(C, A, 0)",
    ]),
    (DType::is_inexact, same, Effect::Rounds, &["0.5 * (A - B)", "A / 3.0", "1.0 - A", "pow(A, 2)"]),
    (DType::is_float, same, Effect::Rounds, &[
        "sin(A)", "cos(A)", "tanh(A)", "erf(A)", "exp(-A * A)", "exp(cos(A))", "expm1(tanh(A))",
        "log(A * A + 0.5)", "log1p(A * A)", "sqrt(abs(A) + 0.25)", "rsqrt(A * A + 0.5)",
        "A / (B * B + 0.5)", "pow(abs(A) + 0.5, sin(B))", "pow(tanh(A), 3)", "pow(2.0, cos(A))",
        "pow(A * A + 1.0, -0.5)", "sin(A * PI)",
    ]),
    (DType::is_float, same, Effect::Keeps, &[
        "-A", "abs(A)", "maximum(A, B)", "minimum(A, B)", "maximum(A, 0.1)", "clamp(A, -0.7, 0.9)",
    ]),
    (DType::is_float, same, Effect::Jumps, &[
        "floor(A)", "ceil(A)", "trunc(A)", "round(A)", "sign(A)", "A % 0.75", "rem_euclid(A, 0.5)",
        "select(A > B, A, -B)",
    ]),
    (DType::is_float, truth, Effect::Jumps, COMPARISONS),
    (|dtype| dtype.is_float() && is_wide(dtype), DType::complex, Effect::Keeps, &["complex(A, B)"]),
    (DType::is_complex, same, Effect::Keeps, &["-A", "conj(A)"]),
    (DType::is_complex, same, Effect::Rounds, &[
        "A * R", "R * A", "A + R", "R - A", "A / (R * R + 0.5)", "A * conj(B)",
        "A / complex(R * R + 0.5, imag(B))", "R / complex(real(A), R * R + 0.5)",
        "sqrt(complex(R * R + 0.5, imag(A)))", "log(complex(R * R + 0.5, real(A)))",
        "exp(complex(sin(R), imag(A)))", "sin(complex(real(A), cos(R)))",
        "cos(complex(imag(A), tanh(R)))", "tanh(complex(real(A), sin(R)))",
        "tan(complex(sin(R), cos(imag(A))))", "sinh(complex(sin(R), imag(A)))",
        "cosh(complex(cos(R), real(A)))",
        "pow(complex(1.5 + sin(R), cos(imag(A))), complex(sin(real(B)), cos(R)))",
    ]),
    (DType::is_complex, DType::real, Effect::Keeps, &["real(A)", "imag(A)"]),
    (DType::is_complex, DType::real, Effect::Rounds, &["abs(A + 0.3179)"]),
    (DType::is_complex, truth, Effect::Jumps, &["A == B", "A != B"]),
    (DType::is_integer, same, Effect::Keeps, &[
        "A / (B | 1)", "A % (B | 1)", "rem_euclid(A, B | 1)", "A / 3", "A / 4", "A % 8", "A % 7",
        "rem_euclid(A, 6)", "A & B", "A | B", "A ^ B", "!A", "A << B", "A >> B", "A << 3", "A >> 1",
        "pow(A, B & 7)", "pow(A, 3)", "maximum(A, B)", "minimum(A, B)", "clamp(A, 1, 9)", "abs(A)",
        "sign(A)", "A * 109 + 77", "bounded(A & 15, 0, 15)", "count_ones(A)", "leading_zeros(A)",
    ]),
    (|dtype| dtype.is_integer() && is_wide(dtype), same, Effect::Keeps, &["A * 1664525 + 1013904223"]),
    (DType::is_signed_integer, same, Effect::Keeps, &["-A", "A / -2", "A % -5", "rem_euclid(A, -4)"]),
    (DType::is_integer, truth, Effect::Keeps, COMPARISONS),
    (|dtype| !is_number(dtype), same, Effect::Keeps, &[
        "!A", "A & B", "A | B", "A ^ B", "A && B", "A || !B", "A == B", "A != B", "A < B",
    ]),
];

impl Generator {
    pub(super) fn elementwise(&mut self) -> Option<Var> {
        let first = self.any_operand();
        let forms = FAMILIES.iter().filter(|(takes, ..)| takes(first.dtype));
        let forms = forms.flat_map(|family| family.3.iter().map(move |form| (family, form)));
        let (&(_, gives, effect, _), form) = self.pick(forms)?;
        let (mut axes, mut exact) = (first.axes.clone(), first.exact);
        let mut value = form.replace('A', &first.name);
        for (letter, dtype) in [('B', first.dtype), ('R', first.dtype.real()), ('C', DType::Bool)] {
            if form.contains(letter) {
                let operand = self.partner(dtype, &axes);
                value = value.replace(letter, &operand.name);
                exact &= operand.exact;
                axes.extend(operand.axes);
            }
        }
        (exact || effect != Effect::Jumps)
            .then(|| self.bind(value, gives(first.dtype), axes, exact && effect != Effect::Rounds))
    }

    pub(super) fn cast(&mut self) -> Option<Var> {
        let var = self.any_operand();
        let dtype = self.dtype(|dtype| dtype != var.dtype);
        Some(self.convert(&var, dtype))
    }

    pub(super) fn bitcast(&mut self) -> Option<Var> {
        let var = self.operand(is_ordered);
        let (from, bits) = (var.dtype, var.dtype.unsigned());
        let (value, dtype) = match self.rng.bool() {
            // The sign of a zero is free, so it is dropped.
            true => (format!("bitcast::<{bits}>({var}) << 1"), bits),
            false => (format!("bitcast::<{from}>(bitcast::<{bits}>({var}) >> 2 << 2)"), from),
        };
        // Its gradient is zero, unlike its finite differences.
        (var.exact && self.mode == Mode::Values)
            .then(|| self.bind(value, dtype, var.axes.clone(), true))
    }

    pub(super) fn creation(&mut self) -> Option<Var> {
        let axis = self.pick(self.axes.clone())?;
        let (mut dtype, mut axes) = (DType::I32, Axes::from([axis]));
        let value = match self.rng.u8(..5) {
            0 => format!("freq({axis})"),
            1 if axis.size > 0 && !axis.is_mesh() => {
                let half = self.axis_of_size(axis.size / 2 + 1, &axes);
                axes = Axes::from([half]);
                format!("rfreq({axis} -> {half})")
            }
            2 => {
                dtype = self.one_of(&INTEGERS);
                format!("index::<{dtype}>({axis}) + size({axis})")
            }
            _ => {
                (dtype, axes) = (self.dtype(is_number), self.widened(&axes));
                format!("{}::<{dtype}>({})", self.one_of(&["zeros", "ones"]), list(&axes))
            }
        };
        self.fits(&axes).then(|| self.bind(value, dtype, axes, true))
    }

    pub(super) fn random(&mut self) -> Option<Var> {
        let drawn = self.some_axes(2);
        let keyed = &self.widened(&drawn) - &drawn;
        let key = self.within(DType::U64, &keyed);
        let mut stream = key.name.clone();
        if self.chance(0.4) {
            let dtype = self.one_of(&INTEGERS);
            stream = format!("fold_in({key}, {})", self.within(dtype, &key.axes));
        }
        let (dtype, kind) =
            (self.dtype(|it| it.is_float() && is_wide(it)), self.one_of(&["uniform", "normal"]));
        let value = format!("{kind}::<{dtype}>({stream}, {})", list(self.shuffled(&drawn)));
        (!drawn.is_empty()).then(|| self.bind(value, dtype, &drawn | &key.axes, false))
    }

    /// Declares a struct whose fields `u` and `w` have these types.
    fn declare_struct(&mut self, fields: [&Var; 2]) -> String {
        let name = self.name("S");
        let [u, w] = fields.map(|field| self.port_type(field));
        self.case
            .definitions
            .push((name.clone(), vec![format!("struct {name} {{ u: {u}, w: {w} }}")]));
        name
    }

    pub(super) fn structs(&mut self) -> Option<Var> {
        let u = self.operand(DType::is_float);
        let w = self.partner(u.dtype, &u.axes);
        let scale = self.within(u.dtype, &(&u.axes & &w.axes));
        let (ty, name) = (self.declare_struct([&u, &w]), self.name("s"));
        let mut value = format!("{ty} {{ u: {u}, w: {w} }}");
        if self.mapped.is_none() && self.mode == Mode::Values && self.chance(0.5) {
            let param = Item { name: self.name("p"), ty, donated: self.chance(0.3) };
            value += &format!(" - {}", param.name);
            self.case.params.push(param);
        }
        self.lines.push(format!("let {name} = {value};"));
        self.lines.push(format!("let {name} = tanh({name}) * {scale} + 0.5 * {name};"));
        let mut value = format!("{name}.u * {name}.w");
        if self.chance(0.3) {
            let axes = &u.axes | &w.axes;
            let loss = super::gradients::total(&format!("sin({value})"), u.dtype, &axes);
            self.lines.push(format!("let {name} = grad({loss}, {name});"));
            value = format!("tanh({name}.u - {name}.w)");
        }
        Some(self.bind(value, u.dtype, &u.axes | &w.axes, false))
    }

    pub(super) fn struct_result(&mut self, results: &[Var]) {
        let [u, .., w] = results else { return };
        let ty = self.declare_struct([u, w]);
        let name = format!("{ty} {{ u: {u}, w: {w} }}");
        self.case.results.push(Item { name, ty, donated: false });
    }

    /// A value that may not be finite, and so is only fit to be a result.
    pub(super) fn extreme_values(&mut self) -> Option<Var> {
        let dtype = self.dtype(is_ordered);
        let (axes, to) = (self.some_axes(2), self.dtype(is_number));
        let [p, q] = [(); 2].map(|()| self.param(dtype, axes.clone(), Fill::Extreme));
        let axis = self.axis_of(&p, axes::any)?;
        let folded = replaced(&p, &[axis], &[]);
        let (value, dtype, axes) = match self.rng.u8(..9) {
            6 if dtype.is_float() => (
                format!("{}({p})", self.one_of(&["isnan", "isinf", "isfinite"])),
                DType::Bool,
                axes,
            ),
            7 => (
                format!("{}({p}, {axis})", self.one_of(&["cummax", "cummin", "sort"])),
                dtype,
                axes,
            ),
            0 => (format!("{p} as {to}"), to, axes),
            1 => (format!("{}({p}, {q})", self.one_of(&["maximum", "minimum"])), dtype, axes),
            2 => (format!("{p} {} {q}", self.one_of(&["<", ">=", "!="])), DType::Bool, axes),
            3 if axis.size > 0 => {
                (format!("{}({p}, {axis})", self.one_of(&["argmax", "argmin"])), DType::I32, folded)
            }
            _ => (format!("{}({p}, {axis})", self.one_of(&["max", "min"])), dtype, folded),
        };
        Some(self.bind(value, dtype, axes, true))
    }
}
