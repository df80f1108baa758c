//! What to write for the habits that people bring from NumPy, JAX and Rust.

pub const SLICE_HINT: &str = "write a slice as `t[x = 1..n]`, or with a step as `t[x = 1..n; 2]`";

/// For a token that the grammar has no use for, or not between its neighbours and where `wanted` is.
pub fn token_hint(wanted: &str, [before, token, after]: [&str; 3]) -> Option<&'static str> {
    let (wants_value, wants_item) = (wanted == "an expression", wanted.starts_with("`fn`"));
    Some(match token {
        _ if token.starts_with('"') && token != "\"\"" => "axis names take no quotes",
        _ if token.starts_with('"') => "write a doc comment with `///`",
        _ if before == "lambda" => "write a closure as `|u| 2.0 * u`",
        _ if wants_item && after == "=" => "write a constant as `const N = 3;`",
        "@" if wants_item => "there are no decorators: every `pub fn` is compiled",
        ":" if wants_value => SLICE_HINT,
        "." if wants_value => "a number starts with a digit: write `0.5`",
        "," if wanted == "`=`" => "a tuple's pattern takes brackets: `let (a, b) = …;`",
        "(" if before == ")" => {
            "only a name can be called; for a gradient, work out the loss and write `grad(loss, w)`"
        }
        "if" if wanted == "`;`" => {
            "end the statement before it, or write `select(condition, a, b)`"
        }
        "where" => return name_hint(token),
        "**" => "write a power as `pow(t, 2)`",
        "@" => "write a matrix product as `dot(a, b, k)`, which names the axis to sum over",
        "~" | "not" => "write `!`",
        "and" => "write `&&`",
        "or" => "write `||`",
        "def" => "a function starts with `fn`, or with `pub fn` for an entry point",
        "import" | "use" | "mod" => "bring in another file with `include \"file.axl\";`",
        "elif" => "write `else if`",
        "return" => "a function's result is its last expression, with no `return` and no `;`",
        "break" | "continue" | "loop" => "write a `while` loop whose condition says when to stop",
        "match" => "write `if` and `else if`, or `select` for each element",
        "&" => "there are no references: tensors are values",
        _ => return None,
    })
}

/// For an index with no axis: the token before its bracket, and its first two.
pub fn index_hint(tokens: [&str; 3]) -> &'static str {
    match tokens {
        [name @ ("shape" | "at"), ..] if let Some(hint) = name_hint(name) => hint,
        [_, "-", _] => {
            "an index never counts from the end: write `t[x = size(x) - 1]` for the last element"
        }
        [_, "None", _] => "operands broadcast by name, so no axis has to be added",
        [_, _, "<" | "<=" | ">" | ">=" | "==" | "!="] => {
            "a mask can't index: write `select(mask, t, 0.0)`"
        }
        _ => "write `t[x = 0]` for one element, and `t[x = 1..n]` for a slice",
    }
}

/// For a name that is not a dtype.
pub fn dtype_hint(name: &str) -> Option<&'static str> {
    Some(match name {
        "float16" | "half" | "fp16" => "f16",
        "bfloat16" => "bf16",
        "int8" => "i8",
        "int16" | "short" => "i16",
        "uint8" | "byte" => "u8",
        "uint16" => "u16",
        "float32" | "float" | "single" => "f32",
        "float64" | "double" => "f64",
        "int32" | "int" => "i32",
        "int64" | "long" | "isize" => "i64",
        "uint32" => "u32",
        "uint64" | "usize" => "u64",
        "complex64" | "c64" => "cf32",
        "complex128" | "c128" | "complex" => "cf64",
        "bool_" | "boolean" => "bool",
        _ => return None,
    })
}

/// Whether a name is a slip in typing a built-in function's. Being near is not enough, as `asin` and
/// `erfc` are one letter from other functions.
pub fn is_misspelling(name: &str, built_in: &str) -> bool {
    let letters = |text: &str| Vec::from_iter(text.to_lowercase().bytes().filter(|&it| it != b'_'));
    let [mut typed, mut meant] = [name, built_in].map(letters);
    if typed.len().abs_diff(meant.len()) > 1 {
        return false;
    }
    let [first, second] = [&typed, &meant].map(|it| String::from_utf8_lossy(it));
    let is_one_slip = strsim::osa_distance(&first, &second) == 1;
    let is_swap = is_one_slip && strsim::levenshtein(&first, &second) == 2;
    let is_affixed = first.starts_with(&*second) || first.ends_with(&*second);
    let is_inside_a_long_word = is_one_slip && meant.len() >= 6 && !is_affixed;
    typed.dedup();
    meant.dedup();
    typed == meant || is_swap || is_inside_a_long_word
}

