//! Reads PTX as LLVM prints it, a statement to a line.

use super::{Action, Entry, GLOBALS, Instruction, Module, Operand, SPECIAL, Shuffle, Space, Type};
use std::cmp::Ordering::{Greater, Less};
use std::collections::HashMap;

/// The names in one entry point, and the module's own.
#[derive(Clone, Default)]
struct Names<'a> {
    addresses: HashMap<&'a str, u64>,
    registers: HashMap<&'a str, usize>,
}

impl Module {
    pub fn parse(text: &str) -> Result<Module, String> {
        let (mut module, mut names) = (Module::default(), Names::default());
        let mut lines = text.lines().map(|line| line.split("//").next().unwrap_or("").trim());
        while let Some(line) = lines.next() {
            if let Some(name) = line.strip_prefix(".visible .entry ") {
                let body: Vec<_> = lines.by_ref().take_while(|line| *line != "}").collect();
                module.entries.insert(name.replace('(', ""), entry(&body, names.clone())?);
            } else if line.starts_with(".global ") {
                let (declared, values) = line.split_once(" = ").unwrap_or((line, ""));
                let (name, bytes) = declaration(declared).ok_or_else(|| unknown(line))?;
                let first = module.globals.len().next_multiple_of(64);
                let values = values.split(['{', ',', ' ', '}', ';']).flat_map(str::parse::<u8>);
                module.globals.resize(first, 0);
                module.globals.extend(values.chain(std::iter::repeat(0)).take(bytes));
                names.addresses.insert(name, GLOBALS + first as u64);
            } else if !is_one_of(line, &[".version", ".target", ".address_size"]) {
                return Err(unknown(line));
            }
        }
        Ok(module)
    }
}

fn unknown(line: &str) -> String {
    format!("the emulator doesn't know `{line}`")
}

fn is_one_of(line: &str, starts: &[&str]) -> bool {
    line.is_empty() || starts.iter().any(|start| line.starts_with(start))
}

/// The name and the size of an array of bytes, or of a 64-bit scalar.
fn declaration(line: &str) -> Option<(&str, usize)> {
    let last = line.trim_end_matches([',', ';', ']']).rsplit(' ').next()?;
    match last.split_once('[') {
        Some((name, bytes)) => Some((name, bytes.parse().ok()?)).filter(|_| line.contains(".b8")),
        None => line.contains("64 ").then_some((last, 8)),
    }
}

fn entry<'a>(lines: &[&'a str], mut names: Names<'a>) -> Result<Entry, String> {
    let (mut entry, mut statements) = (Entry::default(), Vec::new());
    names.registers = SPECIAL.into_iter().zip(0..).collect();
    for &line in lines {
        if is_one_of(line, &[".reg", ".pragma", ".minnctapersm", "{", ")"]) {
        } else if is_one_of(line, &[".param", ".shared"]) {
            let (name, bytes) = declaration(line).ok_or_else(|| unknown(line))?;
            if line.starts_with(".param") {
                names.addresses.insert(name, entry.parameters.iter().sum::<usize>() as u64);
                entry.parameters.push(bytes);
            } else {
                names.addresses.insert(name, entry.shared_bytes as u64);
                entry.shared_bytes += bytes;
            }
        } else if let Some(threads) = line.strip_prefix(".maxntid ") {
            entry.most_threads = threads.split(", ").flat_map(str::parse::<usize>).product();
        } else if let Some(label) = line.strip_suffix(':') {
            names.addresses.insert(label, statements.len() as u64);
        } else {
            statements.push(line);
        }
    }
    let parsed = statements.iter().map(|line| names.instruction(line).ok_or_else(|| unknown(line)));
    entry.code = parsed.collect::<Result<_, _>>()?;
    entry.registers = names.registers.len();
    Ok(entry)
}

fn type_named(name: &str) -> Option<Type> {
    match (name.get(..1)?, name[1..].parse().ok()) {
        ("b" | "u", Some(bits)) => Some(Type::Unsigned(bits)),
        ("s", Some(bits)) => Some(Type::Signed(bits)),
        ("f", Some(bits)) => Some(Type::Float(bits)),
        _ => (name == "pred").then_some(Type::Unsigned(1)),
    }
}

