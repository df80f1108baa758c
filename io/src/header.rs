//! The header of a `.npy` file, versions 1 to 3.

use crate::element::Stored;
use crate::region::Region;
use axloom_core::{DType, limits};
use std::io::Read;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own headers for plain arrays stay far below this.
const LONGEST: usize = 1 << 20;
/// NumPy starts the data at a multiple of this.
const ALIGNMENT: usize = 64;

/// What a file says of its array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub element: Stored,
    pub fortran_order: bool,
    pub shape: Vec<u64>,
    /// Where the elements start.
    pub offset: u64,
}

impl Header {
    /// Reads the header of a file of `length` bytes, which must hold exactly what it promises.
    pub fn read(file: &mut impl Read, length: u64) -> Result<Header, String> {
        let mut take = |count: usize| {
            let mut bytes = Vec::new();
            file.take(count as u64).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
            Ok::<_, String>(bytes)
        };
        let start = take(MAGIC.len() + 2)?;
        let truncated = || "it is truncated: it ends inside its header".to_owned();
        let width = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => {
                return Err(format!("it has version {major}.{minor}, and 1 to 3 are known"));
            }
            Some(_) => return Err(truncated()),
            None if start.is_empty() => return Err("it is empty".into()),
            None => return Err("it is not a .npy file".into()),
        };
        let size = take(width)?.iter().rev().fold(0, |size, &byte| size << 8 | usize::from(byte));
        let offset = (start.len() + width + size) as u64;
        if offset > length {
            return Err(truncated());
        }
        if size > LONGEST {
            return Err(format!("its header has {size} bytes, and the limit is {LONGEST}"));
        }
        let header = Parser { rest: &String::from_utf8_lossy(&take(size)?) }.dictionary(offset)?;
        header.check_size(length - offset)?;
        Ok(header)
    }

    /// The bytes of the elements.
    pub fn data_bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.element.bytes as u64
    }

    /// Its axes, from the one that varies fastest in the file.
    pub fn innermost_first(&self) -> impl Iterator<Item = usize> {
        let rank = self.shape.len();
        (0..rank).map(move |nth| if self.fortran_order { nth } else { rank - 1 - nth })
    }

    /// Where in the file a region's first element is.
    pub fn start_of(&self, region: &Region) -> u64 {
        let start = (self.offset, self.element.bytes as u64);
        let step = |(offset, stride), axis: usize| {
            (offset + region.ranges[axis].start * stride, stride * self.shape[axis])
        };
        self.innermost_first().fold(start, step).0
    }

    pub fn check_size(&self, held: u64) -> Result<(), String> {
        let shape = &self.shape;
        let span = shape.iter().fold(1u64, |span, &size| span.saturating_mul(size.max(1)));
        if span > limits::ELEMENTS {
            return Err(format!("its header gives the shape {shape:?}, which is over the limit"));
        }
        let promised = self.data_bytes();
        if held == promised {
            return Ok(());
        }
        let fault = if held < promised { "it is truncated" } else { "it is too long" };
        Err(format!(
            "{fault}: its header promises {}{shape:?}, which is {promised} bytes, and it holds {held}",
            self.element
        ))
    }

    /// The header that we write for an array, and its bytes.
    pub fn for_array(dtype: DType, shape: &[u64]) -> (Header, Vec<u8>) {
        let element = Stored::native(dtype);
        let sizes: Vec<String> = shape.iter().map(u64::to_string).collect();
        let mut text = format!(
            "{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
            element.descriptor(),
            sizes.join(", "),
            if shape.len() == 1 { "," } else { "" }
        );
        let prefix = MAGIC.len() + 4;
        let offset = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT);
        text += &" ".repeat(offset - prefix - text.len() - 1);
        text.push('\n');
        let bytes = [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
        let shape = shape.to_vec();
        (Header { element, fortran_order: false, shape, offset: offset as u64 }, bytes)
    }
}

/// Reads the Python literal in a header.
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn dictionary(mut self, offset: u64) -> Result<Header, String> {
        let (mut element, mut fortran_order, mut shape) = (None, None, None);
        self.expect("{")?;
        while !self.eat("}") {
            let key = self.string()?;
            self.expect(":")?;
            match key {
                "descr" if self.eat("[") => {
                    return Err("it holds records; save each field as an array of its own".into());
                }
                "descr" => element = Some(Stored::parse(self.string()?)?),
                "fortran_order" if self.eat("True") => fortran_order = Some(true),
                "fortran_order" => fortran_order = Some(self.expect("False").map(|()| false)?),
                "shape" => shape = Some(self.sizes()?),
                _ => return Err(format!("its header has the unknown key {key:?}")),
            }
            self.eat(",");
        }
        let lacks = |key: &str| format!("its header lacks '{key}'");
        Ok(Header {
            element: element.ok_or_else(|| lacks("descr"))?,
            fortran_order: fortran_order.ok_or_else(|| lacks("fortran_order"))?,
            shape: shape.ok_or_else(|| lacks("shape"))?,
            offset,
        })
    }

    fn sizes(&mut self) -> Result<Vec<u64>, String> {
        let mut sizes = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &self.rest[..self.rest.len() - rest.len()];
            sizes.push(digits.parse().map_err(|_| self.malformed("a size"))?);
            // Python 2 wrote long integers with a suffix.
            self.rest = rest.strip_prefix('L').unwrap_or(rest);
            if !self.eat(",") {
                self.expect(")")?;
                break;
            }
        }
        Ok(sizes)
    }

    fn string(&mut self) -> Result<&'a str, String> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote));
        let parts = quote.and_then(|quote| self.rest.split_once(quote));
        let (text, rest) = parts.ok_or_else(|| self.malformed("a string"))?;
        self.rest = rest;
        Ok(text)
    }

    /// Skips white space, and then `token` if it is next.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.malformed(&format!("`{token}`"))) }
    }

    fn malformed(&self, expected: &str) -> String {
        let found: String = self.rest.trim_end().chars().take(24).collect();
        format!("its header is malformed: expected {expected}, found {found:?}")
    }
}
