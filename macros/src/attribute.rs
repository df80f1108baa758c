//! Reads the arguments of `#[aot(…)]`.

use axloom_core::{MeshShape, Number};
use axloom_dsl::{Bindings, ConstKind, ConstValue, Program};
use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::meta::ParseNestedMeta;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Ident, Lit, LitStr, Result, Token};

/// What one variant is compiled for.
#[derive(Default)]
pub struct Attribute {
    pub bindings: Bindings,
    pub gpu: bool,
    pub cpu: Option<LitStr>,
    pub memory_limit: Option<u64>,
    pub bandwidth: Vec<(Option<String>, f64)>,
    pub latency: Vec<(Option<String>, f64)>,
}

impl Attribute {
    pub fn parse(tokens: TokenStream, program: &Program) -> Result<Attribute> {
        let (mut attribute, mut seen) = (Attribute::default(), Vec::new());
        let parser = syn::meta::parser(|part| {
            let name = new_name(&part, &mut seen)?;
            attribute.read(&name, &part, program)
        });
        parser.parse2(tokens)?;
        match attribute.cpu.as_ref().filter(|_| attribute.gpu) {
            Some(cpu) => Err(Error::new(cpu.span(), "the back end `cuda` has no code for a CPU")),
            None => Ok(attribute),
        }
    }

    fn read(&mut self, name: &str, part: &ParseNestedMeta, program: &Program) -> Result<()> {
        match name {
            "mesh" => {
                let axes = pairs(part, |axis, pair| {
                    if !program.mesh_axes().iter().any(|declared| declared == axis) {
                        return Err(pair.error(format!("the program has no mesh axis `{axis}`")));
                    }
                    Ok(whole_number(pair.value()?)? as usize)
                })?;
                self.bindings.mesh = MeshShape::new(axes).map_err(|why| part.error(why))?;
            }
            "sizes" => self.bindings.sizes.extend(pairs(part, |_, it| whole_number(it.value()?))?),
            "consts" => self.bindings.consts.extend(pairs(part, |name, pair| {
                let known = program.consts().iter().find(|known| known.name == name);
                let known =
                    known.ok_or(pair.error(format!("the program has no const `{name}`")))?;
                Ok(match literal(pair.value()?)? {
                    ConstValue::Int(int) if known.kind >= ConstKind::Float => {
                        ConstValue::Float(int as f64)
                    }
                    ConstValue::Float(real) if known.kind == ConstKind::Int && is_whole(real) => {
                        ConstValue::Int(real as i128)
                    }
                    value => value,
                })
            })?),
            "backend" => self.gpu = is_gpu(part.value()?)?,
            "cpu" => self.cpu = Some(word(part.value()?)?),
            "memory_limit" => self.memory_limit = Some(bytes(part.value()?)?),
            "bandwidth" => self.bandwidth = per_axis(part)?,
            "latency" => self.latency = per_axis(part)?,
            _ => {
                return Err(part.error(
                    "expected `mesh`, `sizes`, `consts`, `backend`, `cpu`, `memory_limit`, \
                     `bandwidth` or `latency`",
                ));
            }
        }
        Ok(())
    }
}

fn new_name(part: &ParseNestedMeta, seen: &mut Vec<String>) -> Result<String> {
    let name = part.path.require_ident()?.to_string();
    if seen.contains(&name) {
        return Err(part.error(format!("`{name}` is given twice")));
    }
    seen.push(name.clone());
    Ok(name)
}

/// `(NAME = VALUE, …)`.
fn pairs<T>(
    part: &ParseNestedMeta,
    value: impl Fn(&str, &ParseNestedMeta) -> Result<T>,
) -> Result<Vec<(String, T)>> {
    let (inside, mut names, mut values);
    syn::parenthesized!(inside in part.input);
    (names, values) = (Vec::new(), Vec::new());
    let parser = syn::meta::parser(|pair| {
        values.push(value(&new_name(&pair, &mut names)?, &pair)?);
        Ok(())
    });
    parser.parse2(inside.parse()?)?;
    Ok(names.into_iter().zip(values).collect())
}

/// `= NUMBER` for all mesh axes, or `(AXIS = NUMBER, …)`.
fn per_axis(part: &ParseNestedMeta) -> Result<Vec<(Option<String>, f64)>> {
    if part.input.peek(Token![=]) {
        return Ok(vec![(None, number(part.value()?)?)]);
    }
    let named = pairs(part, |_, pair| number(pair.value()?))?;
    Ok(named.into_iter().map(|(axis, value)| (Some(axis), value)).collect())
}

fn is_gpu(backend: ParseStream) -> Result<bool> {
    let name = word(backend)?;
    match name.value().as_str() {
        // Threads and ranks run the same code.
        "cpu" | "mpi" => Ok(false),
        "cuda" => Ok(true),
        _ => Err(Error::new(name.span(), "expected the back end `cpu`, `mpi` or `cuda`")),
    }
}

/// A string, or a bare name.
fn word(input: ParseStream) -> Result<LitStr> {
    match input.parse::<Option<Ident>>()? {
        Some(name) => Ok(LitStr::new(&name.to_string(), name.span())),
        None => input.parse(),
    }
}

fn literal(input: ParseStream) -> Result<ConstValue> {
    match input.parse()? {
        Lit::Bool(value) => Ok(ConstValue::Bool(value.value)),
        Lit::Int(value) => value.base10_parse().map(ConstValue::Int),
        Lit::Float(value) => value.base10_parse().map(ConstValue::Float),
        other => Err(Error::new(other.span(), "expected a number, `true` or `false`")),
    }
}

fn number(input: ParseStream) -> Result<f64> {
    let at = input.span();
    match literal(input)? {
        ConstValue::Int(value) => Ok(value as f64),
        ConstValue::Float(value) => Ok(value),
        ConstValue::Bool(_) => Err(Error::new(at, "expected a number")),
    }
}

fn is_whole(real: f64) -> bool {
    real.fract() == 0.0 && real.abs() < 2f64.powi(f64::MANTISSA_DIGITS as i32)
}

/// It reads a literal's text as the command line would, so that `1e3` and `4G` mean the same here.
fn spelled(input: ParseStream, read: fn(&str) -> Option<u64>, wanted: &str) -> Result<u64> {
    let literal: Lit = input.parse()?;
    let text = match &literal {
        Lit::Int(value) if value.suffix().starts_with(['i', 'u']) => {
            value.base10_digits().to_owned()
        }
        Lit::Str(text) => text.value(),
        other => other.to_token_stream().to_string(),
    };
    read(&text).ok_or_else(|| Error::new(literal.span(), format!("expected {wanted}")))
}

fn whole_number(input: ParseStream) -> Result<u64> {
    spelled(input, |text| Number::parse(text)?.whole(), "a whole number")
}

fn bytes(input: ParseStream) -> Result<u64> {
    spelled(input, Number::bytes, "a number of bytes, such as 4e9, 4GB or 512MiB")
}
