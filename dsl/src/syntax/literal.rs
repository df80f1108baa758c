//! Rust's number and string literals.

use super::lexer::{starts_word, word_length};
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use axloom_core::DType;

/// The bytes of the number that starts `text`, with its suffix.
pub fn number_length(text: &str) -> usize {
    let mut length = word_length(text);
    let decimal = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    if let Some(after) = text[length..].strip_prefix('.')
        && decimal(&text[..length])
        && !after.starts_with('.')
        && !starts_word(after)
    {
        length += 1 + word_length(after);
    }
    if text[..length].ends_with(['e', 'E'])
        && !text.starts_with("0x")
        && let Some(exponent) = text[length..].strip_prefix(['+', '-'])
    {
        length += 1 + word_length(exponent);
    }
    length
}

/// The value of a number, and the dtype of its suffix.
pub fn number(text: &str) -> Result<(Static, Option<DType>)> {
    let radix = match text.get(..2) {
        Some("0x") => 16,
        Some("0o") => 8,
        Some("0b") => 2,
        _ => 10,
    };
    let suffixes =
        DType::ALL.into_iter().filter(|t| t.is_integer() || (t.is_float() && radix == 10));
    // The longest suffix counts, as `bf16` ends in `f16`.
    let suffixed = suffixes
        .filter_map(|t| Some((text.strip_suffix(t.name())?, Some(t))))
        .min_by_key(|it| it.0.len());
    let (digits, dtype) = suffixed.unwrap_or((text, None));
    let digits = digits[if radix == 10 { 0 } else { 2 }..].replace('_', "");
    if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
        let Ok(value) = i128::from_str_radix(&digits, radix) else {
            bail!("this integer does not fit in 128 bits");
        };
        return Ok((Static::Int(value, None), dtype));
    }
    // Rounding twice, through `f64`, could miss the nearest `f32`.
    let single = dtype == Some(DType::F32);
    match if single { digits.parse::<f32>().map(f64::from) } else { digits.parse() } {
        Ok(value) if radix == 10 && value.is_finite() => Ok((Static::Float(value), dtype)),
        Ok(_) if radix == 10 => bail!("this number is too large for its float type"),
        _ => {
            let help = match text.ends_with(['j', 'i']) {
                true => "write an imaginary number as `complex(0.0, 1.0)`",
                false => "a suffix is an integer or a real float dtype, such as `u8` or `f32`",
            };
            Err(fault!("`{text}` is not a number").help(help).into())
        }
    }
}

/// The value and the length of the string that starts `text`, if one does.
pub fn string(text: &str) -> Option<Result<(String, usize)>> {
    let found = if let Some(raw) = text.strip_prefix('r') {
        let hashes = raw.len() - raw.trim_start_matches('#').len();
        let body = raw[hashes..].strip_prefix('"')?;
        let end = body.find(&format!("\"{}", &raw[..hashes]));
        end.map(|end| (body[..end].to_owned(), end + 2 * hashes + 3))
    } else {
        let body = text.strip_prefix('"')?;
        unescape(body).map(|(value, rest)| (value, text.len() - rest.len()))
    };
    Some(found.ok_or_else(|| fault!("this string is never closed, or has a bad escape").into()))
}

/// The characters up to the closing quote, and what follows it.
fn unescape(body: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), body.chars());
    let code = |digits: &str| char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    loop {
        let next = match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                itself @ ('\\' | '"' | '\'') => itself,
                escape @ ('x' | 'u') => {
                    let (digits, rest) = match escape {
                        'x' => chars.as_str().split_at_checked(2)?,
                        _ => chars.as_str().strip_prefix('{')?.split_once('}')?,
                    };
                    chars = rest.chars();
                    code(digits)?
                }
                '\n' | '\r' => {
                    chars = chars.as_str().trim_start().chars();
                    continue;
                }
                _ => return None,
            },
            plain => plain,
        };
        value.push(next);
    }
}
