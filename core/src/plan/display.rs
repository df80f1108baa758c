//! A plan as text.

use super::{
    Access, Band, BufferId, Coord, Domain, Launch, Mode, Phase, Plan, Step, Tiled, TripCount,
};
use crate::kernel::Role;
use std::fmt::{self, Formatter};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "plan {} on {} {{", self.name, self.mesh)?;
        for port in &self.params {
            let donated = if port.donated { "donated " } else { "" };
            writeln!(f, "    {donated}param {} = {}", port.name, self.declaration(port.buffer))?;
        }
        self.write_steps(f, &self.steps, 1)?;
        for port in &self.results {
            writeln!(f, "    result {} = b{}", port.name, port.buffer)?;
        }
        writeln!(f, "}}")
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn spell_trip_count(trip_count: TripCount) -> String {
    match trip_count {
        TripCount::Fixed(count) => format!("repeat {count}"),
        TripCount::While(condition) => format!("while b{condition}"),
    }
}

/// The dimensions of a domain are `i0`, `i1` and so on.
fn spell_coord(coord: &Coord) -> String {
    let (terms, offset, wrap) = match coord {
        Coord::Affine { terms, offset, wrap } => (terms, offset, wrap),
        Coord::Indexed => return "?".to_owned(),
        Coord::Near { dim, reach } => return format!("i{dim} ± {reach}"),
    };
    let term = |&(dim, factor): &(usize, i64)| match factor {
        1 => format!("i{dim}"),
        -1 => format!("-i{dim}"),
        _ => format!("{factor}*i{dim}"),
    };
    let constant = (*offset != 0 || terms.is_empty()).then(|| offset.to_string());
    let sum = terms.iter().map(term).chain(constant).collect::<Vec<_>>().join(" + ");
    let sum = sum.replace("+ -", "- ");
    if *wrap { format!("wrap({sum})") } else { sum }
}

impl Plan {
    fn declaration(&self, id: BufferId) -> String {
        let Some(buffer) = self.buffers.get(id) else { return format!("b{id}") };
        let layout = buffer.layout.spell(&buffer.axes, &self.mesh);
        format!("b{id} {:?}: {}{layout}", buffer.label, buffer.dtype)
    }

    fn axis_name(&self, buffer: BufferId, axis: usize) -> &str {
        self.buffers
            .get(buffer)
            .and_then(|buffer| buffer.axes.get(axis))
            .map_or("_", String::as_str)
    }

    fn spell_access(&self, access: &Access) -> String {
        let coords = access.coords.iter().enumerate().map(|(axis, coord)| {
            format!("{} = {}", self.axis_name(access.buffer, axis), spell_coord(coord))
        });
        let via = access.exchange.map(|exchange| format!(" via e{exchange}"));
        format!("b{}[{}]{}", access.buffer, list(coords), via.unwrap_or_default())
    }

    fn spell_domain(&self, domain: &Domain, note: impl Fn(usize) -> String) -> String {
        let dims = domain.iter().enumerate();
        list(
            dims.map(|(dim, sharding)| {
                format!("i{dim} < {}{}", sharding.spell(&self.mesh), note(dim))
            }),
        )
    }

    fn write_launch(&self, f: &mut Formatter<'_>, launch: &Launch, indent: &str) -> fmt::Result {
        let domain = self.spell_domain(&launch.domain, |dim| {
            let role = match launch.roles.get(dim) {
                Some(Role::Reduced) => " reduced",
                Some(Role::Serial) => " serial",
                _ => "",
            };
            let role = match launch.conflicts {
                Some((own, distance)) if own == dim => format!("{role} within {distance}"),
                _ => role.to_owned(),
            };
            format!("{role}{}", if launch.uncut.get(dim) == Some(&true) { " uncut" } else { "" })
        });
        write!(f, "kernel {} over ({domain})  // {}", launch.kernel, launch.site)?;
        self.write_accesses(f, &launch.accesses, indent)
    }

    fn write_accesses(
        &self,
        f: &mut Formatter<'_>,
        accesses: &[Access],
        indent: &str,
    ) -> fmt::Result {
        accesses.iter().try_for_each(|access| {
            let verb = match access.mode {
                Mode::Read => "read".to_owned(),
                Mode::Write => "write".to_owned(),
                Mode::Reduce(reduce_op) => format!("{reduce_op} into"),
                Mode::Update => "update".to_owned(),
            };
            write!(f, "\n{indent}    {verb} {}", self.spell_access(access))
        })
    }

