//! Runs each step of a loop over layers on the devices that hold its layer.
//!
//! The loop becomes one loop for each block of layers, its stage. What a stage computes gets an axis of
//! size 1 that lies on that stage's devices, so the others have empty blocks and nothing to do. Renaming
//! that axis hands a value to another stage. Devices wait only for what they receive, so the stages of
//! successive microbatches overlap.

mod sweep;

use super::editor::{Built, Editor, Source};
use crate::walk;
use axloom_core::Elementwise::Sub;
use axloom_core::{BlockBounds, MeshAxes, Scalar};
use axloom_ir::{Axis, Block, Node, Op, Reindex, Shape, TripCount, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use sweep::{Layers, Sweep};

/// The plan has a copy of the loop's body for each stage.
const MOST_STAGES: u64 = 64;
/// How often a loop's body is built to find out which of its carried values stay on a stage.
const MOST_TRIALS: usize = 4;
/// Each trial builds the inner loops again, so deeper ones get only one.
const MOST_DEPTH: usize = 4;

pub fn run_where_the_layers_lie(editor: &mut Editor) -> Built<()> {
    let source = editor.source.clone();
    let function = source.function;
    let ports = function.params.iter().zip(&function.body.params);
    let ports = ports.chain(function.results.iter().zip(&function.body.results));
    let split = ports.flat_map(|(port, &value)| {
        port.axes.iter().filter_map(move |(axis, mesh)| {
            let mesh = MeshAxes::from_iter(
                mesh.as_ref()?.iter().copied().filter(|&it| function.mesh.size(it) > 1),
            );
            let (size, devices) =
                (function.ty(value).shape.size(axis)?, function.mesh.extent(&mesh) as u64);
            // Uneven blocks make each layer a stage.
            let count = if size.is_multiple_of(devices) { devices } else { size };
            (devices > 1 && size > 1).then(|| Layers { axis: axis.clone(), size, mesh, count })
        })
    });
    let (split, mut nodes) = (Vec::from_iter(split), walk::nodes(function));
    // All devices meet at an output, so stages could not overlap round one.
    if nodes.iter().any(|(node, _)| matches!(node.op, Op::Loop(_)) && node.has_output()) {
        return Ok(());
    }
    nodes.retain(|(node, _)| matches!(node.op, Op::Loop(_)));
    let is_swept =
        |layers: &&Layers| nodes.iter().any(|(node, _)| Sweep::of(&source, node, layers).is_some());
    let Some(layers) = split.iter().filter(|it| it.count <= MOST_STAGES).find(is_swept) else {
        return Ok(());
    };
    let rivals = split.iter().filter(|other| other.mesh.iter().any(|it| layers.mesh.contains(it)));
    let mut stager = Stager {
        source: &source,
        layers,
        rivals: rivals.map(|it| it.axis.written().to_owned()).collect(),
        axes: Vec::from_iter(
            (0..layers.count).map(|nth| Axis::new(&format!("{}'s{nth}", layers.axis))),
        ),
        new: FxHashMap::default(),
        pieces: FxHashMap::default(),
        depth: 0,
    };
    for (nth, axis) in stager.axes.iter().enumerate() {
        let bounds = BlockBounds { of: layers.count, mul: 1, add: -(nth as i64), div: 1 };
        editor.stages.insert(axis.clone(), (layers.mesh.clone(), bounds));
    }
    editor.rebuild(|editor, body| {
        let results = stager.block(editor, body, None)?;
        results.into_iter().map(|result| stager.moved(editor, result, None)).collect()
    })
}

/// The stage whose loop is being built.
#[derive(Clone, Copy)]
struct Within<'s> {
    sweep: &'s Sweep,
    stage: usize,
}

