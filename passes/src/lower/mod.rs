//! From the placed program to one SPMD program: fused kernels, library calls and exchanges.

mod body;
mod calls;
mod draft;
mod expression;
mod kernels;
mod lifetimes;
mod nest;
mod operand;
mod point;
mod reach;
mod scatter;

pub use draft::Draft;
pub use lifetimes::{add_fetches_and_allocations, add_frees};

use crate::order::through;
use crate::placed::{Block, Collective, Kind, Node, Placed};
use crate::schedule::Fusion;
use crate::walk::PerValue;
use axloom_core::kernel::Kernel;
use axloom_core::plan::{
    self, Access, Buffer, BufferId, Coord, Exchange, ExchangeId, Overlap, Pattern, Plan, Port,
    Site, Step, Transform,
};
use axloom_ir::library::Fft;
use axloom_ir::{self as ir, Axis, Op, Reindex, TripCount, Value};
use point::{Index, Point};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Lowering<'p> {
    placed: &'p Placed,
    fusion: &'p Fusion<'p>,
    plan: Plan,
    drafts: Vec<Draft>,
    buffer_of: PerValue<BufferId>,
    /// Those of the block under way.
    steps: Vec<Step>,
    /// The one exchange that serves all of that block's windows on a buffer.
    halos: FxHashMap<BufferId, ExchangeId>,
}

/// A plan that allocates, frees and fetches nothing yet. Each launch has the number of a draft.
#[derive(Clone)]
pub struct Lowered {
    pub plan: Plan,
    pub drafts: Vec<Draft>,
}

impl Lowered {
    /// The plan, with a kernel for each launch.
    pub fn finish(mut self) -> (Plan, Vec<Kernel>) {
        let numbered = self.plan.launches_mut().into_iter().enumerate();
        let drafts = Vec::from_iter(
            numbered.map(|(number, launch)| std::mem::replace(&mut launch.kernel, number)),
        );
        let kernels =
            drafts.into_iter().map(|draft| self.drafts[draft].finish(&self.plan, 0).0).collect();
        (self.plan, kernels)
    }
}

pub fn lower(placed: &Placed, fusion: &Fusion) -> Lowered {
    let mut lowering = Lowering {
        placed,
        fusion,
        plan: Plan { name: placed.name.clone(), mesh: placed.mesh.clone(), ..Plan::default() },
        drafts: Vec::new(),
        buffer_of: PerValue::new(placed.tensors.len(), BufferId::MAX),
        steps: Vec::new(),
        halos: FxHashMap::default(),
    };
    for (port, &param) in placed.params.iter().zip(&placed.body.params) {
        let port = lowering.port(port, param);
        lowering.buffer_of[param] = port.buffer;
        lowering.plan.params.push(port);
    }
    let results = placed.results.iter().zip(&placed.body.results);
    lowering.plan.results = results.map(|(port, &result)| lowering.port(port, result)).collect();
    let targets: Vec<BufferId> = lowering.plan.results.iter().map(|port| port.buffer).collect();
    lowering.plan.steps = lowering.block(&placed.body, &targets);
    lowering.plan.results.truncate(placed.results.iter().filter(|port| !port.is_order()).count());
    Lowered { plan: lowering.plan, drafts: lowering.drafts }
}

impl<'p> Lowering<'p> {
    fn add_buffer(&mut self, buffer: Buffer) -> BufferId {
        self.plan.buffers.push(buffer);
        self.plan.buffers.len() - 1
    }

    fn buffer_like(&mut self, value: Value, label: String) -> BufferId {
        let (ty, placement) = (self.placed.ty(value), self.placed.placement(value));
        let axes =
            placement.order.iter().map(|axis| self.placed.alias(value, axis).to_string()).collect();
        self.add_buffer(Buffer {
            label,
            dtype: ty.dtype,
            axes,
            layout: placement.in_memory(&ty.shape),
        })
    }

    fn port(&mut self, port: &ir::Port, value: Value) -> Port {
        let buffer = self.buffer_like(value, port.name.clone());
        self.plan.buffers[buffer].axes =
            port.axes.iter().map(|(axis, _)| axis.to_string()).collect();
        Port { name: port.name.clone(), buffer, donated: port.donated }
    }

    fn define(&mut self, value: Value, site: &Site) -> BufferId {
        let name = self.placed.tensor(value).name.clone();
        self.buffer_of[value] =
            self.buffer_like(value, name.unwrap_or_else(|| format!("value at {site}")));
        self.buffer_of[value]
    }

    fn define_output(&mut self, node: &Node) -> BufferId {
        self.define(node.outputs[0], &node.site)
    }

    fn access(&self, value: Value, coord: impl Fn(&Axis) -> Coord) -> Access {
        Access::read(self.buffer_of[value], self.placed.placement(value).order.iter().map(coord))
    }