    /// The sizes are those of the last device, which has the longest blocks, if it has one thread.
    fn write_tiled(&self, f: &mut Formatter<'_>, tiled: &Tiled, depth: usize) -> fmt::Result {
        let (indent, device) = ("    ".repeat(depth), self.mesh.devices() - 1);
        let shape = tiled.shape(&tiled.extents(self, device), 1);
        let spell = |numbers: &[u64]| list(numbers.iter().map(u64::to_string));
        let domain = self.spell_domain(&tiled.domain, |_| String::new());
        write!(f, "tiled over ({domain}) by ({})", spell(&shape.extents))?;
        if let Some(skew) = &tiled.skew {
            write!(
                f,
                ", skewed by ({}) over {} iterations of `{}`",
                spell(&skew.lag),
                shape.depth,
                spell_trip_count(skew.trip_count)
            )?;
            if !skew.seams.is_empty() {
                write!(f, ", with seams at ({})", spell(&skew.seams))?;
            }
        }
        if let Some(Band { distances: [least, greatest], .. }) = tiled.band {
            write!(f, ", in a band from {least} to {greatest}")?;
        }
        writeln!(f, " {{  // {}", tiled.site)?;
        let regions = tiled.regions(self, device, shape.extents[shape.extents.len() - 1]);
        for scratch in &tiled.scratch {
            let (buffer, bytes) = (self.declaration(scratch.buffer), regions[scratch.region]);
            writeln!(
                f,
                "{indent}    scratch {buffer} in region {} of {bytes} bytes",
                scratch.region
            )?;
        }
        if tiled.scratch.is_empty() {
            let bytes = tiled.tile_bytes;
            writeln!(
                f,
                "{indent}    scratch none: up to {bytes} bytes of the buffers stay in the cache"
            )?;
        }
        for (step, phase) in tiled.body.iter().zip(&tiled.phases) {
            match phase {
                Phase::Tile(dims) => writeln!(
                    f,
                    "{indent}  in tiles along ({}):",
                    list(dims.iter().map(|dim| format!("i{dim}")))
                )?,
                Phase::After if step.domain().is_some() => {
                    writeln!(f, "{indent}  after the tiles:")?
                }
                Phase::Before if step.domain().is_some() => {
                    writeln!(f, "{indent}  before the tiles:")?
                }
                Phase::Before | Phase::After => {}
            }
            self.write_steps(f, std::slice::from_ref(step), depth + 1)?;
        }
        write!(f, "{indent}}}")
    }

    fn write_steps(&self, f: &mut Formatter<'_>, steps: &[Step], depth: usize) -> fmt::Result {
        let indent = "    ".repeat(depth);
        let block = |f: &mut Formatter<'_>, head: String, body: &[Step]| {
            writeln!(f, "{head} {{")?;
            self.write_steps(f, body, depth + 1)?;
            write!(f, "{indent}}}")
        };
        for step in steps {
            f.write_str(&indent)?;
            match step {
                Step::Allocate { buffer, reuse } => {
                    let reuse = reuse.map(|reuse| format!(" reusing b{reuse}"));
                    write!(f, "allocate {}{}", self.declaration(*buffer), reuse.unwrap_or_default())
                }
                Step::Free(buffer) => write!(f, "free b{buffer}"),
                Step::Share { from, to } => write!(f, "share b{from} as {}", self.declaration(*to)),
                Step::Own(buffer) => write!(f, "own b{buffer}"),
                Step::Clear(buffer) => write!(f, "clear b{buffer}"),
                Step::Fetch(id) => {
                    write!(f, "fetch e{id}")?;
                    self.exchanges.get(*id).map_or(Ok(()), |exchange| {
                        let (over, buffer) = (self.mesh.spell(&exchange.mesh), exchange.buffer);
                        write!(
                            f,
                            ": {} of b{buffer} over {over}  // {}",
                            exchange.pattern, exchange.site
                        )
                    })
                }
                Step::Release(exchange) => write!(f, "release e{exchange}"),
                Step::Copy { source, target } => {
                    write!(f, "b{target} = copy {}", self.spell_access(source))
                }
                Step::Kernel(launch) => self.write_launch(f, launch, &indent),
                Step::Library(call) => {
                    let domain = self.spell_domain(&call.domain, |_| String::new());
                    write!(
                        f,
                        "library ({}) over ({domain})  // {}",
                        call.describe(self),
                        call.site
                    )?;
                    self.write_accesses(f, &call.accesses, &indent)
                }
                Step::Tiled(tiled) => self.write_tiled(f, tiled, depth),
                Step::Loop { trip_count, body } => block(f, spell_trip_count(*trip_count), body),
                Step::Branch { condition, then, otherwise } => {
                    block(f, format!("if b{condition}"), then)?;
                    block(f, " else".to_owned(), otherwise)
                }
            }?;
            writeln!(f)?;
        }
        Ok(())
    }
}
