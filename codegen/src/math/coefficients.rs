//! Written by `codegen/tools/fit.py`.

use super::Polynomial;

/// `(exp(r) - 1 - r) / r²`, for `|r| <= ln(2) / 2`.
pub const EXP: Polynomial = Polynomial {
    single: &[
        0x3fe00000028c8953,
        0x3fc5554abfdc59e1,
        0x3fa5554ac0717dd8,
        0x3f8122a2b1f4a5bf,
        0x3f56d76137b0e6de,
    ],
    double: &[
        0x3fe0000000000005,
        0x3fc5555555555559,
        0x3fa5555555552029,
        0x3f8111111110f600,
        0x3f56c16c17f684dc,
        0x3f2a01a01b027fd4,
        0x3efa019a5f673c08,
        0x3ec71ddf7adb8783,
        0x3e928a339246aa23,
        0x3e5af5fdf1c9bd0c,
    ],
};

/// `(2 atanh(s) / s - 2) / s²` in `s²`, for `|s| <= 3 - √8`.
pub const LOG: Polynomial = Polynomial {
    single: &[0x3fe55557b1448c7f, 0x3fd995df4a21faee, 0x3fd31f5edd9436e7],
    double: &[
        0x3fe5555555555595,
        0x3fd999999997f17a,
        0x3fd249249429136f,
        0x3fcc71c518cb1433,
        0x3fc746657f2526d8,
        0x3fc399f3a093535f,
        0x3fc2f1e9a5bac327,
    ],
};

/// [`LOG`] without its leading 2/3, over `s²`, to ten more bits.
pub const LOG_REST: Polynomial = Polynomial {
    single: &[0x3fd999a036e8bba4, 0x3fd24514c30cf2f6, 0x3fcdfd530310810e],
    double: &[
        0x3fd9999999999b4c,
        0x3fd2492492454f42,
        0x3fcc71c7231148e3,
        0x3fc745ce8b65cb06,
        0x3fc3b1f1f6276c11,
        0x3fc0f7b70a661031,
        0x3fc0e6abbeda2f7b,
    ],
};

/// `(sin(r) / r - 1) / r²` in `r²`, for `|r| <= π/4`.
pub const SIN: Polynomial = Polynomial {
    single: &[0xbfc555544ff0b24f, 0x3f811072c2db9df7, 0xbf2993e9fefedda2],
    double: &[
        0xbfc5555555555548,
        0x3f8111111110f765,
        0xbf2a01a019bf0d8b,
        0x3ec71de355c36beb,
        0xbe5ae5e511425a1e,
        0x3de5d8cedae1ac08,
    ],
};

/// `(cos(r) - 1) / r²` in `r²`, for `|r| <= π/4`.
pub const COS: Polynomial = Polynomial {
    single: &[0xbfdffffffce827dd, 0x3fa55553d5e3bb36, 0xbf56c083df0eee2e, 0x3ef9925db2a5b195],
    double: &[
        0xbfe0000000000000,
        0x3fa555555555553a,
        0xbf56c16c16c13d53,
        0x3efa01a019b4c687,
        0xbe927e4f73d42664,
        0x3e21ee976ca1a513,
        0xbda8f79a283f7447,
    ],
};

/// `(atan(t) / t - 1) / t²` in `t²`, for `|t| <= 1/2`.
pub const ATAN: Polynomial = Polynomial {
    single: &[
        0xbfd5555108af50c4,
        0x3fc997ab89580d05,
        0xbfc22472a00fceee,
        0x3fb9feb7b5d285ae,
        0xbfaa3ba5f9f9b426,
    ],
    double: &[
        0xbfd5555555555513,
        0x3fc9999999990ca6,
        0xbfc24924921497a3,
        0x3fbc71c708b0eff3,
        0xbfb745cf44b9bf72,
        0x3fb3b1136d0b8aa0,
        0xbfb10f2df28d316c,
        0x3fadfe661da7eeca,
        0xbfaa38bc34abbffb,
        0x3fa56d4dd70a586f,
        0xbf9c11d1cd85422e,
        0x3f84b0244bad413d,
    ],
};

