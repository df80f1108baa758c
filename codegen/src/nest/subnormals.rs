//! Keeps a stencil fast where its field has decayed to subnormal numbers, as ahead of any wave.
//!
//! Intel's CPUs multiply and divide those in microcode. Double precision has the range for them, and its
//! result rounds to the same `f32`. A row takes that way if the CPU's flag says that the one before met any.

use super::schedule::Shape;
use super::{Nest, Point};
use crate::ir::{Elem, Op, Value};
use axloom_core::kernel::{Effect, Instr, Kernel};
use axloom_core::{DType, Elementwise};

/// The bit of MXCSR that a subnormal operand sets. C's `fetestexcept` doesn't show it.
const DENORMAL_FLAG: i64 = 2;
/// Clearing it takes as long as a short row, so this many rows share that.
const ROWS_PER_CLEAR: i64 = 4;
/// A larger body is not worth compiling twice.
const MOST_INSTRS: usize = 250;

fn is_slow(instr: &Instr, dtype: DType) -> bool {
    dtype == DType::F32
        && matches!(instr, Instr::Apply { op: Elementwise::Mul | Elementwise::Div, .. })
}

impl<'b> Nest<'b> {
    /// Whether it is a stencil that gets rows of both kinds.
    pub(super) fn watches_subnormals(&self) -> bool {
        let (Kernel { body, effects, operands, recurrence, .. }, schedule) =
            (self.kernel, &self.schedule);
        let has_edges =
            schedule.edged.iter().any(Option::is_some) || operands.iter().any(|it| it.optional);
        self.b.target.has_slow_subnormals()
            && has_edges
            && schedule.shape == Shape::Columns
            && recurrence.is_none()
            && body.len() <= MOST_INSTRS
            && effects.iter().all(|effect| matches!(effect, Effect::Store { .. }))
            && body.iter().zip(&self.dtypes).any(|(instr, &dtype)| is_slow(instr, dtype))
    }

    /// Runs `row` at each position along a dimension, or just once.
    pub(super) fn watched_rows(
        &self,
        dim: Option<usize>,
        at: &Point<'b>,
        row: &dyn Fn(&Point<'b>),
    ) {
        let (b, word) = (self.b, self.b.stack_array(Elem::I32, 1));
        let status = || {
            b.effect(&Op::intrinsic("x86.sse.stmxcsr", 1, &[]), &[word]);
            word.load(Elem::I32.times(1), None)
        };
        let has_met_any = || (status() & DENORMAL_FLAG).ne(0);
        let clear = || {
            word.store(status() & !DENORMAL_FLAG, None);
            b.effect(&Op::intrinsic("x86.sse.ldmxcsr", 1, &[]), &[word]);
        };
        let Some(dim) = dim else {
            let is_widened = has_met_any();
            b.when(!is_widened, || row(at));
            return b.when(is_widened, || {
                clear();
                row(&Point { is_widened: true, ..at.clone() })
            });
        };
        // Unlike a branch, a loop for each kind lets what the rows share be hoisted.
        let is_left = |next: &[Value<'b>]| next[0].lt(self.extent(dim));
        let stretch = |next: Vec<Value<'b>>, is_widened: bool| {
            let goes_on = |next: &[Value<'b>]| {
                is_left(next) & if is_widened { has_met_any() } else { !has_met_any() }
            };
            b.fold_while(&next, goes_on, |next| {
                if is_widened {
                    b.when((next[0] & (ROWS_PER_CLEAR - 1)).eq(0), clear);
                }
                row(&Point { is_widened, ..self.moved(at, dim, next[0]) });
                vec![next[0] + 1]
            })
        };
        b.fold_while(&[b.index(0)], is_left, |next| stretch(stretch(next, false), true));
    }

    /// The value of an instruction that a widened row works out in double precision.
    pub(super) fn widened(&self, reg: usize, [x, y]: [Value<'b>; 2]) -> Option<Value<'b>> {
        let instr = &self.kernel.body[reg];
        // Doubling becomes an addition, which is never slow.
        let doubles = matches!(instr, Instr::Apply { op: Elementwise::Mul, .. })
            && [x, y].iter().any(|it| it.as_float() == Some(2.0));
        (is_slow(instr, self.dtypes[reg]) && !doubles).then(|| {
            let [x, y] = [x, y].map(|it| it.to(Elem::F64));
            let wide = if matches!(instr, Instr::Apply { op: Elementwise::Mul, .. }) {
                x * y
            } else {
                x / y
            };
            // LLVM knows that the bits are the same, and would narrow it again.
            self.b.pure(Op::intrinsic("arithmetic.fence", 1, &[wide.ty]), &[wide]).to(Elem::F32)
        })
    }
}