/// For a function or a value that does not exist.
pub fn name_hint(name: &str) -> Option<&'static str> {
    Some(match name {
        "np" | "jnp" | "jax" | "lax" | "numpy" | "torch" | "math" => {
            "built-in functions need no prefix: write `sum(t, x)`"
        }
        "True" | "False" => "write `true` or `false`",
        "pi" => "write `PI`",
        "inf" => "write `INF`",
        "where" => "write `select(condition, a, b)`",
        "matmul" | "einsum" | "tensordot" => {
            "write `dot(a, b, k)`, which names the axes to sum over"
        }
        "transpose" | "swapaxes" | "moveaxis" => {
            "axes have no order; `rename(t, x -> y, y -> x)` swaps two names"
        }
        "reshape" | "ravel" | "flatten" => {
            "write `split(t, x -> (u, v))` or `merge(t, (u, v) -> x)`"
        }
        "arange" | "iota" | "axis_index" => "write `index(x)`",
        "range" => "write a range as `0..n`",
        "len" | "shape" => "write `size(x)`, or `size(t, x)`",
        "astype" => "write `t as f32`",
        "concatenate" => "write `concat(a, b, x)`",
        "fftn" | "fft2" | "ifftn" | "ifft2" | "rfftn" | "irfftn" => {
            "`fft`, `ifft`, `rfft` and `irfft` take any number of axes: `fft(t, x, y)`"
        }
        "fftfreq" | "rfftfreq" => "write `freq(x)` or `rfreq(x)`",
        "power" | "powi" | "powf" | "square" => "write `pow(t, 2)`",
        "angle" => "write `atan2(imag(z), real(z))`",
        "arctan2" => "write `atan2(y, x)`",
        "arcsin" | "arccos" | "arctan" => "write `asin`, `acos` or `atan`",
        "arcsinh" | "arccosh" | "arctanh" => "write `asinh`, `acosh` or `atanh`",
        "gammaln" | "loggamma" => "write `lgamma(t)`",
        "popcount" | "bitwise_count" | "population_count" => "write `count_ones(t)`",
        "clz" => "write `leading_zeros(t)`",
        "view" | "bitcast_convert_type" => "write `bitcast::<u32>(t)`",
        "dctn" | "idctn" | "dstn" | "idstn" => {
            "`dct`, `idct`, `dst` and `idst` take any number of axes: `dct(t, x, y)`"
        }
        "inv" => "write `solve(a, b, i, j)`, where `b` may be an identity matrix",
        "swish" => "write `silu(t)`",
        "nan" | "NaN" => "write `NAN`",
        "std" => "write `sqrt(var(t, x))`",
        "norm" => "write `sqrt(sum(t * t, x))`",
        "linspace" => "scale the positions: `(index(x) as f32) / (size(x) - 1)` runs from 0 to 1",
        "eye" | "identity" => "write `(index(i) == index(j)) as f32`",
        "tril" | "triu" => "write `select(index(j) <= index(i), t, 0.0)`",
        "outer" | "meshgrid" | "expand_dims" | "newaxis" => {
            "operands broadcast by name, so `f32[x]` times `f32[y]` is `f32[x, y]`"
        }
        "unique" | "nonzero" => "no size may depend on the data",
        "median" => "take the middle of `sort(t, x)`",
        "topk" => "write `top_k(t, x -> r)`",
        "print" | "println" => "write `println!(\"{}\", t)`",
        "ln" => "write `log(t)`",
        "take" | "gather" | "take_along_axis" => "index with a tensor: `t[x = i]`",
        "at" => "change a `let mut` tensor with `t[x = i] = v` or `t[x = i] += v`",
        "ones_like" | "full_like" => "write `zeros_like(t) + 1`",
        "full" => "write `zeros::<f32>(x, y)` or `ones::<f32>(x, y)`",
        "psum" | "pmean" | "pmax" => {
            "reduce over an axis that is named like a mesh axis: `sum(t, a)`"
        }
        "ppermute" => "roll an axis that is named like a mesh axis: `roll(t, a = 1)`",
        "vmap" | "xmap" => "a helper is mapped over the axes that its parameters do not list",
        "value_and_grad" => "work out the loss, and then write `grad(loss, w)`",
        "drop" => "`drop` stands only as an index, as in `t[x = drop(i)]`",
        "wrap" | "clip" => {
            "`wrap` and `clip` stand only as an index, as in `t[x = clip(i)]`; for values there are \
             `rem_euclid(t, n)` and `clamp(t, lo, hi)`"
        }
        _ => return None,
    })
}