/// `erf(x) / x - 1` in `x²`, for `|x| <= 1`.
pub const ERF_NEAR: Polynomial = Polynomial {
    single: &[
        0x3fc06eba7f7972b3,
        0xbfd81273ea2b37be,
        0x3fbce2d184de7d2b,
        0xbf9b7fb37fbd954e,
        0x3f754163515240b7,
        0xbf4a46b3ff4d08a7,
        0x3f14a9dab1235699,
    ],
    double: &[
        0x3fc06eba8214db68,
        0xbfd812746b0379c1,
        0x3fbce2f21a040fbf,
        0xbf9b82ce31204d17,
        0x3f7565bccfa6f4be,
        0xbf4c02db06ca928f,
        0x3f1f9a2bee1b1f05,
        0xbeef4ca8c11f4161,
        0x3ebb982295083cfc,
        0xbe85c14fc0842667,
        0x3e4d777c51831224,
        0xbe0acbabf57ef501,
    ],
};

/// `ln(erfc(x))` in `x - 1`, for `1 <= x <= 6`.
pub const ERF_FAR: Polynomial = Polynomial {
    single: &[
        0xbffd97fc14a312c7,
        0xc0051c956ba0f74c,
        0xbfeafbc9437333d3,
        0xbfa5046c2840a674,
        0x3f82d17bdadf0b18,
        0xbf5695eb810eaea3,
        0x3f184c004e2d901c,
    ],
    double: &[
        0xbffd97fbf27aa2a1,
        0xc0051c9b0006c210,
        0xbfeafabc11a2b873,
        0xbfa5477f09901fa5,
        0x3f848c9d3615d20c,
        0xbf6033f570e76a2e,
        0x3f2f1af8565783c7,
        0x3efb93ee9b52ac57,
        0xbefc873de186d901,
        0x3ee44e147f3e48df,
        0xbec1f9f06cee1641,
        0x3e8c9740d8252e70,
        0x3e6cbfd97acdbbf4,
        0xbe60fd9d5dd270cc,
        0x3e4145a862db6511,
        0xbe152fd5011eb68f,
        0x3dde463c9668a8fd,
        0xbd937569c7f230bf,
    ],
};

/// `erfinv(x) / x` in `w - 2.5`, for `w = -ln(1 - x²) <= 5`.
pub const ERFINV_CENTRE: Polynomial = Polynomial {
    single: &[
        0x3ff805c5d214fee2,
        0x3fcf91e89cf9c45f,
        0xbf711c4f2e0c46a1,
        0xbf54864f78596106,
        0x3f2c9e78e2c43cae,
        0xbed4dbcafb640790,
        0xbecd0cef8c870228,
        0x3e9f6cc3ee17b402,
        0x3e58fafac4515290,
        0xbe433398296e003f,
    ],
    double: &[
        0x3ff805c5cfcedef5,
        0x3fcf91e8993f0d16,
        0xbf711c3c302dfb1b,
        0xbf54863cdfb62541,
        0x3f2c9b437ed0246e,
        0xbed4f47fe6fecfd4,
        0xbecca9227b188cd2,
        0x3ea01037e118e22d,
        0x3e4ccff537da0c7a,
        0xbe4752fd1ef33769,
        0x3e0f2cd2b29cf622,
        0x3de0703ab247629b,
        0xbdc11a0b16e0ee23,
        0x3d700c29566cc5d6,
        0x3d62e6490388b663,
        0xbd3576e494f0484a,
        0xbcec976ca74a31d3,
        0x3ce13bb3313f23aa,
        0xbc9d480bf21ccb55,
        0xbc8024af7a8c0339,
        0x3c4778fddb151636,
        0x3c0e629312372008,
    ],
};

