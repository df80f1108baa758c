//! Pointers, loads and stores. Nothing is assumed to be aligned beyond its element.

use super::{Builder, Elem, Op, Ty, Value};
use melior::ir::Region;

const ZEROS: &str = "axloom_zeros";
/// How far the zeros reach on either side of [`Builder::zeros`]: past any vector of elements, in a
/// row of [`ZERO_ROW_BYTES`].
const ZEROS_REACH: i64 = 8192 + ZERO_ROW_BYTES;
pub const ZERO_ROW_BYTES: i64 = 64 << 10;

fn alignment(elem: Elem, ty: &str) -> String {
    format!("{} : {ty}", elem.bits() / 8)
}

impl Builder {
    /// Defines what [`Builder::zeros`] points into, once for the module.
    pub fn define_zeros(&self) {
        let bytes = 2 * ZEROS_REACH;
        let op = Op::new("llvm.mlir.global", &[])
            .with("sym_name", format!("{ZEROS:?}"))
            .with("global_type", format!("!llvm.array<{bytes} x i8>"))
            .with("value", "#llvm.zero")
            .with("linkage", "#llvm.linkage<internal>")
            .with("alignment", "64 : i64");
        self.append(&op, &[], vec![Region::new()]);
    }

    /// Where to read absent elements from, so that they need no branch.
    pub fn zeros(&self) -> Value<'_> {
        let op = Op::new("llvm.mlir.addressof", &[Elem::Pointer.times(1)]);
        let first = self.pure(op.with("global_name", format!("@{ZEROS}")), &[]);
        first.offset(Elem::U8, self.index(ZEROS_REACH))
    }

    /// Makes streamed stores visible to other threads.
    pub fn fence(&self) {
        self.effect(&Op::new("llvm.fence", &[]).with("ordering", "7 : i64"), &[]);
    }

    /// Room for `count` elements on the stack, for the whole call.
    pub fn stack_array(&self, elem: Elem, count: usize) -> Value<'_> {
        let op = Op::new("llvm.alloca", &[Elem::Pointer.times(1)])
            .with("elem_type", elem.stored().times(1).to_string())
            .with("alignment", "64 : i64");
        self.at_entry(&op, &[self.index(count as i64)])
    }
}

impl<'b> Value<'b> {
    /// The pointer with this integer address.
    pub fn to_pointer(self) -> Value<'b> {
        #[cfg(feature = "cuda")]
        if self.builder.target == crate::Target::GPU {
            return self.to_global_pointer();
        }
        self.builder.pure(Op::new("llvm.inttoptr", &[Elem::Pointer.times(1)]), &[self])
    }

    /// A pointer moved by `count` elements, or by a vector of counts.
    pub fn offset(self, elem: Elem, count: Value<'b>) -> Value<'b> {
        if count.as_int() == Some(0) {
            return self;
        }
        let op = Op::new("llvm.getelementptr", &[Elem::Pointer.times(count.ty.lanes)])
            .with("elem_type", elem.stored().times(1).to_string())
            .with("rawConstantIndices", format!("array<i32: {}>", i32::MIN));
        self.builder.pure(op, &[self, count])
    }

    /// Reads memory that doesn't change first, so the load may be shared and hoisted. It reads
    /// consecutive elements from a pointer, or gathers from a vector of them. Lanes outside `mask`
    /// are zero.
    pub fn read(self, ty: Ty, mask: Option<Value<'b>>) -> Value<'b> {
        let (op, operands) = self.load_op(ty, mask);
        self.builder.pure(op, &operands).loaded_as(ty.elem)
    }

    /// As [`Value::read`], but here and now.
    pub fn load(self, ty: Ty, mask: Option<Value<'b>>) -> Value<'b> {
        let (op, operands) = self.load_op(ty, mask);
        self.builder.effect(&op, &operands)[0].loaded_as(ty.elem)
    }

    fn loaded_as(self, elem: Elem) -> Value<'b> {
        if elem == Elem::BOOL { self.ne(0) } else { self }
    }

    fn load_op(self, ty: Ty, mask: Option<Value<'b>>) -> (Op, Vec<Value<'b>>) {
        let (b, elem) = (self.builder, ty.elem.stored());
        let op = |name, width| {
            Op::new(name, &[elem.times(ty.lanes)]).with("alignment", alignment(elem, width))
        };
        if self.is_scalar() && mask.is_none() {
            return (op("llvm.load", "i64"), vec![self]);
        }
        let name =
            if self.is_scalar() { "llvm.intr.masked.load" } else { "llvm.intr.masked.gather" };
        let mask = mask.unwrap_or(b.bool(true)).splat(ty.lanes);
        (op(name, "i32"), vec![self, mask, b.int(elem, 0).splat(ty.lanes)])
    }

    /// Writes a whole vector past the caches, if it is aligned.
    pub fn stream(self, value: Value<'b>) {
        let (b, bytes) = (self.builder, i64::from(value.elem().bits() / 8) * value.ty.lanes as i64);
        if bytes < 32 {
            return self.store(value, None);
        }
        let address = b.pure(Op::new("llvm.ptrtoint", &[Elem::I64.times(1)]), &[self]);
        let is_aligned = (address & (bytes.min(64) - 1)).eq(0);
        let op = Op::new("llvm.store", &[]).with("alignment", format!("{} : i64", bytes.min(64)));
        b.when(is_aligned, || drop(b.effect(&op.with("nontemporal", "unit"), &[value, self])));
        b.when(!is_aligned, || self.store(value, None));
    }

    /// Writes the lanes within `mask` to consecutive elements, or in order to a vector of pointers.
    pub fn store(self, value: Value<'b>, mask: Option<Value<'b>>) {
        let (b, value) = (self.builder, value.to(value.elem().stored()));
        let op = |name, width| Op::new(name, &[]).with("alignment", alignment(value.elem(), width));
        if self.is_scalar() && mask.is_none() {
            b.effect(&op("llvm.store", "i64"), &[value, self]);
        } else {
            let name = if self.is_scalar() {
                "llvm.intr.masked.store"
            } else {
                "llvm.intr.masked.scatter"
            };
            let mask = mask.unwrap_or(b.bool(true)).splat(value.ty.lanes);
            b.effect(&op(name, "i32"), &[value, self, mask]);
        }
    }
}