struct Stager<'a, 'f> {
    source: &'a Source<'f>,
    layers: &'a Layers,
    /// The axes that the signature splits over the stages. What has one doesn't move to a single stage.
    rivals: FxHashSet<String>,
    /// That of each stage.
    axes: Vec<Axis>,
    /// What stands for each old value now. A parameter of the function stands for itself.
    new: FxHashMap<Value, Value>,
    /// For the stacks that staged loops have filled: their axis, and each stage's part.
    pieces: FxHashMap<Value, (Axis, Vec<Value>)>,
    depth: usize,
}

impl Stager<'_, '_> {
    fn get(&self, old: Value) -> Value {
        self.new.get(&old).copied().unwrap_or(old)
    }

    fn stage_of(&self, editor: &Editor, value: Value) -> Option<usize> {
        let name = editor.shape(value).names().find(|axis| editor.stages.contains_key(*axis))?;
        self.axes.iter().position(|axis| axis == name)
    }

    fn has_rival(&self, shape: &Shape) -> bool {
        shape.names().any(|axis| self.rivals.contains(axis.written()) && !self.axes.contains(axis))
    }

    /// A value on one stage, or on none in particular.
    fn moved(&self, editor: &mut Editor, value: Value, to: Option<usize>) -> Built {
        match (self.stage_of(editor, value), to) {
            (None, None) => Ok(value),
            (None, Some(to)) => {
                editor.broadcast(value, &Shape::from_iter([(self.axes[to].clone(), 1)]))
            }
            (Some(from), None) => editor.read(value, Reindex::point(&self.axes[from], 0)),
            (Some(from), Some(to)) => editor.rename(value, &self.axes[from], &self.axes[to]),
        }
    }

    fn block(
        &mut self,
        editor: &mut Editor,
        block: &Block,
        within: Option<Within>,
    ) -> Built<Vec<Value>> {
        for node in &block.nodes {
            editor.site = node.site.clone();
            let outputs = match &node.op {
                Op::Loop(_)
                    if within.is_none()
                        && let Some(sweep) = Sweep::of(self.source, node, self.layers) =>
                {
                    self.sweep(editor, node, &sweep)?
                }
                Op::Loop(_) => {
                    let inputs = Vec::from_iter(node.inputs.iter().map(|&it| self.get(it)));
                    self.repeat(editor, node, node.op.clone(), inputs, within)?
                }
                Op::Branch => self.branch(editor, node, within)?,
                _ => self.node(editor, node, within)?,
            };
            self.new.extend(node.outputs.iter().copied().zip(outputs));
        }
        Ok(block.results.iter().map(|&result| self.get(result)).collect())
    }

    /// An op runs on the stage of its operands.
    fn node(
        &mut self,
        editor: &mut Editor,
        node: &Node,
        within: Option<Within>,
    ) -> Built<Vec<Value>> {
        let mut inputs = Vec::from_iter(node.inputs.iter().map(|&it| self.get(it)));
        if let Some(Within { sweep, stage }) = within {
            let table = node.inputs.first().copied().unwrap_or(node.outputs[0]);
            if sweep.indices.contains(&node.outputs[0]) {
                return Ok(inputs);
            } else if let Some((k, axis)) = sweep.axis(self.source, node, self.layers.size) {
                let is_layer = matches!(node.op, Op::Gather(_))
                    && axis.written() == self.layers.axis.written()
                    && self.stage_of(editor, inputs[0]).is_none();
                let piece = self.piece(table, axis, stage);
                if sweep.versions.contains(&table)
                    || piece.is_some() && matches!(node.op, Op::Gather(_))
                {
                    inputs[0] = piece.unwrap_or(inputs[0]);
                    inputs[k] = self.local(editor, inputs[k], stage)?;
                } else if is_layer {
                    let all = self.split(editor, inputs[0], axis)?;
                    inputs[0] = self.cut(editor, all, stage)?;
                    inputs[k] = self.local(editor, inputs[k], stage)?;
                }
            }
        }
        let first = inputs.iter().find_map(|&it| self.stage_of(editor, it));
        let is_pinned = matches!(&node.op, Op::Shard(pins) if pins.iter().flat_map(|it| &it.1).any(|it| self.layers.mesh.contains(it)));
        let is_spread =
            |&it: &Value| self.stage_of(editor, it).is_none() && self.has_rival(editor.shape(it));
        let leaves = is_pinned || (within.is_none() && inputs.iter().any(is_spread));
        let stage = first.filter(|_| !leaves).map(|first| within.map_or(first, |it| it.stage));
        for (k, input) in inputs.iter_mut().enumerate() {
            let must_have =
                (k == 0 && matches!(node.op, Op::Scatter { .. })) || node.outputs.len() > 1;
            if must_have || self.stage_of(editor, *input).is_some() {
                *input = self.moved(editor, *input, stage)?;
            }
        }
        editor.emit_all(node.op.clone(), &inputs)
    }