impl<'a> Names<'a> {
    fn operand(&mut self, text: &'a str) -> Option<Operand> {
        if let Some((base, offset)) = text.split_once('+') {
            let (base, offset) = (self.operand(base)?, self.operand(offset)?);
            return Some(Operand { constant: base.constant.wrapping_add(offset.constant), ..base });
        }
        let is_register = SPECIAL.contains(&text) || text.starts_with('%') && !text.contains('.');
        if is_register {
            let next = self.registers.len();
            let register = *self.registers.entry(text).or_insert(next);
            return Some(Operand { register, constant: 0 });
        }
        let constant = match text.split_at_checked(2) {
            Some(("0f" | "0d" | "0x", digits)) => {
                u64::from_str_radix(digits.trim_end_matches('U'), 16).ok()
            }
            _ => text.parse::<i128>().ok().map(|number| number as u64),
        };
        Some(Operand { register: 0, constant: constant.or(self.addresses.get(text).copied())? })
    }

    fn instruction(&mut self, line: &'a str) -> Option<Instruction> {
        let separators = [' ', '\t', ',', ';', '{', '}', '[', ']', '|'];
        let mut words = line.split(separators).filter(|word| !word.is_empty()).peekable();
        let guard = match words.next_if(|word| word.starts_with('@')) {
            Some(word) => {
                Some((self.operand(word.trim_matches(['@', '!']))?.register, !word.contains('!')))
            }
            None => None,
        };
        let opcode: Vec<_> = words.next()?.split('.').collect();
        let mut operands = words.map(|word| self.operand(word)).collect::<Option<Vec<_>>>()?;
        let types: Vec<_> = opcode.iter().copied().filter_map(type_named).collect();
        let name: Vec<_> = opcode.iter().copied().filter(|it| type_named(it).is_none()).collect();
        let space = |name: &str| match name {
            "param" => Some(Space::Parameter),
            "shared" => Some(Space::Shared),
            _ => (name == "global").then_some(Space::Global),
        };
        let shuffle = |mode| (Action::Shuffle(mode), 1);
        let (action, results) = match name[..] {
            ["ld", named, ..] => (Action::Load(space(named)?), operands.len() - 1),
            ["st", named, ..] => (Action::Store(space(named)?), 0),
            ["atom", .., "global", "add"] => (Action::AtomicAdd, 1),
            // LLVM spells the addition of a constant zero this way.
            ["atom", .., "global", "or"] if line.ends_with(", 0;") => (Action::AtomicAdd, 1),
            ["atom", .., "global", "max"] => (Action::AtomicExtreme(Greater), 1),
            ["atom", .., "global", "min"] => (Action::AtomicExtreme(Less), 1),
            ["atom", .., "global", "cas"] => (Action::CompareAndSwap, 1),
            ["shfl", "sync", _] if operands.len() != 5 => return None,
            ["shfl", "sync", "up"] => shuffle(Shuffle::Up),
            ["shfl", "sync", "bfly"] => shuffle(Shuffle::Butterfly),
            ["shfl", "sync", "idx"] => shuffle(Shuffle::Index),
            ["bar", "sync"] => (Action::Barrier, 0),
            ["bra"] | ["bra", "uni"] => (Action::Branch, 0),
            ["ret"] => (Action::Return, 0),
            ["mov"] if line.ends_with("};") => (Action::Pack, 1),
            ["mov"] if line.contains('{') => (Action::Unpack, operands.len() - 1),
            [ref name @ .., "f16x2"] if types.is_empty() => {
                let function = super::arithmetic::function(name, &[Type::Float(16)])?;
                (Action::ComputePair(function), if name[0] == "setp" { 2 } else { 1 })
            }
            _ => (Action::Compute(super::arithmetic::function(&name, &types)?), 1),
        };
        let results = operands.drain(..results).map(|result| result.register).collect();
        let ty = types.first().copied().unwrap_or(Type::Unsigned(64));
        Some(Instruction { guard, action, ty, results, operands, text: line.to_owned() })
    }
}