    /// The steps of a block, which end by handing its results to `targets`.
    fn block(&mut self, block: &Block, targets: &[BufferId]) -> Vec<Step> {
        let outer = (std::mem::take(&mut self.steps), std::mem::take(&mut self.halos));
        let own: FxHashSet<Value> =
            block.nodes.iter().flat_map(|node| node.outputs.clone()).collect();
        let loaders: Vec<_> = block.nodes.iter().map(|node| self.loader(node, &own)).collect();
        let absorbed: FxHashSet<Value> =
            loaders.iter().flatten().map(|node| node.outputs[0]).collect();
        for (node, loader) in block.nodes.iter().zip(&loaders) {
            if self.fusion.is_stored[node.outputs[0]] && !absorbed.contains(&node.outputs[0]) {
                self.node(node, loader);
            }
        }
        self.hand_on(&block.results, targets);
        self.halos = outer.1;
        std::mem::replace(&mut self.steps, outer.0)
    }

    /// A move that only a transform takes becomes that transform's way of loading its tiles. This
    /// gives the renamings from the transform back to such a move among the block's `own`, and it.
    fn loader(&self, node: &Node, own: &FxHashSet<Value>) -> Vec<&'p Node> {
        let (mut chain, mut reader) = (Vec::new(), node);
        while matches!(node.kind, Kind::Transform(_))
            && let input = reader.inputs[0]
            && own.contains(&input)
            && self.fusion.uses[input] == 1
            && let Some(before) = self.fusion.definitions[input]
        {
            chain.push(before);
            match before.kind {
                Kind::Move(_)
                    if self.placed.placement(before.inputs[0]).layout.partial.is_none() =>
                {
                    return chain;
                }
                Kind::Op(Op::Rename(_) | Op::Shard(_)) => reader = before,
                _ => break,
            }
        }
        Vec::new()
    }

    /// All at once: a loop may give one carried value's storage to another.
    fn hand_on(&mut self, values: &[Value], targets: &[BufferId]) {
        let mut last = Vec::new();
        for (&value, &to) in values.iter().zip(targets) {
            let mut from = self.buffer_of[value];
            if from != to && targets.contains(&from) {
                let aside = self.add_buffer(self.plan.buffers[from].clone());
                self.steps.push(Step::Share { from, to: aside });
                from = aside;
            }
            last.extend((from != to).then_some(Step::Share { from, to }));
        }
        self.steps.extend(last);
    }

    fn node(&mut self, node: &Node, loader: &[&Node]) {
        match &node.kind {
            Kind::Generate if self.is_zero(node.inputs[0]) => {
                let buffer = self.define_output(node);
                self.steps.push(Step::Clear(buffer));
            }
            Kind::Move(_) => {
                let (source, target) =
                    (self.moved(&[node], node.outputs[0]), self.define_output(node));
                self.steps.push(Step::Copy { source, target });
            }
            Kind::Transform(stages) => self.transform(node, stages, &[&[node], loader].concat()),
            Kind::Grouped { axis, adds, .. } => self.grouped(node, axis, *adds),
            Kind::Op(Op::Loop(trip_count)) => self.repeat(node, *trip_count),
            Kind::Op(Op::Branch) => {
                let targets: Vec<_> =
                    node.outputs.iter().map(|&v| self.define(v, &node.site)).collect();
                let [then, otherwise] = [0, 1].map(|side| self.block(&node.blocks[side], &targets));
                self.steps.push(Step::Branch {
                    condition: self.buffer_of[node.inputs[0]],
                    then,
                    otherwise,
                });
            }
            Kind::Op(_) if let Some(member) = self.placed.library_call(node) => {
                self.call(node, member)
            }
            Kind::Op(op) if let Some(axes) = op.reduced_axes() => self.reduce(node, axes),
            Kind::Op(Op::Scatter { axes, scatter_op }) => self.scatter(node, axes, *scatter_op),
            Kind::Op(Op::Scan { axis, reduce_op, reverse }) => {
                self.scan(node, axis, *reduce_op, *reverse)
            }
            Kind::Op(_)
                if let Some(from) =
                    self.relabelled(node, &self.placed.placement(node.outputs[0]).order) =>
            {
                let to = self.define(node.outputs[0], &node.site);
                self.steps.push(Step::Share { from: self.buffer_of[from], to });
            }
            Kind::Generate | Kind::Op(_) => self.store(node),
        }
    }

    fn is_zero(&self, value: Value) -> bool {
        self.fusion.definitions[value].is_some_and(|node| match node.kind {
            Kind::Op(Op::Const(constant)) => constant.is_zero(),
            Kind::Op(Op::Broadcast(_)) => self.is_zero(node.inputs[0]),
            _ => false,
        })
    }

    /// The stored value that has the same bytes as a node's output in this order, wherever that has any.
    fn relabelled(&self, node: &Node, order: &[Axis]) -> Option<Value> {
        let Kind::Op(op) = &node.kind else { return None };
        let input = *node.inputs.first()?;
        // A slice of one device's whole block leaves the others nothing, as a stage's part of a stack does.
        let is_one_block = |read: &Reindex| {
            let from = self.placed.sharding(input, &read.axis);
            let is_per_device = from.size == self.plan.mesh.extent(&from.mesh) as u64;
            read.size == Some(1)
                && is_per_device
                && from.bounds.is_none()
                && !self.placed.reaches(node)
        };
        match op {
            Op::Rename(_) | Op::Shard(_) | Op::Split { .. } | Op::Merge { .. } => {}
            Op::Window(reads) if reads.iter().all(is_one_block) => {}
            _ => return None,
        }
        let before = through(op, order, false);
        // A split's parts must lie together, the outer first.
        (*through(op, &before, true) == *order).then_some(())?;
        match self.fusion.definitions[input].filter(|_| !self.fusion.is_stored[input]) {
            Some(earlier) => self.relabelled(earlier, &before),
            None => (self.placed.placement(input).order == before).then_some(input),
        }
    }

    /// Reads the input of the last of some nodes along the axes of `target`, through the renamings
    /// before it, and through its collective if it is one.
    fn moved(&mut self, nodes: &[&Node], target: Value) -> Access {
        let (mut point, last) = (Point::default(), nodes[nodes.len() - 1]);
        let order = self.placed.placement(target).order.iter();
        order.enumerate().for_each(|(dim, axis)| point.set(axis, Index::along(dim)));
        for node in nodes {
            if let Kind::Op(op) = &node.kind {
                point = point.before(op);
            }
        }
        let mut access = self.access(last.inputs[0], |axis| point.at(axis).coord(false));
        if let Kind::Move(Some(collective)) = &last.kind {
            access.exchange = Some(self.exchange(last, collective.clone()));
        }
        access
    }

    fn exchange(
        &mut self,
        node: &Node,
        Collective { pattern, mesh, reason }: Collective,
    ) -> ExchangeId {
        let (buffer, site) = (self.buffer_of[node.inputs[0]], node.site.clone());
        self.plan.exchanges.push(Exchange {
            buffer,
            pattern,
            mesh,
            site,
            reason,
            seconds: 0.0,
            overlap: Overlap::default(),
        });
        self.plan.exchanges.len() - 1
    }

    /// The exchange that brings a window the elements that other devices hold, if it reads any.
    fn halo_exchange(&mut self, node: &Node, reads: &[Reindex]) -> Option<ExchangeId> {
        let (input, remote) = (node.inputs[0], self.placed.remote_reads(node, reads));
        let first = remote.first()?;
        let sharding = self.placed.sharding(input, &first.axis);
        let pattern = match first.size {
            None => Pattern::AllGather,
            Some(_) if first.step < 0 || self.placed.extent(&sharding) == 1 => Pattern::Permute,
            Some(_) => Pattern::Halo,
        };
        let buffer = self.buffer_of[input];
        let id = self.halos.get(&buffer).copied().unwrap_or_else(|| {
            let reason = format!(
                "a shift or slice along `{}` crosses the blocks' edges",
                self.placed.alias(input, &first.axis).written()
            );
            self.exchange(node, Collective { pattern, mesh: sharding.mesh, reason })
        });
        self.halos.insert(buffer, id);
        let exchange = &mut self.plan.exchanges[id];
        exchange
            .mesh
            .extend(remote.iter().flat_map(|read| self.placed.sharding(input, &read.axis).mesh));
        exchange.mesh.sort();
        exchange.mesh.dedup();
        Some(id)
    }

    fn transform(&mut self, node: &Node, stages: &[Fft], loader: &[&Node]) {
        let order = &self.placed.placement(node.outputs[0]).order;
        let position = |axis: &Axis| order.iter().position(|own| own == axis).unwrap_or_default();
        let work = Fft::joint_work(stages, &self.placed.ty(node.inputs[0]).shape);
        let stages = Fft::stages(stages, &position);
        let (source, target) = (self.moved(loader, node.outputs[0]), self.define_output(node));
        let transform = Transform { source, target, stages };
        self.steps.push(Step::Library(transform.into_call(&self.plan, work, node.site.clone())));
    }

    fn repeat(&mut self, node: &Node, trip_count: TripCount) {
        let body = &node.blocks[0];
        let carried: Vec<_> =
            node.outputs.iter().map(|&output| self.define(output, &node.site)).collect();
        body.params
            .iter()
            .zip(&carried)
            .for_each(|(&param, &buffer)| self.buffer_of[param] = buffer);
        self.hand_on(&node.inputs, &carried);
        let trip_count = match trip_count {
            TripCount::Fixed(count) => plan::TripCount::Fixed(count),
            TripCount::While => plan::TripCount::While(carried[0]),
            TripCount::Counted(tally) => {
                self.plan.tallies.push((carried[0], tally));
                plan::TripCount::While(carried[0])
            }
        };
        let body = self.block(body, &carried);
        self.steps.push(Step::Loop { trip_count, body });
    }
}
