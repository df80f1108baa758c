//! Runs `println!`, `assert!` and `emit!`.

use super::CallState;
use crate::device::Map;
use crate::place::Place;
use crate::transport::{Halt, Segment, Segments};
use crate::{ArrayType, Error, ErrorKind, Result};
use axloom_core::plan::{BufferId, LibraryCall, Output, Site};
use axloom_core::{DType, Scalar};
use std::sync::Arc;

pub(super) struct Statement {
    output: Output,
    site: Site,
    place: Place,
    values: Vec<(BufferId, DType)>,
    /// That of an emitted value.
    ty: Option<Arc<ArrayType>>,
    /// This device's number, and how many there are.
    devices: (usize, usize),
}

impl Statement {
    pub fn new(output: &Output, call: &LibraryCall, map: &Map) -> Result<Statement> {
        let values = call.accesses[1..call.accesses.len() - 1].iter();
        let values =
            Vec::from_iter(values.map(|it| (it.buffer, map.plan.buffers[it.buffer].dtype)));
        let ty = match output {
            Output::Emit { axes, .. } => {
                let ty = ArrayType {
                    axes: axes.clone(),
                    ..ArrayType::of(&map.plan.buffers[values[0].0])
                };
                Some(Arc::new(ty.checked(&map.plan.mesh)?))
            }
            _ => None,
        };
        let devices = (map.device, map.plan.mesh.devices());
        let place = Place::new(devices.1 > 1, || format!("at {}", call.site));
        Ok(Statement {
            output: output.clone(),
            site: call.site.clone(),
            place,
            values,
            ty,
            devices,
        })
    }
}

impl CallState {
    pub(super) fn output(&mut self, statement: &Statement) -> Result<(), Halt> {
        let _here = statement.place.enter();
        // An earlier step's failure comes first, even if that step is still queued.
        self.device.catch_up(true)?;
        let outlet = self.outlet.clone().ok_or_else(|| Error::internal("a call has no outlet"))?;
        let (device, _) = statement.devices;
        match (&statement.output, &statement.ty) {
            (Output::Fail(_), _) => Err(Error::new(ErrorKind::Check, self.text(statement)?).into()),
            (Output::Emit { name, is_last, .. }, Some(ty)) => {
                self.meet(statement.devices)?;
                if outlet.takes_values() {
                    outlet.finish_delivery()?;
                    let block = self.slot(statement.values[0].0).clone();
                    let copy = self.device.duplicate(&block).map_err(|why| outlet.withdraw(why))?;
                    outlet.post((name, *is_last), ty, (device, copy))?;
                }
                Ok(())
            }
            _ => {
                self.meet(statement.devices)?;
                Ok(if device == 0 { outlet.print(&self.text(statement)?) } else { Ok(()) }?)
            }
        }
    }

    fn text(&mut self, statement: &Statement) -> Result<String> {
        let values = statement.values.iter().map(|&(buffer, dtype)| {
            let storage = self.slot(buffer).clone();
            self.device.contents(&storage).map(|bytes| Scalar::from_bytes(dtype, &bytes))
        });
        Ok(statement.output.text(&values.collect::<Result<Vec<_>>>()?, &statement.site))
    }

    /// Waits until all devices are here, so that nothing is seen which follows a failure on another.
    /// Each sends a byte to the first, and gets one back.
    fn meet(&mut self, (device, count): (usize, usize)) -> Result<(), Halt> {
        if count == 1 {
            (0..2).for_each(|_| self.count_step());
            return Ok(());
        }
        let peers = if device == 0 { 1..count } else { 0..1 };
        // After a failure, a peer may still be reading it.
        self.stranded.push(self.device.allocate(peers.len())?);
        let first = self.stranded[self.stranded.len() - 1].pointer().expose_provenance();
        let bytes = Vec::from_iter((first..).zip(peers).map(|(address, peer)| Segment {
            peer,
            address,
            bytes: 1,
        }));
        for sends in [device != 0, device == 0] {
            let (sent, received) =
                if sends { (bytes.clone(), Vec::new()) } else { (Vec::new(), bytes.clone()) };
            // Transports tell exchanges apart by their times.
            self.count_step();
            // SAFETY: the segments are apart, and in storage that only this exchange knows.
            unsafe { self.transport.trade(device, &Segments { sent, received }, self.clock) }?;
        }
        self.stranded.pop();
        Ok(())
    }
}
