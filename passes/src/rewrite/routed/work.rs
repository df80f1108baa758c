//! What the owners do with the elements that arrive in a round.

use super::regions::{Regions, Trip};
use super::routing::Routing;
use crate::rewrite::editor::{Built, Editor, after};
use crate::walk;
use axloom_core::DType;
use axloom_core::Elementwise::{Mul, Select};
use axloom_core::ScatterOp;
use axloom_ir::{Axis, Node, Op, Value};
use rustc_hash::FxHashMap;

pub struct Work<'a> {
    routing: &'a Routing,
    regions: &'a Regions<'a, 'a>,
    trip: &'a Trip,
    /// For each routed op, by its position, the names that pin its table's split axes.
    names: FxHashMap<usize, Vec<(Axis, Axis)>>,
    /// The table under those names, for each gather and the first scatter of each chain.
    tables: FxHashMap<usize, Value>,
}

impl<'a> Work<'a> {
    /// It readies the tables before the first round, so that a halo is fetched once.
    pub fn new(
        editor: &mut Editor,
        routing: &'a Routing,
        regions: &'a Regions<'a, 'a>,
        trip: &'a Trip,
    ) -> Built<Work<'a>> {
        let mut work = Work {
            routing,
            regions,
            trip,
            names: FxHashMap::default(),
            tables: FxHashMap::default(),
        };
        for &at in &trip.nodes {
            let node = &regions.block.nodes[at];
            let (Op::Gather(axes) | Op::Scatter { axes, .. }, Some(seed)) =
                (&node.op, regions.seeds.get(&at))
            else {
                continue;
            };
            let mut names = Vec::new();
            for (nth, (spread, pin)) in seed.spreads.iter().zip(&routing.pins).enumerate() {
                let pinned = Axis::new(&format!(
                    "{}'{}.{nth}",
                    axes[spread.k].written(),
                    routing.devices.axis
                ));
                editor.pins.insert(pinned.clone(), pin.clone());
                names.push((axes[spread.k].clone(), pinned));
            }
            let chain = trip.updates.iter().find(|chain| chain.contains(&at));
            if chain.is_none_or(|chain| chain[0] == at) {
                let dtypes =
                    chain.into_iter().flatten().map(|&at| work.sum_dtype(&regions.block.nodes[at]));
                let dtype =
                    dtypes.max_by_key(|it| it.bytes()).unwrap_or(editor.ty(node.inputs[0]).dtype);
                let table = editor.cast(node.inputs[0], dtype)?;
                work.tables.insert(at, editor.emit(Op::Rename(names.clone()), &[table])?);
            }
            work.names.insert(at, names);
        }
        Ok(work)
    }

    /// That of all the rounds together.
    fn sum_dtype(&self, scatter: &Node) -> DType {
        let function = self.regions.source.function;
        let table = function.ty(scatter.outputs[0]);
        let domain = walk::domain_shape(&scatter.op, &walk::input_types(function, scatter), table);
        let Op::Scatter { axes, scatter_op: ScatterOp::Add } = &scatter.op else {
            return table.dtype;
        };
        let is_product = match (
            &scatter.inputs[..],
            self.regions.source.definitions[scatter.inputs[axes.len() + 1]],
        ) {
            (&[table, index, _], Some(Node { op: Op::Map(Mul), inputs, .. })) => {
                walk::adds_outer_products(
                    &axes[0],
                    [table, index, inputs[0], inputs[1]].map(|it| function.ty(it)),
                )
            }
            _ => false,
        };
        let is_grouped = is_product && self.regions.survey.options.target.product_views;
        if is_grouped { table.dtype } else { walk::sum_dtype(table, &domain) }
    }

    pub fn updated_tables(&self) -> impl Iterator<Item = Value> {
        self.trip.updates.iter().map(|chain| self.tables[&chain[0]])
    }

    /// Takes the payloads and the updated tables, and gives the next versions of those tables, and the answers.
    pub fn on_slots(
        &self,
        editor: &mut Editor,
        arrived: Vec<Value>,
        tables: &[Value],
        is_filled: Value,
    ) -> Built<[Vec<Value>; 2]> {
        let mut values = FxHashMap::from_iter(self.trip.payloads.iter().copied().zip(arrived));
        let (mut tables, site) = (tables.to_vec(), editor.site.clone());
        let slots = editor.shape(is_filled).size(&self.routing.devices.slot).unwrap_or(0);
        for &at in &self.trip.nodes {
            let (node, mut op) =
                (&self.regions.block.nodes[at], self.regions.block.nodes[at].op.clone());
            let mut inputs =
                Vec::from_iter(node.inputs.iter().map(|it| *values.get(it).unwrap_or(it)));
            let chain = self.trip.updates.iter().position(|chain| chain.contains(&at));
            editor.site = node.site.clone();
            match &mut op {
                Op::Gather(axes) | Op::Scatter { axes, .. }
                    if let Some(names) = self.names.get(&at) =>
                {
                    *axes = axes.iter().map(|axis| after(names, axis)).collect();
                    inputs[0] = chain.map_or_else(|| self.tables[&at], |nth| tables[nth]);
                    let index = &mut inputs[self.regions.seeds[&at].spreads[0].k + 1];
                    *index = masked(editor, *index, is_filled)?;
                }
                // The check was made where the element came from.
                Op::Check(_) => op = Op::Rename(Vec::new()),
                Op::Broadcast(added) => {
                    *added = self.routing.in_slots(self.regions, node.outputs[0], slots)?;
                    editor.shape(inputs[0]).names().for_each(|axis| _ = added.remove(axis));
                }
                Op::Rename(pairs) => pairs.retain(|(from, _)| editor.shape(inputs[0]).has(from)),
                _ => {}
            }
            match (chain, &mut inputs[..]) {
                (Some(nth), [table, .., update]) => {
                    *update = editor.cast(*update, editor.ty(*table).dtype)?;
                    tables[nth] = editor.emit(op, &inputs)?;
                }
                _ => _ = values.insert(node.outputs[0], editor.emit(op, &inputs)?),
            }
        }
        editor.site = site;
        Ok([tables, self.trip.answers.iter().map(|answer| values[answer]).collect()])
    }

    /// Defines the program's tables, from their versions after the last round.
    pub fn finish(&self, editor: &mut Editor, tables: &[Value]) -> Built<()> {
        self.trip.updates.iter().zip(tables).try_for_each(|(chain, &table)| {
            let old = self.regions.block.nodes[chain[chain.len() - 1]].outputs[0];
            let names =
                self.names[&chain[0]].iter().map(|(own, pinned)| (pinned.clone(), own.clone()));
            let table = editor.emit(Op::Rename(names.collect()), &[table])?;
            let table = editor.cast(table, editor.ty(old).dtype)?;
            editor.define(old, table)
        })
    }
}

/// Gives each empty slot an index that no table has.
fn masked(editor: &mut Editor, index: Value, is_filled: Value) -> Built {
    let index =
        if editor.ty(index).dtype == DType::U32 { editor.cast(index, DType::I64)? } else { index };
    let nowhere = editor.int(editor.ty(index).dtype, -1)?;
    editor.map(Select, &[is_filled, index, nowhere])
}
