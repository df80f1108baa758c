//! What only a GPU has: entry points, thread numbers, shuffles, shared memory and atomics.

use super::{Builder, Elem, Op, Ty, Value};
use crate::Target;
use axloom_core::ScatterOp;
use axloom_core::gpu::{BLOCK_THREADS, WARP_SHIFT};
use melior::ir::Region;

/// The oldest architecture that CUDA 13 knows, and the first PTX with over 4 KiB of parameters.
pub const CHIP: &str = "sm_75";
pub const PTX_VERSION: &str = "+ptx81";

const GLOBAL: Elem = Elem::Opaque("!llvm.ptr<1>");
const SHARED: Elem = Elem::Opaque("!llvm.ptr<3>");
/// LLVM's number for the weakest atomic ordering.
const MONOTONIC: &str = "2 : i64";

/// A finished entry point, or an array that some use.
pub struct Symbol(Op, Region<'static>);

/// An array of the module.
fn array(name: &str, ty: &str, space: u32) -> Op {
    Op::new("llvm.mlir.global", &[])
        .with("sym_name", format!("{name:?}"))
        .with("global_type", format!("!llvm.array<{ty}>"))
        .with("linkage", "#llvm.linkage<internal>")
        .with("addr_space", format!("{space} : i32"))
        .with("alignment", "16 : i64")
}

impl Symbol {
    /// Memory that the threads of a block share.
    pub fn shared(name: &str, bytes: usize) -> Symbol {
        Symbol(array(name, &format!("{bytes} x i8"), 3), Region::new())
    }

    pub fn table(name: &str, words: &[u64]) -> Symbol {
        let (ty, words) = (format!("{} x i64", words.len()), words.iter().map(|&word| word as i64));
        let value = format!("dense<{:?}> : tensor<{ty}>", Vec::from_iter(words));
        Symbol(array(name, &ty, 1).with("constant", "unit").with("value", value), Region::new())
    }
}

impl Builder {
    /// An entry point that takes some words by value, and a pointer. Unless it is `roomy`, NVIDIA's
    /// assembler may spill a few registers to fit one more block on a multiprocessor.
    pub fn entry_point<'b>(
        &'b self,
        name: &str,
        words: usize,
        roomy: bool,
        body: impl FnOnce(Value<'b>, Value<'b>),
    ) -> Symbol {
        let types = [Elem::Words(words as u32), Elem::Pointer].map(|elem| elem.times(1));
        let region = self.region(&types, false, |arguments| {
            body(arguments[0], arguments[1]);
            self.effect(&Op::new("gpu.return", &[]), &[]);
        });
        let op = Op::new("gpu.func", &[])
            .with("sym_name", format!("{name:?}"))
            .with("function_type", format!("({}, !llvm.ptr) -> ()", types[0]))
            .with("gpu.kernel", "unit")
            .with("known_block_size", format!("array<i32: {BLOCK_THREADS}, 1, 1>"));
        Symbol(if roomy { op.with("nvvm.minctasm", "1 : i32") } else { op }, region)
    }

    /// Defines the module's one `gpu.module`.
    pub fn gpu_module(&self, symbols: Vec<Symbol>) {
        let region = self.region(&[], false, |_| {
            self.define_zeros();
            for Symbol(op, region) in symbols {
                self.append(&op, &[], vec![region]);
            }
        });
        let target = format!("[#nvvm.target<chip = {CHIP:?}, features = {PTX_VERSION:?}>]");
        let op = Op::new("gpu.module", &[]).with("sym_name", "\"axloom\"").with("targets", target);
        self.append(&op, &[], vec![region]);
    }

    /// Some words as one value, like those that an entry point takes.
    pub fn words<'b>(&'b self, words: &[Value<'b>]) -> Value<'b> {
        let ty = [Elem::Words(words.len() as u32).times(1)];
        let blank = self.pure(Op::new("llvm.mlir.poison", &ty), &[]);
        words.iter().enumerate().fold(blank, |all, (position, &word)| {
            let op = Op::new("llvm.insertvalue", &ty);
            self.pure(op.with("position", format!("array<i64: {position}>")), &[all, word])
        })
    }

    fn number_of(&self, name: &'static str) -> Value<'_> {
        let op = Op::new(name, &[Elem::Opaque("index").times(1)]).with("dimension", "#gpu<dim x>");
        self.pure(Op::new("arith.index_castui", &[Elem::I64.times(1)]), &[self.pure(op, &[])])
    }

    /// Within its block.
    pub fn thread(&self) -> Value<'_> {
        self.number_of("gpu.thread_id")
    }

    pub fn block(&self) -> Value<'_> {
        self.number_of("gpu.block_id")
    }

    /// Waits for every thread of the block, and sees what they wrote.
    pub fn barrier(&self) {
        self.effect(&Op::new("gpu.barrier", &[]), &[]);
    }

    fn address_of(&self, name: &str, space: Elem) -> Value<'_> {
        let op = Op::new("llvm.mlir.addressof", &[space.times(1)]);
        self.pure(op.with("global_name", format!("@{name}")), &[]).in_space(Elem::Pointer)
    }

    /// The start of a [`Symbol::shared`].
    pub fn shared_memory(&self, name: &str) -> Value<'_> {
        self.address_of(name, SHARED)
    }

    /// The start of a [`Symbol::table`].
    pub fn table(&self, name: &str) -> Value<'_> {
        self.address_of(name, GLOBAL)
    }
}

