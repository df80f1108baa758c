#![deny(deprecated)]

axloom::program! {
    pub fn scale(t: f32[x]) -> f32[x] {
        t * (1 / 6)
    }
}

fn main() {}
