//! The values of `--in`.

use crate::{Assignment, Result, tell};
use axloom_core::{DType, HostTensor, Number};
use axloom_io::{NpyReader, Purpose};
use axloom_runtime::{Array, Loaded};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A tensor that an entry point takes.
pub struct Parameter {
    pub name: String,
    pub dtype: DType,
    pub axes: Vec<String>,
}

impl Parameter {
    fn field_of(&self, structure: &str) -> Option<&str> {
        self.name.strip_prefix(structure)?.strip_prefix('.')
    }

    fn spell(&self) -> String {
        format!("`{}: {}[{}]`", self.name, self.dtype, self.axes.join(", "))
    }
}

enum Input {
    Number(HostTensor),
    File(NpyReader),
}

/// Each parameter, in order, with its value if one is given. Only the files' headers are read.
pub struct Inputs(Vec<(Parameter, Option<Input>)>);

impl Inputs {
    pub fn open(
        function: &str,
        parameters: Vec<Parameter>,
        given: &[Assignment<String>],
    ) -> Result<Inputs> {
        let mut slots: Vec<_> = parameters.into_iter().map(|parameter| (parameter, None)).collect();
        for (name, text) in given {
            // A struct's name stands for all its fields.
            let is_meant =
                |known: &Parameter| known.name == *name || known.field_of(name).is_some();
            if !slots.iter().any(|(known, _)| is_meant(known)) {
                let known: Vec<String> = slots.iter().map(|(known, _)| known.spell()).collect();
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(
                    format!("`{function}` has no parameter `{name}`; it takes {known}").into()
                );
            }
            for (parameter, slot) in slots.iter_mut().filter(|(known, _)| is_meant(known)) {
                let purpose = Purpose { parameter: Some(name), field: parameter.field_of(name) };
                let input = Input::open(parameter, purpose, text)
                    .map_err(|why| format!("parameter {}: {why}", parameter.spell()))?;
                if slot.replace(input).is_some() {
                    return Err(format!("`--in {}` is given twice", parameter.name).into());
                }
            }
        }
        Ok(Inputs(slots))
    }

    /// Of the files, by parameter.
    pub fn shapes(&self) -> BTreeMap<String, Vec<u64>> {
        let files = self.0.iter().filter_map(|(parameter, input)| match input {
            Some(Input::File(file)) => Some((parameter.name.clone(), file.shape().to_vec())),
            _ => None,
        });
        files.collect()
    }

    /// Every file that an input is read from.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().flat_map(|(_, input)| match input {
            Some(Input::File(file)) => file.files(),
            _ => &[],
        })
    }

    /// Refuses to go on while a parameter has no value.
    pub fn complete(self) -> Result<Inputs> {
        self.all()?;
        Ok(self)
    }

    /// Each device reads its own blocks.
    pub fn arrays(&self, loaded: &Loaded) -> Result<Vec<Array>> {
        let arrays = self.all()?.into_iter().enumerate().map(|(position, input)| {
            let ty = loaded.param_type(position).clone();
            Ok(match input {
                Input::Number(number) => Array::from_bytes(loaded.mesh(), ty, &number.bytes)?,
                Input::File(file) => file.to_array(loaded.mesh(), ty)?,
            })
        });
        arrays.collect()
    }

    pub fn host_tensors(&self) -> Result<Vec<HostTensor>> {
        let tensors = self.all()?.into_iter().map(|input| match input {
            Input::Number(number) => Ok(number.clone()),
            Input::File(file) => Ok(file.to_host()?),
        });
        tensors.collect()
    }

    fn all(&self) -> Result<Vec<&Input>> {
        let inputs = self.0.iter().map(|(parameter, input)| {
            input.as_ref().ok_or_else(|| {
                let form = if parameter.axes.is_empty() { "NUMBER" } else { "FILE.npy" };
                let (spelled, name) = (parameter.spell(), &parameter.name);
                format!("parameter {spelled} has no value; give it with `--in {name}={form}`")
                    .into()
            })
        });
        inputs.collect()
    }
}

impl Input {
    fn open(
        parameter: &Parameter,
        purpose: Purpose,
        text: &str,
    ) -> std::result::Result<Input, String> {
        let dtype = parameter.dtype;
        let truth =
            text.trim().to_lowercase().parse().ok().map(|it: bool| if it { "1" } else { "0" });
        let number = Number::parse(truth.unwrap_or(text));
        if let Some(number) =
            number.filter(|_| parameter.axes.is_empty() || !Path::new(text).is_file())
        {
            if !parameter.axes.is_empty() {
                return Err(format!("it has axes, so it takes a .npy file, not the number {text}"));
            }
            let value = number.to(dtype).filter(|_| truth.is_none() || dtype == DType::Bool);
            let bytes = value.ok_or_else(|| format!("{text} doesn't fit {dtype}"))?.to_bytes();
            return Ok(Input::Number(HostTensor { dtype, shape: Vec::new(), bytes }));
        }
        let file =
            NpyReader::open_for(purpose, Path::new(text), dtype).map_err(|error| error.message)?;
        file.check_rank(&parameter.axes).map_err(|error| error.message)?;
        file.note().inspect(|note| tell(&format!("note: {note}")));
        Ok(Input::File(file))
    }
}