    fn piece(&self, stack: Value, axis: &Axis, stage: usize) -> Option<Value> {
        self.pieces.get(&stack).filter(|it| it.0 == *axis).map(|it| it.1[stage])
    }

    fn per_stage(&self) -> u64 {
        self.layers.size / self.layers.count
    }

    /// A layer's position within its stage.
    fn local(&self, editor: &mut Editor, index: Value, stage: usize) -> Built {
        editor.with_int(Sub, index, (stage as u64 * self.per_stage()).into())
    }

    fn all_stages(&self) -> Axis {
        Axis::new(&format!("{}'s", self.layers.axis))
    }

    fn split(&self, editor: &mut Editor, stack: Value, axis: &Axis) -> Built {
        let (outer, inner) =
            ((self.all_stages(), self.layers.count), (axis.clone(), self.per_stage()));
        editor.emit(Op::Split { axis: axis.clone(), outer, inner }, &[stack])
    }

    fn cut(&self, editor: &mut Editor, all: Value, stage: usize) -> Built {
        let own = editor.read(all, Reindex::run(&self.all_stages(), stage as i64, 1))?;
        editor.rename(own, &self.all_stages(), &self.axes[stage])
    }

    fn sweep(&mut self, editor: &mut Editor, node: &Node, sweep: &Sweep) -> Built<Vec<Value>> {
        editor.fire();
        let (count, per_stage) = (self.axes.len(), self.per_stage());
        let mut carried = Vec::from_iter(node.inputs.iter().map(|&it| self.get(it)));
        let mut pieces = Vec::new();
        for (k, axis) in &sweep.stacks {
            let whole = self.moved(editor, carried[*k], None)?;
            let all = self.split(editor, whole, axis)?;
            let piece = |stage| match (
                self.piece(node.inputs[*k], axis, stage),
                self.source.constant(node.inputs[*k]),
            ) {
                (Some(piece), _) => Ok(piece),
                (_, Some(number)) => {
                    let (number, mut shape) =
                        (editor.constant(number)?, editor.shape(whole).clone());
                    shape.set(axis.clone(), per_stage);
                    shape.set(self.axes[stage].clone(), 1);
                    editor.broadcast(number, &shape)
                }
                _ => self.cut(editor, all, stage),
            };
            pieces.push((0..count).map(piece).collect::<Built<Vec<_>>>()?);
        }
        for nth in 0..count {
            let stage = if sweep.is_backward { count - 1 - nth } else { nth };
            let first =
                stage as u64 * per_stage + if sweep.is_backward { per_stage - 1 } else { 0 };
            for &k in &sweep.counters {
                carried[k] =
                    editor.constant(Scalar::int(editor.ty(carried[k]).dtype, first.into()))?;
            }
            sweep.stacks.iter().zip(&pieces).for_each(|((k, _), own)| carried[*k] = own[stage]);
            let op = Op::Loop(TripCount::Fixed(per_stage));
            carried = self.repeat(editor, node, op, carried, Some(Within { sweep, stage }))?;
            sweep.stacks.iter().zip(&mut pieces).for_each(|((k, _), own)| own[stage] = carried[*k]);
        }
        let all = self.all_stages();
        for ((k, axis), pieces) in sweep.stacks.iter().zip(pieces) {
            let mut padded = Vec::new();
            for (stage, &piece) in pieces.iter().enumerate() {
                let pad = Reindex::run(&self.axes[stage], -(stage as i64), count as u64);
                let piece = editor.read(piece, pad)?;
                padded.push(editor.rename(piece, &self.axes[stage], &all)?);
            }
            let joined = editor.stack(&padded, &all)?;
            let merge = Op::Merge { outer: all.clone(), inner: axis.clone(), axis: axis.clone() };
            carried[*k] = editor.emit(merge, &[joined])?;
            self.pieces.insert(node.outputs[*k], (axis.clone(), pieces));
        }
        Ok(carried)
    }

