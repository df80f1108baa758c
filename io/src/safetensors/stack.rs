//! A checkpoint's `layers.0.up`, `layers.1.up`, … as one tensor `layers.up`, with a leading dimension for each number.

use super::Safetensors;
use crate::header::Header;
use crate::reader::Contents;

/// The numbers that must be put among the parts of `name` to spell `stored`, if any do.
fn numbers(name: &str, stored: &str) -> Option<Vec<u64>> {
    let (mut wanted, mut numbers) = (name.split('.').peekable(), Vec::new());
    for part in stored.split('.') {
        if wanted.next_if_eq(&part).is_none() {
            numbers.push(part.parse().ok().filter(|number: &u64| number.to_string() == part)?);
        }
    }
    (wanted.peek().is_none() && !numbers.is_empty()).then_some(numbers)
}

impl Safetensors {
    /// The tensors that stack up to one of this name, in order, with their numbers.
    pub(crate) fn layers(&self, name: &str) -> Vec<(Vec<u64>, &str)> {
        let mut layers =
            Vec::from_iter(self.names().filter_map(|it| Some((numbers(name, it)?, it))));
        layers.sort();
        layers
    }

    pub(super) fn stacked(&self, name: &str) -> Result<(Contents, Header), String> {
        let layers = self.layers(name);
        let (Some((_, first)), Some((last, _))) = (layers.first(), layers.last()) else {
            return Err(self.lacks(name));
        };
        let (mut parts, mut expected, mut shared) =
            (Vec::new(), vec![0; last.len()], None::<Header>);
        for (numbers, stored) in &layers {
            if *numbers != expected {
                return Err(format!(
                    "its layers are not numbered from 0 without gaps: the one for {expected:?} would come before {stored:?}"
                ));
            }
            let (shard, entry) = self.find(stored).ok_or_else(|| self.lacks(stored))?;
            let header = shard.index.header(entry)?;
            let model = shared.get_or_insert_with(|| header.clone());
            if (model.element, &model.shape) != (header.element, &header.shape) {
                let [one, other] =
                    [&*model, &header].map(|it| format!("{}{:?}", it.element, it.shape));
                return Err(format!(
                    "its layers differ: {first:?} is {one}, and {stored:?} is {other}"
                ));
            }
            parts.push((shard.file.clone(), header.offset));
            if let Some(digit) = (0..last.len()).rfind(|&digit| expected[digit] < last[digit]) {
                expected[digit] += 1;
                expected[digit + 1..].fill(0);
            }
        }
        let one = shared.ok_or_else(|| self.lacks(name))?;
        let shape = last.iter().map(|number| number + 1).chain(one.shape.iter().copied()).collect();
        Ok((Contents::Stacked(parts, one.data_bytes()), Header { shape, offset: 0, ..one }))
    }
}