impl<'b> Value<'b> {
    /// On a GPU, MLIR would turn these operations into calls of NVIDIA's libdevice, though LLVM
    /// has instructions for them.
    pub(super) fn gpu_intrinsic(name: &str, operands: &[Value<'b>]) -> Option<Value<'b>> {
        let b = Some(operands[0].builder).filter(|b| b.target == Target::GPU)?;
        let intrinsic = match name.strip_prefix("math.")? {
            "absf" => "fabs",
            same @ ("ceil" | "copysign" | "floor" | "fma" | "roundeven" | "sqrt" | "trunc") => same,
            _ => return None,
        };
        let op = Op::new("llvm.call_intrinsic", &[operands[0].ty])
            .with("intrin", format!("\"llvm.{intrinsic}\""))
            .with("op_bundle_sizes", "array<i32>")
            .with("operandSegmentSizes", format!("array<i32: {}, 0>", operands.len()));
        Some(b.pure(op, operands))
    }

    fn in_space(self, space: Elem) -> Value<'b> {
        self.builder.pure(Op::new("llvm.addrspacecast", &[space.times(1)]), &[self])
    }

    /// The pointer with this address, which LLVM then knows to be in the GPU's global memory.
    pub(super) fn to_global_pointer(self) -> Value<'b> {
        let op = Op::new("llvm.inttoptr", &[GLOBAL.times(1)]);
        self.builder.pure(op, &[self]).in_space(Elem::Pointer)
    }

    /// The low and the high word of an unsigned product.
    pub fn wide_product(self, other: Value<'b>) -> [Value<'b>; 2] {
        let (b, op) = (self.builder, Op::new("arith.mului_extended", &[self.ty; 2]));
        let words = b.once(op, &[self, other], |op| b.effect(op, &[self, other]));
        [words[0], words[1]]
    }

    /// The value in another thread of the warp, all of whose threads must ask. `mode` is `xor`,
    /// `up` or `idx`, and says how `lane` names that thread.
    pub fn of_lane(self, mode: &str, lane: Value<'b>) -> Value<'b> {
        let (b, elem) = (self.builder, self.elem());
        let op = Op::new("gpu.shuffle", &[Elem::Unsigned(32).times(1), Elem::BOOL.times(1)])
            .with("mode", format!("#gpu<shuffle_mode {mode}>"));
        let shuffle = |bits: Value<'b>| {
            let operands = [bits, lane, b.index(1 << WARP_SHIFT)].map(|value| value.to(Elem::I32));
            b.effect(&op, &operands)[0].to(bits.elem())
        };
        let bits = self.reinterpret(Elem::Unsigned(elem.bits()));
        let moved = match elem.bits() {
            64 => shuffle(bits) | shuffle(bits >> 32) << 32,
            _ => shuffle(bits),
        };
        moved.reinterpret(elem)
    }

    /// Takes a value into the element at this pointer, whichever other threads do.
    pub fn scatter_atomically(self, scatter_op: ScatterOp, operand: Value<'b>) {
        // These are LLVM's numbers. For floats, `fmaximum` and `fminimum` pass NaN on.
        let kind = operand.by_kind(match scatter_op {
            ScatterOp::Store => [0; 3],
            ScatterOp::Add => [11, 1, 1],
            ScatterOp::Max => [19, 7, 9],
            ScatterOp::Min => [20, 8, 10],
        });
        let op = Op::new("llvm.atomicrmw", &[operand.ty]).with("bin_op", format!("{kind} : i64"));
        let op = op.with("ordering", MONOTONIC).with("syncscope", "\"device\"");
        self.builder.effect(&op, &[self, operand]);
    }

    /// Of a pointer.
    pub fn address(self) -> Value<'b> {
        self.builder.pure(Op::new("llvm.ptrtoint", &[Elem::I64.times(1)]), &[self])
    }

    /// Stores `word` at this pointer if that holds 0, and says whether it did.
    pub fn claim(self, word: Value<'b>) -> Value<'b> {
        let b = self.builder;
        let op = Op::new("llvm.cmpxchg", &[Elem::Opaque("!llvm.struct<(i64, i1)>").times(1)])
            .with("success_ordering", MONOTONIC)
            .with("failure_ordering", MONOTONIC);
        let outcome = b.effect(&op, &[self, word.lit(0), word]);
        outcome[0].member(1, Elem::BOOL)
    }

    /// Of a structure or an array that is held by value.
    pub fn member(self, position: usize, elem: Elem) -> Value<'b> {
        let op = Op::new("llvm.extractvalue", &[elem.times(1)]);
        self.builder.pure(op.with("position", format!("array<i64: {position}>")), &[self])
    }

    /// The `count` elements at this pointer, which is aligned to all their bytes. If they are
    /// `constant`, the load may be shared and hoisted.
    pub fn load_aligned(self, elem: Elem, count: usize, constant: bool) -> Vec<Value<'b>> {
        let (b, ty) = (self.builder, elem.stored().times(count));
        let op = aligned(Op::new("llvm.load", &[ty]), ty);
        let all = if constant { b.pure(op, &[self]) } else { b.effect(&op, &[self])[0] };
        let lanes = (0..count as i64).map(|lane| all.lane(b.index(lane)));
        lanes.map(|value| if elem == Elem::BOOL { value.ne(0) } else { value }).collect()
    }

    /// Writes scalars at this pointer, which is aligned to all their bytes.
    pub fn store_aligned(self, values: &[Value<'b>]) {
        let (b, elem) = (self.builder, values[0].elem().stored());
        let ty = elem.times(values.len());
        let values: Vec<_> = values.iter().map(|value| value.to(elem)).collect();
        let all = match values[..] {
            [only] => only,
            _ => b.pure(Op::new("vector.from_elements", &[ty]), &values),
        };
        b.effect(&aligned(Op::new("llvm.store", &[]), ty), &[all, self]);
    }
}

fn aligned(op: Op, ty: Ty) -> Op {
    op.with("alignment", format!("{} : i64", ty.elem.bits() as usize / 8 * ty.lanes))
}