/// `erfinv(x) / x` in `√w - 3`, for `5 <= w <= 16`.
pub const ERFINV_TAIL: Polynomial = Polynomial {
    single: &[
        0x4006a9efbc99d330,
        0x3ff006dc747780d7,
        0x3f8358577ba0f3ef,
        0xbf7f4a8d08d78dda,
        0x3f7745d7d66398b0,
        0xbf6d6107f152aad4,
        0x3f58912b3d9548a2,
        0xbf14b623f9aa718d,
        0xbf35169a4e7f1388,
        0x3f21379f1e07a224,
    ],
    double: &[
        0x4006a9efbd66eae6,
        0x3ff006dca7a9c22a,
        0x3f83582c8114bdd2,
        0xbf7f4f1c6f0ba793,
        0x3f77495888ebe8b1,
        0xbf6d2754fd3c78c8,
        0x3f584f3ed643521a,
        0xbf238430e2abc46a,
        0xbf328e09ef15d666,
        0x3f2aeffd4652a637,
        0xbf085bd7382ec21b,
        0xbef7fbcda69d6dcb,
        0x3ef700217974ab53,
        0xbed8f4354b01d1bb,
        0xbebbba1055ac56a2,
        0x3ec0ce1b01103ddf,
        0xbea5a63891832593,
        0xbe764cd6445d9f9c,
        0x3e86d6b5e8cb9bfa,
        0xbe70d09eda14426d,
        0xbe361966b50d1af4,
        0x3e487d2ce8c3b974,
        0xbe277db92214aef1,
    ],
};

/// `erfinv(x) / x` in `√w - 5`, for `w >= 16`, which no `f32` reaches.
pub const ERFINV_FAR: Polynomial = Polynomial {
    single: &[
        0x4013664ddcb39de2,
        0x3ff02a30ae9d4bcf,
        0xbf222a051c6d0972,
        0xbf2c0cc7b579de31,
        0x3f13c87b3bbd6dd5,
        0xbef6b0fa5b5821e4,
        0x3ed5c1391ccc0bc1,
    ],
    double: &[
        0x4013664ddd1ad7fb,
        0x3ff02a30d1fba10d,
        0xbf222ea5df1cedda,
        0xbf2c2f36aa24ac0a,
        0x3f13ebf4efbab606,
        0xbef4a348fc1a83c4,
        0x3ed2fbcfd31d04f1,
        0xbeb0a90744087deb,
        0x3e8ebe34ecc31f57,
        0xbe7222709ca141f8,
        0x3e5f285671b664c9,
        0xbe50613b1ed41bfa,
        0x3e40cca3bc9a0e52,
        0xbe2dd17b33be24fa,
        0x3e16966e73ad1bb6,
        0xbdfe141f284f4b5b,
        0x3dd3475e6020118a,
        0x3dc799c2eaf3701a,
        0xbdb6897f53f79456,
    ],
};

/// `(asin(s) / s - 1) / s²` in `s²`, for `|s| <= 1/2`.
pub const ASIN: Polynomial = Polynomial {
    single: &[
        0x3fc5555c91979d6f,
        0x3fb3301e53580666,
        0x3fa747bcc8c3740b,
        0x3f98c4e8cb3504ff,
        0x3fa59456e4483600,
    ],
    double: &[
        0x3fc5555555555577,
        0x3fb333333332e190,
        0x3fa6db6db72092e3,
        0x3f9f1c71a9983105,
        0x3f96e8bde4b1cf14,
        0x3f91c49fbd219d64,
        0x3f8ca1e69ee86830,
        0x3f8758f3d1075088,
        0x3f86104a010d2bac,
        0x3f6e95360548347b,
        0x3f96292a56b83729,
        0xbf95681ab88209b2,
        0x3fa0acf32b2ec9d2,
    ],
};

