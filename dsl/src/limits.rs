//! Bounds on a program's text and on its expansion. Those on tensors are in `axloom_core::limits`.

/// Bytes of text, includes and all.
pub const SOURCE_BYTES: usize = 4 << 20;
/// Files of one program.
pub const FILES: usize = 256;
/// Brackets, prefix and postfix operators and `else if`s inside one another.
pub const NESTING: usize = 256;
/// Helper calls inside one another.
pub const CALL_DEPTH: usize = 1024;
/// Expressions inside one another, counted through helper calls.
pub const EXPRESSION_DEPTH: usize = 8192;
/// Loops and run-time branches inside one another, counted through helper calls.
pub const CONTROL_DEPTH: usize = 32;
/// Operations of an entry point, with its helpers inlined and its gradients expanded.
pub const OPERATIONS: usize = axloom_ir::MOST_OPERATIONS;
/// Expressions that are evaluated to check a program, or to expand an entry point.
pub const EXPRESSIONS: usize = 2_000_000;
/// Items between one pair of brackets: arguments, fields and the like.
pub const LIST_ITEMS: usize = 1024;
/// Parts of a tuple, with those of the tuples and structs in it.
pub const TUPLE_PARTS: usize = 4096;
/// Structs inside one another.
pub const STRUCT_DEPTH: usize = 16;
/// Errors that are reported at once.
pub const ERRORS: usize = 50;

/// The elements of one table.
pub const TABLE_ELEMENTS: usize = 1 << 16;
