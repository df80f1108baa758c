//! Builds operations into nested blocks, sharing and hoisting those without side effects.

use super::{Elem, Ty, Value};
use crate::Target;
use melior::Context;
use melior::ir::operation::{OperationBuilder, OperationLike};
use melior::ir::{self, Attribute, Block, BlockLike, Identifier, Location, Module, Region};
use melior::ir::{RegionLike, Type, ValueLike};
use mlir_sys::MlirValue;
use std::cell::RefCell;
use std::collections::HashMap;

/// An operation, short of its operands and regions.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Op {
    name: &'static str,
    /// In MLIR's syntax.
    attributes: Vec<(&'static str, String)>,
    results: Vec<Ty>,
}

impl Op {
    pub fn new(name: &'static str, results: &[Ty]) -> Op {
        Op { name, attributes: Vec::new(), results: results.to_vec() }
    }

    /// A call of one of LLVM's intrinsics that MLIR has no operation for.
    pub fn intrinsic(name: &str, arguments: usize, results: &[Ty]) -> Op {
        Op::new("llvm.call_intrinsic", results)
            .with("intrin", format!("\"llvm.{name}\""))
            .with("operandSegmentSizes", format!("array<i32: {arguments}, 0>"))
            .with("op_bundle_sizes", "array<i32>")
    }

    pub fn with(mut self, name: &'static str, attribute: impl Into<String>) -> Op {
        self.attributes.push((name, attribute.into()));
        self
    }
}

struct Definition {
    raw: MlirValue,
    /// The position of its block among the open ones.
    depth: usize,
}

/// A block that is still being filled. The operation that owns it is appended to the block around
/// it only once it is complete, so whatever is hoisted meanwhile lands before that.
struct Scope {
    block: Block<'static>,
    /// Whether it runs only under a condition, so that nothing may be hoisted out of it.
    guarded: bool,
}

/// The results of operations without side effects, by operation and operands.
type CommonResults = HashMap<(Op, Vec<usize>), Vec<usize>>;

/// Builds the functions of one module.
pub struct Builder {
    pub target: Target,
    scopes: RefCell<Vec<Scope>>,
    definitions: RefCell<Vec<Definition>>,
    /// One for each open block.
    shared: RefCell<Vec<CommonResults>>,
    types: RefCell<HashMap<Ty, Type<'static>>>,
    attributes: RefCell<HashMap<String, Attribute<'static>>>,
    module: Module<'static>,
    /// The last field, so that it outlives the others.
    context: Box<Context>,
}

impl Builder {
    /// The context must have the dialects loaded.
    pub fn new(context: Context, target: Target) -> Builder {
        let context = Box::new(context);
        let module = Module::new(Location::unknown(&context));
        Builder {
            target,
            scopes: RefCell::default(),
            definitions: RefCell::default(),
            shared: RefCell::default(),
            types: RefCell::default(),
            attributes: RefCell::default(),
            module,
            context,
        }
    }

    /// Lends the module that has been built.
    pub fn finish<T>(mut self, take: impl FnOnce(&Context, &mut Module<'_>) -> T) -> T {
        take(&self.context, &mut self.module)
    }

    fn context(&self) -> &'static Context {
        // SAFETY: the context is boxed and dropped last, and nothing that borrows it leaves this
        // file but regions, which `control` hands straight back.
        unsafe { &*std::ptr::from_ref(&*self.context) }
    }