/// `(1 + 2x) exp(x²) erfc(x) - 1` in `(x - 2) / (x + 2)`, for `0 <= x <= 28`.
pub const ERFC: Polynomial = Polynomial {
    single: &[
        0x3fd1ba038aa19c0d,
        0xbfb7bf5e906495d1,
        0xbfc5407d61e4fa6f,
        0x3fc4ff9e28191006,
        0xbfabc26224951da9,
        0xbf8071863a11ef85,
        0x3f81d5da53b73246,
        0x3f546ea1e563ed1f,
        0xbf5754a34b344e63,
        0xbf39f33456094d2b,
        0x3f26f22dfb656433,
        0x3f153f813034c920,
    ],
    double: &[
        0x3fd1ba03889de54e,
        0xbfb7bf5ec1700631,
        0xbfc5407bebf3248c,
        0x3fc4ffa1e14e2741,
        0xbfabc2b956193a9c,
        0xbf8074234046fc4a,
        0x3f81dd2ec8e7cbdf,
        0x3f54d461d213ae08,
        0xbf57de52001a201f,
        0xbf3dc6930616eb9b,
        0x3f2b0c84471763e9,
        0x3f23cc08a10fadba,
        0xbeb947b72692fdda,
        0xbf0318a0bbdc37f2,
        0xbeec5217191159ec,
        0x3ecf1cd85fac19e1,
        0x3ed608470bacbc2a,
        0x3eb95a3c8ca056b9,
        0xbea8fadbb64bce47,
        0xbeac947c43bb1389,
        0xbe8c1c23cdcd5551,
        0x3e85cb61b31b716d,
        0x3e811e5603b90f94,
        0x3e3baf0f021d5104,
        0xbe570dc2e58e5224,
        0xbe3a56b151e9c7af,
    ],
};

/// `ln(Γ(2 + u)) / u`, for `|u| <= 1/2`.
pub const LGAMMA_NEAR: Polynomial = Polynomial {
    single: &[
        0x3fdb0ee607054444,
        0x3fd4a34cb3f650ca,
        0xbfb13dffc57d1c6e,
        0x3f951359da0a0c35,
        0xbf7e40f7f64ecfc0,
        0x3f6795566dbb44ee,
        0xbf536dc3886bf1d6,
        0x3f42b06aaff7da20,
        0xbf30a3185415c7e3,
    ],
    double: &[
        0x3fdb0ee6072093ce,
        0x3fd4a34cc4a60fa7,
        0xbfb13e001a557553,
        0x3f951322ac7d7fc5,
        0xbf7e404fc21d9ad8,
        0x3f67add6eae5cf8d,
        0xbf538ac5bfc8c74f,
        0x3f40b36af3396a97,
        0xbf2d3fd6abbae2e2,
        0x3f1a127dd5e6d560,
        0xbf078d8f2a5f3ab8,
        0x3ef5806d073ccafb,
        0xbee3d4d5370889d0,
        0x3ed26411ef9939a3,
        0xbec08f899474c9b8,
        0x3eaedea6fb5168a4,
        0xbea380e68ad42041,
        0x3e92b5bff4d053ad,
    ],
};

/// `x` times what Stirling's formula leaves of `ln(Γ(x))`, in `1 / x²`, for `x >= 8`.
pub const LGAMMA_FAR: Polynomial = Polynomial {
    single: &[0x3fb55554556f2824, 0xbf66a14e45149002],
    double: &[
        0x3fb55555555550ab,
        0xbf66c16c13d2b6c1,
        0x3f4a018f893d180e,
        0xbf43779d0ac86893,
        0x3f491bf4b6bc250d,
    ],
};

/// `x² (ln(x) - 1 / 2x - ψ(x))` in `1 / x²`, for `x >= 8`.
pub const DIGAMMA_FAR: Polynomial = Polynomial {
    single: &[0x3fb5554e64416264, 0xbf80e45f20ff5013],
    double: &[
        0x3fb5555555555321,
        0xbf81111110bbc551,
        0x3f704102fb1e0156,
        0xbf7110406688812d,
        0x3f7eb7531252cf8c,
        0xbf91acc307b25158,
    ],
};
