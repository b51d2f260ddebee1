//! The three functions of C's that the binary needs from `libm`, so that a start need not load that library.

// SAFETY: each has the signature and the meaning that C gives its name.

#[unsafe(no_mangle)]
extern "C" fn log(x: f64) -> f64 {
    libm::log(x)
}

#[unsafe(no_mangle)]
extern "C" fn log2(x: f64) -> f64 {
    libm::log2(x)
}

#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    #[test]
    fn the_standard_library_gets_right_answers_from_them() {
        let eight = black_box(8_f64);
        assert_eq!([eight.log2(), eight.powf(black_box(3.0)), (eight / 8.0).ln()], [3.0, 512.0, 0.0]);
    }
}
