//! Fourier transforms, as chains of 1-D ones.

use super::{Args, Elaborator, Val};
use crate::diagnostic::{Result, bail, fault};
use crate::syntax::ast::Name;
use axloom_core::plan::{
    self,
    FftKind::{self, *},
};
use axloom_ir::library::Fft;
use axloom_ir::{Op, Value};

impl<'p> Elaborator<'p> {
    /// A real `kind` applies to the last listed axis, and its complex form to the others.
    pub(super) fn fft(&mut self, args: &mut Args<'p>, kind: FftKind) -> Result<Val<'p>> {
        let mut value = self.tensor(args.value()?)?;
        let pairs = args.all(Args::renaming)?;
        pairs.iter().try_for_each(|(from, _)| self.axis_of(value, from).map(drop))?;
        self.require_wide_float(args, value)?;
        match self.build.dtype(value) {
            dtype if kind != RealForward => value = self.build.cast(value, dtype.complex())?,
            dtype if dtype.is_complex() => {
                return Err(self.wrong_dtype(args, value, "use `fft`, or take `real` first"));
            }
            _ => {}
        }
        let forward = matches!(kind, Forward | RealForward);
        let mut chain: Vec<_> =
            pairs.iter().map(|&pair| (pair, if forward { Forward } else { Inverse })).collect();
        chain[pairs.len() - 1].1 = kind;
        if forward {
            chain.reverse();
        }
        for ((from, to), kind) in chain {
            value = self.transform(value, from, to, kind)?;
        }
        self.renamed(value, &pairs).map(Val::Tensor)
    }

    /// A cosine or a sine transform, as its name says.
    pub(super) fn trig(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (name, mut value) = (args.name(), self.tensor(args.value()?)?);
        let kind = args.dtype().map_or(Ok(2), |kind| match kind.text.parse() {
            Ok(known @ 1..=4) => Ok(known),
            _ => Err(fault!(kind.span => "`{name}` has the kinds 1, 2, 3 and 4, and not {kind}")),
        })?;
        let trig = plan::Trig { sine: name.ends_with("st"), kind, inverse: name.starts_with('i') };
        self.require_wide_float(args, value)?;
        if self.build.dtype(value).is_complex() {
            return Err(self.wrong_dtype(args, value, "transform its `real` and `imag` parts"));
        }
        let pairs = args.all(Args::renaming)?;
        for &(from, _) in pairs.iter().rev() {
            let axis = self.axis_of(value, from)?;
            let (len, least) = (self.build.size(value, &axis), trig.least_len());
            if self.sized() && len < least {
                bail!(from.span => "`{name}::<{kind}>` needs a size of at least {least}, but axis `{from}` has size {len}");
            }
            value = self.build.emit(Op::fft(Fft { axis, kind: Trig(trig), len }), &[value])?;
        }
        self.renamed(value, &pairs).map(Val::Tensor)
    }

    fn transform(&mut self, value: Value, from: &Name, to: &Name, kind: FftKind) -> Result<Value> {
        let (axis, modes) = (from.axis(), self.build.size(value, &from.axis()));
        let len = if kind == RealInverse { self.size(to)? } else { modes };
        if kind == RealInverse && modes != len / 2 + 1 {
            let needed = len / 2 + 1;
            let fault = fault!(from.span =>
                "`irfft` needs {needed} modes to give axis `{to}` its size {len}, but `{from}` has {modes}");
            return Err(fault
                .help("a half spectrum in a signature needs a name of its own: `irfft(t, kz -> z)`")
                .into());
        }
        match kind {
            _ if len > 0 => self.build.emit(Op::fft(Fft { axis, kind, len }), &[value]),
            Forward | Inverse | Trig(_) => Ok(value),
            RealForward | RealInverse => {
                bail!(to.span => "a real FFT needs at least one element, but axis `{to}` has size 0")
            }
        }
    }
}