    fn mlir_type(&self, ty: Ty) -> Type<'static> {
        let parse = || Type::parse(self.context(), &ty.to_string()).expect("a valid type");
        *self.types.borrow_mut().entry(ty).or_insert_with(parse)
    }

    fn attribute(&self, text: &str) -> Attribute<'static> {
        let parse = || Attribute::parse(self.context(), text).expect("a valid attribute");
        *self.attributes.borrow_mut().entry(text.to_owned()).or_insert_with(parse)
    }

    fn define(&self, raw: MlirValue, ty: Ty) -> Value<'_> {
        let mut definitions = self.definitions.borrow_mut();
        definitions.push(Definition { raw, depth: self.scopes.borrow().len() - 1 });
        Value { builder: self, id: definitions.len() - 1, ty, known: None }
    }

    /// Appends an operation to the innermost open block, or else to the module.
    pub fn effect<'b>(&'b self, op: &Op, operands: &[Value<'b>]) -> Vec<Value<'b>> {
        self.append(op, operands, Vec::new())
    }

    pub(super) fn append<'b>(
        &'b self,
        op: &Op,
        operands: &[Value<'b>],
        regions: Vec<Region<'static>>,
    ) -> Vec<Value<'b>> {
        let context = self.context();
        let operands: Vec<_> = (operands.iter())
            // SAFETY: a definition lives as long as its block, and blocks end up in the module.
            .map(|value| unsafe { ir::Value::from_raw(self.definitions.borrow()[value.id].raw) })
            .collect();
        let results: Vec<_> = op.results.iter().map(|&ty| self.mlir_type(ty)).collect();
        let attributes: Vec<_> = (op.attributes.iter())
            .map(|(name, text)| (Identifier::new(context, name), self.attribute(text)))
            .collect();
        let operation = OperationBuilder::new(op.name, Location::unknown(context))
            .add_operands(&operands)
            .add_results(&results)
            .add_attributes(&attributes)
            .add_regions_vec(regions)
            .build()
            .expect("an operation whose result types are given");
        let values = (op.results.iter().enumerate())
            .map(|(at, &ty)| self.define(operation.result(at).expect("a result").to_raw(), ty))
            .collect();
        match self.scopes.borrow().last() {
            Some(scope) => drop(scope.block.append_operation(operation)),
            None => drop(self.module.body().append_operation(operation)),
        }
        values
    }

    /// An operation with one result and no side effect.
    pub fn pure<'b>(&'b self, op: Op, operands: &[Value<'b>]) -> Value<'b> {
        self.once(op, operands, |op| self.effect(op, operands))[0]
    }

    /// Runs `build`, which depends on `inputs` alone, in the outermost block where it can stand,
    /// unless something of this name has been built from them already.
    pub fn once<'b>(
        &'b self,
        op: Op,
        inputs: &[Value<'b>],
        build: impl FnOnce(&Op) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let key = (op, inputs.iter().map(|input| input.id).collect::<Vec<_>>());
        let defined = inputs.iter().map(|input| self.definitions.borrow()[input.id].depth).max();
        let defined = defined.unwrap_or(0);
        if let Some(ids) = self.shared.borrow()[defined..].iter().find_map(|seen| seen.get(&key)) {
            let value = |(&id, &ty)| Value { builder: self, id, ty, known: None };
            return ids.iter().zip(&key.0.results).map(value).collect();
        }
        let guard = self.scopes.borrow().iter().rposition(|scope| scope.guarded);
        let depth = if inputs.is_empty() { 0 } else { defined.max(guard.unwrap_or(0)) };
        let inner_scopes = self.scopes.borrow_mut().split_off(depth + 1);
        let inner_shared = self.shared.borrow_mut().split_off(depth + 1);
        let values = build(&key.0);
        self.scopes.borrow_mut().extend(inner_scopes);
        let mut shared = self.shared.borrow_mut();
        shared[depth].insert(key, values.iter().map(|value| value.id).collect());
        shared.extend(inner_shared);
        values
    }

    /// Appends an operation to the function's first block.
    pub(super) fn at_entry<'b>(&'b self, op: &Op, operands: &[Value<'b>]) -> Value<'b> {
        let inner = self.scopes.borrow_mut().split_off(1);
        let value = self.effect(op, operands)[0];
        self.scopes.borrow_mut().extend(inner);
        value
    }

    /// A region of one block, which `fill` fills and ends.
    pub(super) fn region<'b>(
        &'b self,
        arguments: &[Ty],
        guarded: bool,
        fill: impl FnOnce(Vec<Value<'b>>),
    ) -> Region<'static> {
        let location = Location::unknown(self.context());
        let types: Vec<_> = arguments.iter().map(|&ty| (self.mlir_type(ty), location)).collect();
        let block = Block::new(&types);
        let raw = |at| block.argument(at).expect("an argument").to_raw();
        let raws: Vec<_> = (0..arguments.len()).map(raw).collect();
        self.scopes.borrow_mut().push(Scope { block, guarded });
        self.shared.borrow_mut().push(HashMap::new());
        fill(raws.into_iter().zip(arguments).map(|(raw, &ty)| self.define(raw, ty)).collect());
        self.shared.borrow_mut().pop();
        let region = Region::new();
        region.append_block(self.scopes.borrow_mut().pop().expect("the block just opened").block);
        region
    }

    /// An integer, wrapped into its type, or a whole float.
    pub fn int(&self, elem: Elem, value: i64) -> Value<'_> {
        if elem.is_float() {
            return self.float(elem, value as f64);
        }
        let spare = 64 - elem.bits();
        let signed = value << spare >> spare;
        let unsigned = ((value as u64) << spare >> spare) as i64;
        let text = match elem {
            Elem::BOOL => (signed != 0).to_string(),
            _ => format!("{signed} : {}", elem.times(1)),
        };
        self.constant(elem.times(1), text, Some(if elem.is_signed() { signed } else { unsigned }))
    }

    pub fn index(&self, value: i64) -> Value<'_> {
        self.int(Elem::I64, value)
    }

    pub fn bool(&self, value: bool) -> Value<'_> {
        self.int(Elem::BOOL, value.into())
    }

    pub fn float(&self, elem: Elem, value: f64) -> Value<'_> {
        let (bits, rounded) = (elem.precision().encode(value), elem.precision().round(value));
        let text = format!("{bits:#x} : {}", elem.times(1));
        self.constant(elem.times(1), text, Some(rounded.to_bits() as i64))
    }

    /// A vector of these integers, or a scalar if there is one.
    pub fn ints(&self, elem: Elem, values: &[i64]) -> Value<'_> {
        match values {
            &[only] => self.int(elem, only),
            _ => {
                let ty = elem.times(values.len());
                self.constant(ty, format!("dense<{values:?}> : {ty}"), None)
            }
        }
    }

    fn constant(&self, ty: Ty, text: String, known: Option<i64>) -> Value<'_> {
        Value { known, ..self.pure(Op::new("arith.constant", &[ty]).with("value", text), &[]) }
    }
}