    /// A carried value stays on the stage that works it out.
    fn repeat(
        &mut self,
        editor: &mut Editor,
        node: &Node,
        op: Op,
        starts: Vec<Value>,
        within: Option<Within>,
    ) -> Built<Vec<Value>> {
        let body = &node.blocks[0];
        // Every device must see a `while` loop's condition.
        let may_stay = |k: usize| k > 0 || !matches!(op, Op::Loop(count) if count.has_condition());
        let own = |(k, &start): (usize, &Value)| {
            self.stage_of(editor, start)
                .filter(|_| may_stay(k))
                .map(|own| within.map_or(own, |it| it.stage))
        };
        let mut stages = Vec::from_iter(starts.iter().enumerate().map(own));
        self.depth += 1;
        let mut trials = if self.depth > MOST_DEPTH { 1 } else { MOST_TRIALS };
        loop {
            trials -= 1;
            let inputs =
                starts.iter().zip(&stages).map(|(&start, &to)| self.moved(editor, start, to));
            let inputs = inputs.collect::<Built<Vec<_>>>()?;
            let [params, outputs] = [(); 2].map(|()| {
                Vec::from_iter(inputs.iter().map(|&it| editor.value(editor.ty(it).clone())))
            });
            self.new.extend(body.params.iter().copied().zip(params.iter().copied()));
            let mut found = stages.clone();
            let block = editor.block(params, |editor| {
                let results = self.block(editor, body, within)?;
                for (k, &result) in results.iter().enumerate().filter(|it| may_stay(it.0)) {
                    found[k] = found[k].or(self.stage_of(editor, result));
                }
                results
                    .iter()
                    .zip(&stages)
                    .map(|(&result, &to)| self.moved(editor, result, to))
                    .collect()
            })?;
            if found == stages || trials == 0 {
                editor.push(op, &inputs, &outputs, vec![block]);
                self.depth -= 1;
                return Ok(outputs);
            }
            stages = found;
        }
    }

    /// Every device must see the condition. Within a stage, results that either side leaves there stay.
    fn branch(
        &mut self,
        editor: &mut Editor,
        node: &Node,
        within: Option<Within>,
    ) -> Built<Vec<Value>> {
        let condition = self.moved(editor, self.get(node.inputs[0]), None)?;
        let sides = node
            .blocks
            .iter()
            .map(|side| editor.block(Vec::new(), |it| self.block(it, side, within)));
        let sides = sides.collect::<Built<Vec<_>>>()?;
        let stage = |k: usize| sides.iter().find_map(|side| self.stage_of(editor, side.results[k]));
        let stages = Vec::from_iter((0..node.outputs.len()).map(stage));
        let finish = |side: Block| {
            editor.block(Vec::new(), |editor| {
                editor.nodes = side.nodes;
                side.results
                    .iter()
                    .zip(&stages)
                    .map(|(&result, &to)| self.moved(editor, result, to))
                    .collect()
            })
        };
        let sides = sides.into_iter().map(finish).collect::<Built<Vec<_>>>()?;
        let outputs =
            Vec::from_iter(sides[0].results.iter().map(|&it| editor.value(editor.ty(it).clone())));
        editor.push(Op::Branch, &[condition], &outputs, sides);
        Ok(outputs)
    }
}
