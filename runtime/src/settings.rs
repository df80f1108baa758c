//! The environment variables of the back ends.

use crate::{Error, Result};
use axloom_core::Number;

/// `None` if it is empty or isn't set. `wanted` says what `read` accepts.
pub(crate) fn setting<T>(
    name: &str,
    read: fn(&str) -> Option<T>,
    wanted: &str,
) -> Result<Option<T>> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let text = text.to_string_lossy();
    read(&text)
        .map(Some)
        .ok_or_else(|| Error::argument(format!("{name} is `{text}`, not {wanted}")))
}

pub(crate) fn switch(name: &str) -> Result<Option<bool>> {
    let read = |text: &str| Number::parse(text)?.whole().filter(|&it: &u64| it <= 1);
    Ok(setting(name, read, "0 or 1")?.map(|it| it == 1))
}

pub(crate) fn slice_bytes() -> Result<Option<u64>> {
    let read = |text: &str| Number::bytes(text).filter(|bytes| (1..=1 << 60).contains(bytes));
    setting("AXLOOM_SLICE_BYTES", read, "a positive number")
}
